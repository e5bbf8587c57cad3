import { Duplex } from 'node:stream';

type Done = (error?: Error | null) => void;

// Node reads no more from a real socket at a time.
const READ_BYTES = 64 * 1024;

/** One end of a TCP connection that lives in memory. `end()` half-closes it. */
export class MemorySocket extends Duplex {
  remoteAddress = '127.0.0.1';
  peer: MemorySocket = this;
  private isStalled = false;
  /** What has been sent to this end and not read, as the kernel would hold it. Null is the end of the stream. */
  private arrived: (Buffer | null)[] = [];
  private arrivedBytes = 0;
  private blockedWrite: Done | undefined;

  constructor(private readonly bufferBytes: number) {
    super({ allowHalfOpen: true });
  }

  /** Stops reading. Once this end's buffer is full, the other end's writes do not finish. */
  stall(): void {
    this.isStalled = true;
  }

  unstall(): void {
    this.isStalled = false;
    this.hand();
  }

  /** Breaks the connection: what is on its way is lost, and the other end sees a reset. */
  drop(): void {
    this.peer.destroy(Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET' }));
    this.destroy();
  }

  override _read(): void {
    queueMicrotask(() => this.hand());
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    if (this.peer.destroyed) {
      done(new Error('write EPIPE'));
      return;
    }
    this.peer.arrive(Buffer.concat(chunks.map(({ chunk }) => chunk)));
    if (this.peer.arrivedBytes > this.peer.bufferBytes) this.blockedWrite = done;
    else done();
  }

  override _final(done: Done): void {
    this.peer.arrive(null);
    done();
  }

  // As with close(2), the other end can still read all that was accepted for sending.
  override _destroy(error: Error | null, done: Done): void {
    if (this.blockedWrite) this.peer.arrivedBytes -= this.peer.arrived.pop()?.length ?? 0;
    this.peer.arrive(null);
    this.unblock(new Error('write ECANCELED'));
    this.peer.unblock(new Error('write EPIPE'));
    done(error);
  }

  private arrive(bytes: Buffer | null): void {
    this.arrived.push(bytes);
    this.arrivedBytes += bytes?.length ?? 0;
    queueMicrotask(() => this.hand());
  }

  private hand(): void {
    while (this.arrived.length > 0 && !this.isStalled && !this.destroyed) {
      if (this.readableLength >= this.readableHighWaterMark) break;
      const first = this.arrived.shift() as Buffer | null;
      if (first && first.length > READ_BYTES) this.arrived.unshift(first.subarray(READ_BYTES));
      const bytes = first && first.length > READ_BYTES ? Buffer.from(first.subarray(0, READ_BYTES)) : first;
      this.arrivedBytes -= bytes?.length ?? 0;
      this.push(bytes);
    }
    if (this.arrivedBytes <= this.bufferBytes) this.peer.unblock();
  }

  private unblock(error?: Error): void {
    const done = this.blockedWrite;
    this.blockedWrite = undefined;
    done?.(error);
  }
}

/** `bufferBytes` is how much each way may lie unread before a write has to wait. */
export function socketPair(bufferBytes = 64 * 1024): { client: MemorySocket; server: MemorySocket } {
  const client = new MemorySocket(bufferBytes);
  const server = new MemorySocket(bufferBytes);
  client.peer = server;
  server.peer = client;
  return { client, server };
}
