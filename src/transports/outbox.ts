import { Buffer } from 'node:buffer';
import type { Duplex } from 'node:stream';
import { NO_BYTES } from '../frames/frame.ts';
import type { Payload } from '../frames/payload.ts';
import type { Memory } from '../runtime/memory.ts';
import { writeAtOnce } from './write-at-once.ts';

const BATCH_BYTES = 256 * 1024;
const MOST_COPIED_BODY_BYTES = 32 * 1024;
const FRAME_OVERHEAD_BYTES = 56;
const MOST_PREFIX_BYTES = 10;
const NUL = Buffer.of(0);

/** Writes what goes before a frame of `size` bytes, and gives the index after it. */
export type Framing = (into: Buffer, at: number, size: number, isText: boolean) => number;

// By the power of two of their size. A socket nearly always takes a write at once, and then its buffer serves the next.
const spareBuffers: (Buffer | undefined)[] = [];

interface Unsent {
  readonly head: string | Buffer;
  readonly payload: Payload | undefined;
  readonly size: number;
  next: Unsent | undefined;
}

/** A socket's unsent frames. They stay shared with other sockets until this one can take them, many to a write. */
export class Outbox {
  pendingBytes = 0;
  private first: Unsent | undefined = undefined;
  private last: Unsent | undefined = undefined;
  private unfinishedWrites = 0;

  constructor(
    private readonly socket: Duplex,
    private readonly memory: Memory,
    private readonly framing: Framing,
    private readonly onWritten: () => void,
  ) {}

  get hasFrames(): boolean {
    return this.first !== undefined;
  }

  get isWriting(): boolean {
    return this.unfinishedWrites > 0;
  }

  add(head: string | Buffer, payload: Payload | undefined): void {
    const size = (typeof head === 'string' ? Buffer.byteLength(head) : head.length) + (payload?.size ?? 0) + 1;
    const frame: Unsent = { head, payload, size, next: undefined };
    if (this.last) this.last.next = frame;
    else this.first = frame;
    this.last = frame;
    this.pendingBytes += size;
    this.count(frame, 1);
  }

  /** Writes until the socket takes no more, or with `isLast` all that there is. */
  write(isLast = false): void {
    do this.writeBatch();
    while (this.first && (isLast || this.socket.writableLength === 0));
  }

  /** Forgets the frames, or only those that are messages. Returns how many messages there were. */
  drop(which: 'all' | 'messages'): number {
    let frame = this.first;
    let messages = 0;
    this.first = undefined;
    this.last = undefined;
    for (; frame; frame = frame.next) {
      this.pendingBytes -= frame.size;
      this.count(frame, -1);
      if (frame.payload) messages++;
      else if (which === 'messages') this.add(frame.head, undefined);
    }
    return messages;
  }

  /** A large body ends a batch, and is written from where it lies. */
  private writeBatch(): void {
    const { socket } = this;
    let frames = 0;
    let bytes = 0;
    let large: Payload | undefined;
    for (let frame = this.first; frame && bytes < BATCH_BYTES && !large; frame = frame.next) {
      if (frame.payload && frame.payload.rest.length > MOST_COPIED_BODY_BYTES) large = frame.payload;
      bytes += frame.size;
      frames++;
    }
    if (frames === 0) return;
    const power = 32 - Math.clz32(bytes - (large?.rest.length ?? 0) + frames * MOST_PREFIX_BYTES);
    const buffer = spareBuffers[power] ?? Buffer.allocUnsafeSlow(2 ** power);
    spareBuffers[power] = undefined;
    const end = this.encode(frames, buffer, large);

    if (large) {
      socket.cork();
      socket.write(buffer.subarray(0, end - 1));
      socket.write(large.rest);
      socket.write(NUL);
      socket.uncork();
    } else {
      const taken = writeAtOnce(socket, buffer, end);
      if (taken < end) socket.write(buffer.subarray(taken, end));
    }
    if (socket.writableLength === 0) {
      spareBuffers[power] = buffer;
      this.finish(bytes, large);
    } else {
      this.finishLater(bytes, large, buffer.length);
    }
  }

  // An empty write asks for the callback, which would cost every write that is taken at once a tick of its own.
  private finishLater(bytes: number, large: Payload | undefined, keptBytes: number): void {
    this.unfinishedWrites++;
    this.socket.write(NO_BYTES, () => {
      this.unfinishedWrites--;
      this.memory.charge(-keptBytes);
      this.finish(bytes, large);
    });
    this.memory.charge(keptBytes);
  }

  private finish(bytes: number, large: Payload | undefined): void {
    this.pendingBytes -= bytes;
    if (large) this.memory.share(large, -1);
    this.onWritten();
  }

  /** Takes the first frames off the list. */
  private encode(frames: number, into: Buffer, large: Payload | undefined): number {
    let at = 0;
    if (large) this.memory.share(large, 1);
    for (let left = frames; left > 0; left--) {
      const frame = this.first as Unsent;
      const { head, payload, size } = frame;
      at = this.framing(into, at, size, payload?.isText ?? true);
      at += typeof head === 'string' ? into.write(head, at) : copy(head, into, at);
      if (payload) at += copy(payload.start, into, at);
      if (payload && payload !== large && payload.rest.length > 0) at += copy(payload.rest, into, at);
      into[at++] = 0;
      this.count(frame, -1);
      this.first = frame.next;
      // A frame that had grown old would keep all later ones from dying young.
      frame.next = undefined;
    }
    if (!this.first) this.last = undefined;
    return at;
  }

  private count({ head, payload }: Unsent, sign: 1 | -1): void {
    this.memory.charge(sign * (FRAME_OVERHEAD_BYTES + (typeof head === 'string' ? head.length : 0)));
    if (payload) this.memory.share(payload, sign);
  }
}

function copy(bytes: Buffer, into: Buffer, at: number): number {
  into.set(bytes, at);
  return bytes.length;
}
