import { Buffer } from 'node:buffer';
import type { TrackedFrame } from '../connections/link.ts';
import { type Head, headBytes, writeBytes, writeHead } from '../frames/head.ts';
import type { Payload } from '../frames/payload.ts';

const BATCH_BYTES = 256 * 1024;
const MAX_COPIED_BODY_BYTES = 32 * 1024;
const MAX_PREFIX_BYTES = 10;
const MAX_PING_BYTES = 18;
const LF = 10;
// How many different heads of one broadcast are remembered. Most pages use the same few subscription ids.
const MOST_SHARED_FRAMES = 8;

/** Writes what goes before a frame of `size` bytes, and gives the index after it. TCP has none. */
export type Framing = (into: Buffer, at: number, size: number, isText: boolean) => number;

/** A frame that waits to be written. One that is not tracked may wait in many outboxes. */
export class UnsentFrame {
  /** With its NUL. */
  readonly size: number;
  isShared = false;
  /** The frame before it that has the same payload and another head. */
  private sibling: UnsentFrame | undefined = undefined;

  private constructor(
    readonly head: Head,
    readonly payload: Payload | undefined,
    readonly tracked: TrackedFrame | undefined,
  ) {
    this.size = headBytes(head) + (payload?.size ?? 0) + 1;
  }

  /** Subscribers that are sent the same message with the same head get the same frame. */
  static of(head: Head, payload: Payload | undefined, tracked: TrackedFrame | undefined): UnsentFrame {
    // The latest batch of shared frames is remembered, so it must not have a large body.
    if (tracked || !payload || payload.rest.length > 0 || !(head instanceof Uint8Array))
      return new UnsentFrame(head, payload, tracked);
    const latest = payload.latestFrame as UnsentFrame | undefined;
    let count = 0;
    for (let known = latest; known; known = known.sibling, count++) {
      if (known.head !== head) continue;
      known.isShared = true;
      return known;
    }
    const frame = new UnsentFrame(head, payload, undefined);
    if (count === MOST_SHARED_FRAMES) return frame;
    frame.sibling = latest;
    payload.latestFrame = frame;
    return frame;
  }

  get isWithdrawn(): boolean {
    return this.tracked?.state === 'withdrawn';
  }

  /** Its payload, if that has a body which is too large to be worth copying. */
  get large(): Payload | undefined {
    const { payload } = this;
    return payload && payload.rest.length > MAX_COPIED_BODY_BYTES ? payload : undefined;
  }
}

// Buffers to reuse, indexed by log2 of their size. A socket nearly always takes a write at once, which frees the buffer.
const spareBuffers: (Buffer | undefined)[] = [];
/** The batch that was encoded last, if other sockets may want the same. */
let latestShared: Batch | undefined;

/** The frames of one write, encoded. It is valid until the next is made, unless its buffer is kept. */
export class Batch {
  readonly buffer: Buffer;
  /** Where each frame ends in the buffer. There is room for a ping after the last. */
  readonly ends: number[] = [];

  private constructor(
    readonly frames: readonly UnsentFrame[],
    bytes: number,
    private readonly framing: Framing | undefined,
  ) {
    const power = 32 - Math.clz32(bytes + frames.length * MAX_PREFIX_BYTES + MAX_PING_BYTES);
    this.buffer = spareBuffers[power] ??= Buffer.allocUnsafeSlow(2 ** power);
    this.encode();
  }

  /** The first of the frames, and those after it that fit. One with a large body goes alone, and without that body. */
  static of(waiting: readonly UnsentFrame[], framing: Framing | undefined): Batch {
    const first = waiting[0] as UnsentFrame;
    if (latestShared?.isJust(waiting, framing)) return latestShared;
    let count = 1;
    let bytes = first.size - (first.large?.rest.length ?? 0);
    for (; !first.large && count < waiting.length && bytes < BATCH_BYTES; count++) {
      const frame = waiting[count] as UnsentFrame;
      if (frame.large || frame.isWithdrawn) break;
      bytes += frame.size;
    }
    const batch = new Batch(waiting.slice(0, count), bytes, framing);
    latestShared = batch.frames.every(({ isShared }) => isShared) ? batch : undefined;
    return batch;
  }

  /** For a stream that has yet to write the buffer. No later batch will use it. */
  keepBuffer(): void {
    const power = 31 - Math.clz32(this.buffer.length);
    if (spareBuffers[power] === this.buffer) spareBuffers[power] = undefined;
  }

  private isJust(waiting: readonly UnsentFrame[], framing: Framing | undefined): boolean {
    const { frames } = this;
    if (framing !== this.framing || frames.length !== waiting.length) return false;
    for (let index = 0; index < frames.length; index++) if (frames[index] !== waiting[index]) return false;
    return true;
  }

  private encode(): void {
    const { buffer, framing } = this;
    let at = 0;
    for (const frame of this.frames) {
      const { payload } = frame;
      if (framing) at = framing(buffer, at, frame.size, payload?.isText ?? true);
      at = writeHead(frame.head, buffer, at);
      if (payload) at = writeBytes(payload.start, buffer, at);
      if (payload && payload.rest.length > 0 && !frame.large) at = writeBytes(payload.rest, buffer, at);
      buffer[at++] = 0;
      // STOMP 1.2, "STOMP Frames": line ends may follow the NUL. PHP's extension counts on one, and skips a byte.
      if (!framing) buffer[at++] = LF;
      this.ends.push(at);
    }
  }
}
