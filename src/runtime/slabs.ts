import { Buffer } from 'node:buffer';

const SLAB_BYTES = 8192;

/** A block of memory that small buffers are cut from. It cannot be freed while any of them is in use, so it is charged whole. */
export class Slab {
  /** How many holders it has in each pool of the memory account. */
  readonly holders = [0, 0, 0];

  constructor(readonly size: number) {}
}

export const NO_SLAB = new Slab(0);

/** As `Buffer.allocUnsafe`, but it tells which slab each buffer is in. */
export class Slabs {
  /** The slab of the buffer that was given last. */
  latest = NO_SLAB;
  private slab = NO_SLAB;
  private memory: ArrayBufferLike = new ArrayBuffer(0);
  private used = 0;

  /** Its first slab is `nextBytes`, and each is twice the one before, up to the usual size. */
  constructor(private nextBytes = SLAB_BYTES) {}

  allocate(bytes: number): Buffer {
    if (bytes > SLAB_BYTES / 2) {
      this.latest = new Slab(bytes);
      return Buffer.allocUnsafeSlow(bytes);
    }
    if (this.used + bytes > this.slab.size) this.beginSlab(bytes);
    this.latest = this.slab;
    this.used += bytes;
    return Buffer.from(this.memory, this.used - bytes, bytes);
  }

  copy(bytes: Buffer): Buffer {
    const copy = this.allocate(bytes.length);
    copy.set(bytes);
    return copy;
  }

  beginSlab(leastBytes = 0): void {
    this.slab = new Slab(Math.max(leastBytes, this.nextBytes));
    this.nextBytes = Math.min(2 * this.slab.size, SLAB_BYTES);
    this.memory = Buffer.allocUnsafeSlow(this.slab.size).buffer;
    this.used = 0;
  }
}
