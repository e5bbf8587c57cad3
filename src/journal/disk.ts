import type { Alarm, Clock } from '../runtime/clock.ts';
import { END, PREFIX_BYTES } from './keys.ts';
import type { KeyRange, Store } from './store.ts';

const MEASURE_EVERY_MS = 500;
const RECLAIM_EVERY_MS = 4000;
const WORTH_RECLAIMING_BYTES = { usual: 8 << 20, urgent: 256 << 10 };
// Reclaiming is urgent once the garbage is this share of the free space. It reads much of the store, so in a large
// store it waits for a share of that too, as long as the free space allows.
const URGENT_SHARE = { ofFree: 1 / 8, ofStore: 1 / 64, mostOfFree: 1 / 2 };
// What one step of a move writes, to the log and then to the store.
const MOVE_STEP_BYTES = 8 << 20;
// A deleted key also leaves a tombstone, which every read across it steps over.
const TOMBSTONE_BYTES = 64;

interface Garbage extends KeyRange {
  bytes: number;
}

/** Watches the free space, and gives back what deleted keys take, which LevelDB would not do for keys that only rise. */
export class Disk {
  usedBytes = 0;
  private measuredFreeBytes = Infinity;
  private writtenSinceMeasured = 0;
  private garbage = new Map<string, Garbage>();
  /** The garbage that has been made since the last urgent reclaim began. */
  private freshGarbageBytes = 0;
  private reclaimedAt: number;
  private reclaiming: Promise<void> | undefined;
  private isReclaimingUrgently = false;
  private alarm: Alarm | undefined;
  private isStopped = false;

  /** `unwrittenBytes` gives what the changes that are not yet in the store will take. */
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly fail: (error: unknown) => void,
    private readonly unwrittenBytes: () => number,
  ) {
    this.reclaimedAt = clock.uptime();
  }

  /** What will be free, besides the store's reserve, once every change so far is in the store. Never below 0. */
  get freeBytes(): number {
    return Math.max(0, this.measuredFreeBytes - this.writtenSinceMeasured - this.unwrittenBytes());
  }

  /** Whether a step of a move would use up the reserve, which is for settling and purging. */
  get isTooFullToMove(): boolean {
    return this.freeBytes < Math.min(MOVE_STEP_BYTES, this.usedBytes);
  }

  /** Whether moving all that is stored would fill the disk, unless that were paced. */
  get isShort(): boolean {
    return this.freeBytes < 2 * this.usedBytes;
  }

  async watch(): Promise<void> {
    await this.measure();
    if (this.isStopped) return;
    if (this.isReclaimUrgent() || this.clock.uptime() - this.reclaimedAt >= RECLAIM_EVERY_MS) void this.reclaim();
    this.alarm = this.clock.after(MEASURE_EVERY_MS, () => this.watch().catch(this.fail));
  }

  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  written(bytes: number): void {
    this.writtenSinceMeasured += bytes;
  }

  /** What the key held, about `bytes`, has been deleted or written over. */
  replaced(key: string, bytes: number): void {
    this.freshGarbageBytes += bytes + TOMBSTONE_BYTES;
    this.note(key.slice(0, PREFIX_BYTES), { from: key, to: `${key}\0`, bytes: bytes + TOMBSTONE_BYTES });
  }

  /** A restart forgets where the garbage lay, so it is worked out from what should be there. */
  expectAbout(liveBytes: number): void {
    const bytes = this.usedBytes - liveBytes;
    if (bytes <= liveBytes && !this.isReclaimUrgent(bytes)) return;
    this.freshGarbageBytes += bytes;
    this.note('', { from: '', to: END, bytes });
  }

  /** Whether the garbage, with `moreBytes` of it, is too much for the free space. */
  isReclaimUrgent(moreBytes = 0): boolean {
    const { freeBytes, usedBytes } = this;
    const { ofFree, ofStore, mostOfFree } = URGENT_SHARE;
    const allowed = Math.max(ofFree * freeBytes, Math.min(ofStore * usedBytes, mostOfFree * freeBytes));
    return this.freshGarbageBytes + moreBytes >= Math.max(allowed, WORTH_RECLAIMING_BYTES.urgent);
  }

  /** Resolves once the space that is urgently needed has been given back, as far as it can be. It never rejects. */
  async caughtUp(): Promise<void> {
    if (this.isReclaimingUrgently || this.isReclaimUrgent()) await this.reclaiming;
    if (this.isReclaimUrgent()) await this.reclaim();
  }

  private async measure(): Promise<void> {
    const writtenBefore = this.writtenSinceMeasured;
    const { usedBytes, freeBytes } = await this.store.space();
    this.usedBytes = usedBytes;
    this.measuredFreeBytes = freeBytes;
    this.writtenSinceMeasured = Math.max(0, this.writtenSinceMeasured - writtenBefore);
  }

  private note(group: string, more: Garbage): void {
    const garbage = this.garbage.get(group);
    if (!garbage) return void this.garbage.set(group, more);
    if (more.from < garbage.from) garbage.from = more.from;
    if (more.to > garbage.to) garbage.to = more.to;
    garbage.bytes += more.bytes;
  }

  /** Starts a reclaim, unless one is running, and resolves when that ends. */
  private reclaim(): Promise<void> {
    this.reclaiming ??= (this.isReclaimUrgent() ? this.reclaimUrgently() : this.reclaimRanges(false))
      .catch(this.fail)
      .finally(() => {
        this.reclaimedAt = this.clock.uptime();
        this.reclaiming = undefined;
        this.isReclaimingUrgently = false;
      });
    return this.reclaiming;
  }

  private async reclaimUrgently(): Promise<void> {
    if (this.isStopped) return;
    this.isReclaimingUrgently = true;
    this.freshGarbageBytes = 0;
    await this.reclaimRanges(true);
    if (!this.isStopped) await this.measure();
  }

  private async reclaimRanges(isUrgent: boolean): Promise<void> {
    const leastBytes = isUrgent ? WORTH_RECLAIMING_BYTES.urgent : WORTH_RECLAIMING_BYTES.usual;
    const found = this.garbage;
    this.garbage = new Map();
    // A sweep needs little room, and makes some for the compactions.
    if (isUrgent) await this.store.sweep?.([...found.values()]);
    // What is too little on its own prefix joins the other prefixes of its kind.
    for (const [group, garbage] of found) {
      if (garbage.bytes >= leastBytes) continue;
      found.delete(group);
      this.note(group.slice(0, 1), garbage);
    }
    for (const [group, garbage] of found) {
      if (this.isStopped || !(await this.store.reclaim(garbage, garbage.bytes, isUrgent))) this.note(group, garbage);
    }
  }
}
