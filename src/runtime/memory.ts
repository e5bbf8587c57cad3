// Buffers that can do without keep below this share, and leave the rest to frames, transactions and sockets.
const OPTIONAL_SHARE = 0.75;
// Copies of what is on disk keep below this one, and leave room for deliveries in flight.
const CACHE_SHARE = 0.5;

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

  /** What one cache may hold. */
  get cacheShareBytes(): number {
    return Math.max(0, this.limitBytes * CACHE_SHARE - this.usedBytes) / 8;
  }

  /** Counts one holder more or fewer of something that is charged once, however many hold it. */
  share(shared: { holders: number; readonly size: number }, sign: 1 | -1): void {
    shared.holders += sign;
    if (shared.holders === (sign > 0 ? 1 : 0)) this.charge(sign * shared.size);
  }

  /** A negative amount gives memory back. */
  charge(bytes: number): void {
    this.usedBytes += bytes;
    if (bytes > 0 && this.usedBytes > this.limitBytes) this.onFull();
  }
}
