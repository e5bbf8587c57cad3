import Denque from 'denque';
import type { KnownKeys } from '../destinations/idempotency.ts';
import type { Decoder } from '../frames/decoder.ts';
import type { Frame } from '../frames/frame.ts';

const MOST_FRAMES = 1024;

/** Frames decoded before their turn, so that one read of the store can answer for all their idempotency keys. */
export class Lookahead {
  readonly frames = new Denque<Frame>();
  keys: KnownKeys | undefined;
  /** Bad input is reported only in its turn. */
  private error: unknown;

  fill(decoder: Decoder): void {
    try {
      while (!this.error && this.frames.length < MOST_FRAMES) {
        const frame = decoder.next();
        if (!frame) return;
        this.frames.push(frame);
      }
    } catch (error) {
      this.error = error;
    }
  }

  next(): Frame | undefined {
    const frame = this.frames.shift();
    if (!frame && this.error) throw this.error;
    return frame;
  }
}
