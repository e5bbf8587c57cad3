import type { Store } from './store.ts';

// About what one step of a bulk move writes, to the log and then to the store.
const MOVE_STEP_BYTES = 8 << 20;

/** How much the store takes and how much is free: the last measurement, less what has been written since. */
export class DiskSpace {
  usedBytes = 0;
  private measuredFreeBytes = Infinity;
  private writtenSinceMeasured = 0;

  /** `unwrittenBytes` gives what the changes that are not yet in the store will take. */
  constructor(
    private readonly store: Pick<Store, 'space'>,
    private readonly unwrittenBytes: () => number,
  ) {}

  /** What will be free, besides the store's reserve, once every change so far is in the store. Never below 0. */
  get freeBytes(): number {
    return Math.max(0, this.measuredFreeBytes - this.writtenSinceMeasured - this.unwrittenBytes());
  }

  /** Whether a step of a move would use up the reserve, which is for settling and purging. */
  get isTooFullToMove(): boolean {
    return this.freeBytes < Math.min(MOVE_STEP_BYTES, this.usedBytes);
  }

  /** Whether moving all that is stored would fill the disk, unless the move waited for space to be reclaimed. */
  get isShort(): boolean {
    return this.freeBytes < 2 * this.usedBytes;
  }

  written(bytes: number): void {
    this.writtenSinceMeasured += bytes;
  }

  async measure(): Promise<void> {
    const writtenBefore = this.writtenSinceMeasured;
    const { usedBytes, freeBytes } = await this.store.space();
    this.usedBytes = usedBytes;
    this.measuredFreeBytes = freeBytes;
    this.writtenSinceMeasured = Math.max(0, this.writtenSinceMeasured - writtenBefore);
  }
}
