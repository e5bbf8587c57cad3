import { NO_BYTES } from '../frames/frame.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import { CHECKSUM_BYTES, sealed } from './checksum.ts';
import type { Disk } from './disk.ts';
import { Memtable } from './memtable.ts';
import { type State, stateEntries } from './recovery.ts';
import type { Store, Write } from './store.ts';

// A checkpoint is due at the first of these. What is only passing through gets more room than a backlog that grows.
const DUE = {
  changes: 16_384,
  grownBytes: 8 << 20,
  heldBytes: 20 << 20,
  logBytes: 64 << 20,
  deadBytes: 64 << 20,
  ms: 3000,
};
// On a full disk the log comes out of the reserve, which must also have room for the checkpoint.
const FULL_DISK_LOG_BYTES = 1 << 20;
const MOST_SPARE_ROOM_BYTES = 16 << 20;
// So much is made ready in one turn of the event loop.
const SLICE = { changes: 1024, bytes: 2 << 20 };

/** Gives the changes that have lasted a key of their own, and drops the log that held them, while later ones go on. */
export class Checkpoints {
  /** The changes since the last one began. */
  recent: Memtable;
  /** The oldest changes that may not be in the store yet. */
  unsaved: Memtable;
  /** What has been logged since the last one began. */
  private logBytes = 0;
  private isDue = false;
  private isSaving = false;
  private isStopped = false;
  private alarm: Alarm | undefined;
  /** Holds the values of one, and is used again for the next, so that a backlog makes less garbage. */
  private room = NO_BYTES;
  private waiting: (() => void)[] = [];

  /** `onReady` hears that one may begin. */
  constructor(
    private readonly store: Store,
    private readonly disk: Disk,
    private readonly clock: Clock,
    recovered: Memtable,
    private readonly onReady: () => void,
  ) {
    this.recent = recovered;
    this.unsaved = recovered;
  }

  get isReady(): boolean {
    return this.isDue && !this.isSaving;
  }

  /** How much the next one has to save, where 1 is its usual size. */
  get load(): number {
    const { count, bytes, deadBytes } = this.recent;
    const memoryLoad = Math.max((bytes - deadBytes) / DUE.grownBytes, bytes / DUE.heldBytes);
    return Math.max(count / DUE.changes, memoryLoad, this.logBytes / DUE.logBytes);
  }

  /** About what the changes that are not yet in the store will take there. */
  get unsavedBytes(): number {
    return this.recent.storedBytes + (this.unsaved === this.recent ? 0 : this.unsaved.storedBytes);
  }

  /** What the deletions among them will free. */
  get unsavedDeadBytes(): number {
    return this.recent.deadBytes + (this.unsaved === this.recent ? 0 : this.unsaved.deadBytes);
  }

  changed(): void {
    if (this.isDue) return;
    if (this.load >= 1 || this.recent.deadBytes >= DUE.deadBytes) this.soon();
    else this.alarm ??= this.clock.after(DUE.ms, () => this.soon());
  }

  logged(bytes: number): void {
    this.logBytes += bytes;
    if (this.logBytes >= FULL_DISK_LOG_BYTES && this.disk.freeBytes === 0) this.soon();
    else this.changed();
  }

  soon(): void {
    this.isDue = true;
    this.alarm?.cancel();
    this.alarm = undefined;
    this.onReady();
  }

  /** Runs `task` once all changes so far have their keys. */
  afterNext(task: () => void): void {
    this.waiting.push(task);
    this.soon();
  }

  /** Saves all changes so far, once they are `logged`. Later ones go on gathering meanwhile. */
  async save(state: State, logged: Promise<void>): Promise<void> {
    const { recent, store } = this;
    const waiting = this.waiting.splice(0);
    recent.later = new Memtable();
    this.recent = recent.later;
    this.logBytes = 0;
    this.isDue = false;
    this.isSaving = true;
    store.log?.cut();
    await logged;
    const writes = [...(await this.writesOf(recent)), ...stateEntries(state)];
    if (!this.isStopped) await store.write(writes);
    if (this.isStopped) return;
    this.unsaved = recent.later;
    this.disk.written(recent.storedBytes);
    this.reportGarbage(recent);
    await store.log?.dropBeforeCut();
    this.isSaving = false;
    if (this.isDue) this.onReady();
    else if (!this.alarm) this.room = NO_BYTES;
    for (const task of waiting) task();
  }

  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  // Only once it is saved, or a reclaim would find it all alive, and not look again.
  private reportGarbage(saved: Memtable): void {
    for (const [prefix, suffixes] of saved.prefixes) {
      for (const [suffix, { value, isNew, deadBytes }] of suffixes.entries) {
        if (!isNew) this.disk.replaced(prefix + suffix, value?.length ?? deadBytes);
      }
    }
  }

  private async writesOf(recent: Memtable): Promise<Write[]> {
    const writes: Write[] = [];
    const bytes = recent.bytes + recent.count * CHECKSUM_BYTES;
    if (bytes > this.room.length || bytes < this.room.length / 8) {
      this.room = Buffer.allocUnsafeSlow(bytes + Math.min(bytes, MOST_SPARE_ROOM_BYTES));
    }
    let [at, work] = [0, 0];
    for (const [prefix, suffixes] of recent.prefixes) {
      for (const [suffix, { value }] of suffixes.entries) {
        const key = prefix + suffix;
        const end = value ? at + value.length + CHECKSUM_BYTES : at;
        writes.push([key, value && sealed(key, value, this.room.subarray(at, end))]);
        at = end;
        work += 1 / SLICE.changes + (value?.length ?? 0) / SLICE.bytes;
        if (work < 1) continue;
        work = 0;
        await new Promise<void>((resolve) => this.clock.nextTurn(resolve));
      }
    }
    return writes;
  }
}
