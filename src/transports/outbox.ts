import { Buffer } from 'node:buffer';
import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { TrackedFrame } from '../connections/link.ts';
import { NO_BYTES } from '../frames/frame.ts';
import type { Head } from '../frames/head.ts';
import type { Payload } from '../frames/payload.ts';
import { append } from '../runtime/collections.ts';
import type { Memory } from '../runtime/memory.ts';
import { Batch, type Framing, UnsentFrame } from './batch.ts';
import type { Pings } from './websocket-frames.ts';

const FRAME_OVERHEAD_BYTES = 88;
const HEAD_OVERHEAD_BYTES = 48;

/** What the stream has been given, and the system has yet to take. */
interface Write {
  readonly tracked: TrackedFrame[];
  frameBytes: number;
  readonly keptBytes: number;
  readonly large: Payload | undefined;
}

/** A socket's unsent frames. Their payloads are shared with other sockets, and are copied only as a batch is written. */
export class Outbox {
  pendingBytes = 0;
  private frames: UnsentFrame[] | undefined = undefined;
  private unfinished: Write | undefined = undefined;

  constructor(
    private readonly socket: Duplex,
    private readonly memory: Memory,
    public framing: Framing | undefined,
    private readonly pings: Pings | undefined,
    private readonly onWritten: () => void,
  ) {}

  get hasFrames(): boolean {
    return this.frames !== undefined;
  }

  get isWriting(): boolean {
    return this.unfinished !== undefined;
  }

  add(head: Head, payload?: Payload, tracked?: TrackedFrame): void {
    const frame = UnsentFrame.of(head, payload, tracked);
    this.frames = append(this.frames, frame);
    this.count(frame, 1);
  }

  /** Writes until the socket takes no more. */
  write(): void {
    while (this.frames && !this.unfinished && this.socket.writable) {
      if (this.frames[0]?.isWithdrawn) this.removeAll((frame) => frame.isWithdrawn);
      else this.writeBatch(Batch.of(this.frames, this.framing));
    }
    if (!this.unfinished) this.onWritten();
  }

  /** Forgets the frames, or only those that are messages. Returns how many untracked messages there were. */
  drop(which: 'all' | 'messages'): number {
    const dropped = this.removeAll(({ payload }) => which === 'all' || payload !== undefined);
    return dropped.filter(({ payload, tracked }) => payload && !tracked).length;
  }

  /** For when the socket has closed. */
  abandon(): void {
    this.drop('all');
    this.finishWrite('cut-off');
  }

  private writeBatch(batch: Batch): void {
    const { frames, buffer, ends } = batch;
    const large = frames[0]?.large;
    const ping = this.numberPing(frames);
    const end = this.addPing(buffer, ends[ends.length - 1] as number, ping);
    const taken = large ? undefined : writeAtOnce(this.socket, buffer, end);
    if (taken === undefined) {
      this.writeToStream(batch, end, large);
      return;
    }
    const written = taken === end ? frames.length : ends.filter((frameEnd) => frameEnd <= taken).length;
    // The stream gets only the rest of one frame. So a stalled socket keeps little, and later frames can be withdrawn.
    const restEnd = frames.length > written + 1 ? (ends[written] as number) : end;
    const rest = taken === end ? undefined : this.copyRest(buffer, taken, restEnd, restEnd === end ? 0 : ping);
    this.removeFirst(written);
    for (let index = 0; index < written; index++) endWrite(frames[index]?.tracked, 'written');
    if (!rest) return;
    this.socket.write(rest);
    this.awaitWrite(frames.slice(written, written + 1), rest.length, undefined);
  }

  /** The number of the ping that is to follow these frames, or 0 if none needs one. */
  private numberPing(frames: readonly UnsentFrame[]): number {
    if (!frames.some(({ tracked }) => tracked?.needsPong)) return 0;
    const ping = this.pings?.next() ?? 0;
    for (const { tracked } of frames) if (tracked) tracked.pingNumber = ping;
    return ping;
  }

  private addPing(into: Buffer, at: number, ping: number): number {
    return ping > 0 && this.pings ? this.pings.write(into, at, ping) : at;
  }

  /** A batch with a ping is no other socket's, so the ping may overwrite its later frames. */
  private copyRest(buffer: Buffer, from: number, to: number, ping: number): Buffer {
    const rest = Buffer.allocUnsafeSlow(this.addPing(buffer, to, ping) - from);
    buffer.copy(rest, 0, from);
    return rest;
  }

