import type { Alarm, Clock } from '../runtime/clock.ts';
import { END, SHELF_BYTES } from './keys.ts';
import type { KeyRange, Store } from './store.ts';

const MEASURE_EVERY_MS = 500;
const RECLAIM_EVERY_MS = 4000;
const WORTH_RECLAIMING_BYTES = 8 << 20;
// A deleted key also leaves a tombstone, which every read across it steps over.
const TOMBSTONE_BYTES = 64;

interface Garbage extends KeyRange {
  bytes: number;
}

/** Watches the free space, and gives back what deleted keys take, which LevelDB would not do for keys that only rise. */
export class Disk {
  usedBytes = 0;
  freeBytes = Infinity;
  private garbage = new Map<string, Garbage>();
  private reclaimedAt: number;
  private isReclaiming = false;
  private alarm: Alarm | undefined;
  private isStopped = false;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly fail: (error: unknown) => void,
  ) {
    this.reclaimedAt = clock.uptime();
  }

  async watch(): Promise<void> {
    const space = await this.store.space();
    if (this.isStopped) return;
    this.usedBytes = space.usedBytes;
    this.freeBytes = space.freeBytes;
    if (!this.isReclaiming && this.clock.uptime() - this.reclaimedAt >= RECLAIM_EVERY_MS)
      this.reclaim().catch(this.fail);
    this.alarm = this.clock.after(MEASURE_EVERY_MS, () => this.watch().catch(this.fail));
  }

  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  /** What the key held, about `bytes`, has been deleted or written over. */
  replaced(key: string, bytes: number): void {
    this.note(key.slice(0, SHELF_BYTES), { from: key, to: `${key}\0`, bytes: bytes + TOMBSTONE_BYTES });
  }

  /** A restart forgets where the garbage lay, so it is worked out from what should be there. */
  expectAbout(liveBytes: number): void {
    if (this.usedBytes > liveBytes * 2) this.note('', { from: '', to: END, bytes: this.usedBytes - liveBytes });
  }

  private note(group: string, more: Garbage): void {
    const garbage = this.garbage.get(group);
    if (!garbage) return void this.garbage.set(group, more);
    if (more.from < garbage.from) garbage.from = more.from;
    if (more.to > garbage.to) garbage.to = more.to;
    garbage.bytes += more.bytes;
  }

  private async reclaim(): Promise<void> {
    this.isReclaiming = true;
    const found = this.garbage;
    this.garbage = new Map();
    for (const [group, garbage] of found) {
      const isWorthIt = garbage.bytes >= WORTH_RECLAIMING_BYTES && !this.isStopped;
      // What is too little on its own shelf joins the other shelves of its kind.
      if (!isWorthIt) this.note(group.slice(0, 1), garbage);
      else if (!(await this.store.reclaim(garbage, garbage.bytes))) this.note(group, garbage);
    }
    this.reclaimedAt = this.clock.uptime();
    this.isReclaiming = false;
  }
}
