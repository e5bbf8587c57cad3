// Buffers that can do without keep below this share, and leave the rest to frames, transactions and sockets.
const OPTIONAL_SHARE = 0.75;

/** The account behind `limits.memoryBytes`. */
export class Memory {
  usedBytes = 0;

  constructor(
    public limitBytes: number,
    private readonly onFull: () => void,
  ) {}

  /** What is left for optional buffers. Each may hold a share of it, so that no number of them can take it all. */
  get spareBytes(): number {
    return Math.max(0, this.limitBytes * OPTIONAL_SHARE - this.usedBytes);
  }

  /** A negative amount gives memory back. */
  charge(bytes: number): void {
    this.usedBytes += bytes;
    if (bytes > 0 && this.usedBytes > this.limitBytes) this.onFull();
  }
}