  private writeToStream(batch: Batch, end: number, large: Payload | undefined): void {
    const { socket } = this;
    const { frames, buffer, ends } = batch;
    if (large) {
      const bodyAt = (ends[0] as number) - (this.framing ? 1 : 2);
      socket.cork();
      socket.write(buffer.subarray(0, bodyAt));
      socket.write(large.rest);
      socket.write(buffer.subarray(bodyAt, end));
      socket.uncork();
    } else {
      socket.write(buffer.subarray(0, end));
    }
    if (socket.writableLength > 0) batch.keepBuffer();
    // TLS keeps an encrypted copy.
    const copiedBytes = 'encrypted' in socket ? end + (large?.rest.length ?? 0) : 0;
    this.awaitWrite(frames, buffer.length + copiedBytes, large);
  }

  /** For the first frames, which the stream has just been given. */
  private awaitWrite(frames: readonly UnsentFrame[], keptBytes: number, large: Payload | undefined): void {
    const { socket, memory } = this;
    const isOver = socket.writableLength === 0;
    const write: Write = { tracked: [], frameBytes: 0, keptBytes: isOver ? 0 : keptBytes, large };
    this.unfinished = write;
    if (large) memory.share(large, 1);
    this.removeFirst(frames.length);
    for (const { size, tracked } of frames) {
      write.frameBytes += size;
      if (!tracked) continue;
      tracked.state = 'writing';
      write.tracked.push(tracked);
    }
    this.pendingBytes += write.frameBytes;
    memory.charge(write.keptBytes);
    if (isOver) {
      this.finishWrite(socket.errored ? 'cut-off' : 'written');
      return;
    }
    // The callback goes on an empty write. On the real one, it would cost a process.nextTick even when taken at once.
    socket.write(NO_BYTES, (error) => {
      this.finishWrite(error || socket.destroyed ? 'cut-off' : 'written');
      this.onWritten();
    });
  }

  private finishWrite(state: 'written' | 'cut-off'): void {
    const write = this.unfinished;
    if (!write) return;
    this.unfinished = undefined;
    this.pendingBytes -= write.frameBytes;
    this.memory.charge(-write.keptBytes);
    if (write.large) this.memory.share(write.large, -1);
    for (const tracked of write.tracked) endWrite(tracked, state);
  }

  private removeFirst(count: number): void {
    const { frames = [] } = this;
    for (let index = 0; index < count; index++) this.count(frames[index] as UnsentFrame, -1);
    if (count === frames.length) this.frames = undefined;
    else frames.splice(0, count);
  }

  private removeAll(isRemoved: (frame: UnsentFrame) => boolean): UnsentFrame[] {
    const { frames = [] } = this;
    const removed = frames.filter(isRemoved);
    this.frames = removed.length < frames.length ? frames.filter((frame) => !isRemoved(frame)) : undefined;
    for (const frame of removed) this.count(frame, -1);
    return removed;
  }

  private count({ head, payload, size }: UnsentFrame, sign: 1 | -1): void {
    // A head that is a Buffer belongs to its subscription.
    const headBytes = head instanceof Uint8Array ? 0 : HEAD_OVERHEAD_BYTES + head.length;
    this.pendingBytes += sign * size;
    this.memory.charge(sign * (FRAME_OVERHEAD_BYTES + headBytes));
    if (!payload) return;
    this.memory.share(payload, sign);
    if (payload.holders === 0) payload.latestFrame = undefined;
  }
}

function endWrite(tracked: TrackedFrame | undefined, state: 'written' | 'cut-off'): void {
  if (!tracked) return;
  tracked.state = state;
  tracked.writeEnded();
}

type WithHandle = Duplex & { _handle?: { fd?: number } | null };

/**
 * Writes the first `length` bytes straight to the socket's descriptor, and returns how many the system took. Node's stream
 * makes a send to many subscribers about a fifth slower. The rest, and any error, are left to the stream. Returns
 * undefined if only the stream can write to this socket.
 */
export function writeAtOnce(socket: WithHandle, bytes: Buffer, length: number): number | undefined {
  // Only a plain Socket: a write to a TLSSocket's descriptor would skip the encryption. Windows has no descriptor.
  const descriptor = Object.getPrototypeOf(socket) === Socket.prototype ? (socket._handle?.fd ?? -1) : -1;
  if (descriptor < 0 || socket.writableLength > 0) return undefined;
  try {
    return writeSync(descriptor, bytes, 0, length);
  } catch {
    return 0;
  }
}
