import { Buffer } from 'node:buffer';
import type { Duplex } from 'node:stream';
import type { Payload } from '../frames/payload.ts';
import type { Memory } from '../runtime/memory.ts';

const BATCH_BYTES = 256 * 1024;
const MOST_COPIED_BODY_BYTES = 32 * 1024;
const FRAME_OVERHEAD_BYTES = 32;
const MOST_PREFIX_BYTES = 10;
const NUL = Buffer.of(0);

/** Writes what goes before a frame of `size` bytes, and gives the index after it. */
export type Framing = (into: Buffer, at: number, size: number, isText: boolean) => number;

// By the power of two of their size. A socket nearly always takes a write at once, and then its buffer serves the next.
const spareBuffers: (Buffer | undefined)[] = [];

/** A socket's unsent frames. They stay shared with other sockets until this one can take them, many to a write. */
export class Outbox {
  pendingBytes = 0;
  private heads: (string | Buffer)[] = [];
  private payloads: (Payload | undefined)[] = [];
  private sizes: number[] = [];
  private unfinishedWrites = 0;

  constructor(
    private readonly socket: Duplex,
    private readonly memory: Memory,
    private readonly framing: Framing,
    private readonly onWritten: () => void,
  ) {}

  get hasFrames(): boolean {
    return this.heads.length > 0;
  }

  get isWriting(): boolean {
    return this.unfinishedWrites > 0;
  }

  add(head: string | Buffer, payload: Payload | undefined): void {
    const size = (typeof head === 'string' ? Buffer.byteLength(head) : head.length) + (payload?.size ?? 0) + 1;
    this.heads.push(head);
    this.payloads.push(payload);
    this.sizes.push(size);
    this.pendingBytes += size;
    this.count(head, payload, 1);
  }

  /** Writes until the socket takes no more, or with `isLast` all that there is. */
  write(isLast = false): void {
    let done = 0;
    while (done < this.heads.length && (isLast || done === 0 || this.socket.writableLength === 0)) {
      done = this.writeBatch(done);
    }
    this.heads = this.heads.slice(done);
    this.payloads = this.payloads.slice(done);
    this.sizes = this.sizes.slice(done);
  }

  /** Forgets the frames, or only those that are messages. Returns how many messages there were. */
  drop(which: 'all' | 'messages'): number {
    const { heads, payloads, sizes } = this;
    [this.heads, this.payloads, this.sizes] = [[], [], []];
    heads.forEach((head, at) => {
      this.pendingBytes -= sizes[at] as number;
      this.count(head, payloads[at], -1);
      if (which === 'messages' && !payloads[at]) this.add(head, undefined);
    });
    return payloads.filter(Boolean).length;
  }

  /** Gives the index of the first frame that it left. A large body ends a batch, and is written from where it lies. */
  private writeBatch(from: number): number {
    const { heads, payloads, sizes, socket } = this;
    let to = from;
    let bytes = 0;
    let large: Payload | undefined;
    while (to < heads.length && bytes < BATCH_BYTES && !large) {
      const payload = payloads[to];
      if (payload && payload.rest.length > MOST_COPIED_BODY_BYTES) large = payload;
      bytes += sizes[to++] as number;
    }
    const power = 32 - Math.clz32(bytes - (large?.rest.length ?? 0) + (to - from) * MOST_PREFIX_BYTES);
    const buffer = spareBuffers[power] ?? Buffer.allocUnsafeSlow(2 ** power);
    spareBuffers[power] = undefined;
    const end = this.encode(from, to, buffer, large);

    let keptBytes = 0;
    const finish = (): void => {
      this.unfinishedWrites--;
      this.pendingBytes -= bytes;
      this.memory.charge(-keptBytes);
      if (large) this.memory.share(large, -1);
      this.onWritten();
    };
    this.unfinishedWrites++;
    if (large) {
      socket.cork();
      socket.write(buffer.subarray(0, end - 1));
      socket.write(large.rest);
      socket.write(NUL, finish);
      socket.uncork();
    } else {
      socket.write(buffer.subarray(0, end), finish);
    }
    if (socket.writableLength === 0) spareBuffers[power] = buffer;
    else keptBytes = buffer.length;
    this.memory.charge(keptBytes);
    return to;
  }

  private encode(from: number, to: number, into: Buffer, large: Payload | undefined): number {
    let at = 0;
    if (large) this.memory.share(large, 1);
    for (let index = from; index < to; index++) {
      const head = this.heads[index] as string | Buffer;
      const payload = this.payloads[index];
      at = this.framing(into, at, this.sizes[index] as number, payload?.isText ?? true);
      at += typeof head === 'string' ? into.write(head, at) : copy(head, into, at);
      if (payload) at += copy(payload.start, into, at);
      if (payload && payload !== large && payload.rest.length > 0) at += copy(payload.rest, into, at);
      into[at++] = 0;
      this.count(head, payload, -1);
    }
    return at;
  }

  private count(head: string | Buffer, payload: Payload | undefined, sign: 1 | -1): void {
    this.memory.charge(sign * (FRAME_OVERHEAD_BYTES + (typeof head === 'string' ? head.length : 0)));
    if (payload) this.memory.share(payload, sign);
  }
}

function copy(bytes: Buffer, into: Buffer, at: number): number {
  into.set(bytes, at);
  return bytes.length;
}
