import type { Alarm, Clock } from '../runtime/clock.ts';
import type { DiskSpace } from './disk-space.ts';
import { END, PREFIX_BYTES } from './keys.ts';
import type { KeyRange, Store } from './store.ts';

const MEASURE_EVERY_MS = 500;
const RECLAIM_EVERY_MS = 4000;
const WORTH_RECLAIMING_BYTES = { usual: 8 << 20, urgent: 256 << 10 };
// Reclaiming is urgent once the garbage is this share of the free space. It reads much of the store, so in a large
// store it waits for a share of that too, as long as the free space allows.
const URGENT_SHARE = { ofFree: 1 / 8, ofStore: 1 / 64, mostOfFree: 1 / 2 };
// A deleted key also leaves a tombstone, which every read across it steps over.
const TOMBSTONE_BYTES = 64;

interface Garbage extends KeyRange {
  bytes: number;
}

/**
 * Tracks where deleted values lie, and asks the store to give their space back. LevelDB would not do so by itself,
 * since it compacts where keys are written, and a queue's keys only rise.
 */
export class SpaceReclaimer {
  /** By key prefix, by its first letter for small amounts, or under '' for the whole store. */
  private garbage = new Map<string, Garbage>();
  /** The garbage that has been made since the last urgent reclaim began. */
  private freshGarbageBytes = 0;
  private reclaimedAt: number;
  private reclaiming: Promise<void> | undefined;
  private isReclaimingUrgently = false;
  private alarm: Alarm | undefined;
  private isStopped = false;

  constructor(
    private readonly store: Store,
    private readonly disk: DiskSpace,
    private readonly clock: Clock,
    private readonly fail: (error: unknown) => void,
  ) {
    this.reclaimedAt = clock.uptime();
  }

  /** Measures the disk now and at intervals, and reclaims whenever that is due. */
  async watch(): Promise<void> {
    await this.disk.measure();
    if (this.isStopped) return;
    if (this.isUrgent() || this.clock.uptime() - this.reclaimedAt >= RECLAIM_EVERY_MS) void this.reclaim();
    this.alarm = this.clock.after(MEASURE_EVERY_MS, () => this.watch().catch(this.fail));
  }

  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  /** Records that a value of about `bytes` under `key` has been deleted or overwritten. */
  addGarbage(key: string, bytes: number): void {
    this.freshGarbageBytes += bytes + TOMBSTONE_BYTES;
    this.mergeGarbage(key.slice(0, PREFIX_BYTES), { from: key, to: `${key}\0`, bytes: bytes + TOMBSTONE_BYTES });
  }

  /** A restart forgets where the garbage lay. This estimates it as all that the store takes beyond `liveBytes`. */
  estimateGarbage(liveBytes: number): void {
    const bytes = this.disk.usedBytes - liveBytes;
    if (bytes <= liveBytes && !this.isUrgent(bytes)) return;
    this.freshGarbageBytes += bytes;
    this.mergeGarbage('', { from: '', to: END, bytes });
  }

  /** Whether the garbage, with `moreBytes` of it, is too much for the free space. */
  isUrgent(moreBytes = 0): boolean {
    const { freeBytes, usedBytes } = this.disk;
    const { ofFree, ofStore, mostOfFree } = URGENT_SHARE;
    const allowed = Math.max(ofFree * freeBytes, Math.min(ofStore * usedBytes, mostOfFree * freeBytes));
    return this.freshGarbageBytes + moreBytes >= Math.max(allowed, WORTH_RECLAIMING_BYTES.urgent);
  }

  /** Resolves once the space that is urgently needed has been given back, as far as it can be. It never rejects. */
  async caughtUp(): Promise<void> {
    if (this.isReclaimingUrgently || this.isUrgent()) await this.reclaiming;
    if (this.isUrgent()) await this.reclaim();
  }

  private mergeGarbage(group: string, more: Garbage): void {
    const garbage = this.garbage.get(group);
    if (!garbage) return void this.garbage.set(group, more);
    if (more.from < garbage.from) garbage.from = more.from;
    if (more.to > garbage.to) garbage.to = more.to;
    garbage.bytes += more.bytes;
  }

  /** Starts a reclaim, unless one is running, and resolves when that ends. */
  private reclaim(): Promise<void> {
    this.reclaiming ??= (this.isUrgent() ? this.reclaimUrgently() : this.reclaimRanges(false))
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
    if (!this.isStopped) await this.disk.measure();
  }

  private async reclaimRanges(isUrgent: boolean): Promise<void> {
    const leastBytes = isUrgent ? WORTH_RECLAIMING_BYTES.urgent : WORTH_RECLAIMING_BYTES.usual;
    const found = this.garbage;
    this.garbage = new Map();
    // A sweep needs little room, and makes some for the compactions.
    if (isUrgent) await this.store.sweep?.([...found.values()]);
    // Garbage that is too little under one prefix is pooled with that of the other prefixes with the same first letter.
    for (const [group, garbage] of found) {
      if (garbage.bytes >= leastBytes) continue;
      found.delete(group);
      this.mergeGarbage(group.slice(0, 1), garbage);
    }
    for (const [group, garbage] of found) {
      if (this.isStopped || !(await this.store.reclaim(garbage, garbage.bytes, isUrgent)))
        this.mergeGarbage(group, garbage);
    }
  }
}
