import Denque from 'denque';
import type { Decoder } from '../frames/decoder.ts';
import type { Frame } from '../frames/frame.ts';

const MOST = { frames: 1024, bytes: 1 << 20 };
// A decoded header takes far more than its text.
const HEADER_BYTES = 80;

/** Frames decoded ahead of time, so that one read of the store can answer for all their idempotency keys. */
export class Lookahead {
  readonly frames = new Denque<Frame>();
  /** The memory that those frames take. */
  bytes = 0;
  /** Bad input is reported only after the frames before it. */
  private error: unknown;

  fill(decoder: Decoder): void {
    try {
      while (!this.error && this.frames.length < MOST.frames && this.bytes < MOST.bytes) {
        const frame = decoder.next();
        if (!frame) return;
        this.frames.push(frame);
        this.bytes += memoryBytesOf(frame);
      }
    } catch (error) {
      this.error = error;
    }
  }

  next(): Frame | undefined {
    const frame = this.frames.shift();
    if (!frame && this.error) throw this.error;
    if (frame) this.bytes -= memoryBytesOf(frame);
    return frame;
  }
}

function memoryBytesOf({ size, headers }: Frame): number {
  return size + HEADER_BYTES * headers.size;
}
