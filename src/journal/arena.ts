import { CHECKSUM_BYTES, sealInto } from './checksum.ts';

const USUAL_BYTES = 1 << 16;
const MOST_KEPT_BYTES = 1 << 23;

/** Room for the values of one write, used again once that is done, so that large bodies make no garbage. */
export class Arena {
  usedBytes = 0;
  private buffer = Buffer.allocUnsafeSlow(USUAL_BYTES);
  private at = 0;

  sealed(key: string, value: Buffer): Buffer {
    const bytes = value.length + CHECKSUM_BYTES;
    if (this.at + bytes > this.buffer.length) {
      this.buffer = Buffer.allocUnsafeSlow(Math.max(bytes, Math.min(2 * this.buffer.length, MOST_KEPT_BYTES)));
      this.at = 0;
    }
    const room = this.buffer.subarray(this.at, this.at + bytes);
    this.at += bytes;
    this.usedBytes += bytes;
    return sealInto(room, key, value);
  }

  clear(): void {
    if (this.buffer.length > MOST_KEPT_BYTES) this.buffer = Buffer.allocUnsafeSlow(USUAL_BYTES);
    this.at = 0;
    this.usedBytes = 0;
  }
}
