import { NO_BYTES } from '../frames/frame.ts';
import { type Alarm, type Clock, nextTurn } from '../runtime/clock.ts';
import { CHECKSUM_BYTES, withChecksum } from './checksum.ts';
import type { DiskSpace } from './disk-space.ts';
import { Memtable } from './memtable.ts';
import type { SpaceReclaimer } from './space-reclaimer.ts';
import type { Store, Write } from './store.ts';
import { type State, stateEntries } from './stored-state.ts';

// A checkpoint is due when any of these is reached. `grownBytes` is the net growth of the store, and `heldBytes` is all
// the values in the memtable. The second is larger, since messages that are soon acknowledged need never be saved.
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
const MOST_SPARE_BUFFER_BYTES = 16 << 20;
// A checkpoint prepares at most this much in one turn of the event loop, so that clients are served meanwhile.
const SLICE = { changes: 1024, bytes: 2 << 20 };

/**
 * A checkpoint writes the memtable to the store as ordinary keys, and then drops the log records that held those
 * changes. Later changes gather in a new memtable meanwhile.
 */
export class Checkpoints {
  /** The changes since the last checkpoint began. */
  memtable: Memtable;
  /** The oldest changes that may not be in the store yet. */
  unsaved: Memtable;
  /** What has been logged since the last checkpoint began. */
  private logBytes = 0;
  private isDue = false;
  private isSaving = false;
  private isStopped = false;
  private alarm: Alarm | undefined;
  /** Holds one checkpoint's values. The next checkpoint reuses it, which spares the garbage collector. */
  private valueBuffer = NO_BYTES;
  private waiting: (() => void)[] = [];

  /** `onReady` is called when a checkpoint may have become ready to begin. */
  constructor(
    private readonly store: Store,
    private readonly disk: DiskSpace,
    private readonly reclaimer: Pick<SpaceReclaimer, 'addGarbage'>,
    private readonly clock: Clock,
    recovered: Memtable,
    private readonly onReady: () => void,
  ) {
    this.memtable = recovered;
    this.unsaved = recovered;
  }

  get isReady(): boolean {
    return this.isDue && !this.isSaving;
  }

  /** How much the next checkpoint has to save, where 1 is its usual size. */
  get load(): number {
    const { count, bytes, deadBytes } = this.memtable;
    const memoryLoad = Math.max((bytes - deadBytes) / DUE.grownBytes, bytes / DUE.heldBytes);
    return Math.max(count / DUE.changes, memoryLoad, this.logBytes / DUE.logBytes);
  }

  /** About what the changes that are not yet in the store will take there. */
  get unsavedBytes(): number {
    return this.memtable.storedBytes + (this.unsaved === this.memtable ? 0 : this.unsaved.storedBytes);
  }

  /** What the deletions among them will free. */
  get unsavedDeadBytes(): number {
    return this.memtable.deadBytes + (this.unsaved === this.memtable ? 0 : this.unsaved.deadBytes);
  }

  changed(): void {
    if (this.isDue) return;
    if (this.load >= 1 || this.memtable.deadBytes >= DUE.deadBytes) this.soon();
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

  /** Runs `task` once a checkpoint has saved all changes so far. */
  afterNext(task: () => void): void {
    this.waiting.push(task);
    this.soon();
  }

  /** Saves all changes so far, once they are `logged`. Later ones go on gathering meanwhile. */
  async save(state: State, logged: Promise<void>): Promise<void> {
    const { memtable, store } = this;
    const waiting = this.waiting.splice(0);
    memtable.later = new Memtable();
    this.memtable = memtable.later;
    this.logBytes = 0;
    this.isDue = false;
    this.isSaving = true;
    store.log?.cut();
    await logged;
    const writes = [...(await this.writesOf(memtable)), ...stateEntries(state)];
    if (!this.isStopped) await store.write(writes);
    if (this.isStopped) return;
    this.unsaved = memtable.later;
    this.disk.written(memtable.storedBytes);
    this.reportGarbage(memtable);
    await store.log?.dropBeforeCut();
    this.isSaving = false;
    if (this.isDue) this.onReady();
    else if (!this.alarm) this.valueBuffer = NO_BYTES;
    for (const task of waiting) task();
  }

  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  // This must follow the save. An earlier compaction would find the old values still live, and would not be repeated.
  private reportGarbage(saved: Memtable): void {
    for (const [prefix, suffixes] of saved.prefixes) {
      for (const [suffix, { value, isNew, deadBytes }] of suffixes) {
        if (!isNew) this.reclaimer.addGarbage(prefix + suffix, value?.length ?? deadBytes);
      }
    }
  }

  private async writesOf(memtable: Memtable): Promise<Write[]> {
    const writes: Write[] = [];
    const bytes = memtable.bytes + memtable.count * CHECKSUM_BYTES;
    if (bytes > this.valueBuffer.length || bytes < this.valueBuffer.length / 8) {
      this.valueBuffer = Buffer.allocUnsafeSlow(bytes + Math.min(bytes, MOST_SPARE_BUFFER_BYTES));
    }
    let [at, work] = [0, 0];
    for (const [prefix, suffixes] of memtable.prefixes) {
      for (const [suffix, { value }] of suffixes) {
        const key = prefix + suffix;
        const end = value ? at + value.length + CHECKSUM_BYTES : at;
        writes.push([key, value && withChecksum(key, value, this.valueBuffer.subarray(at, end))]);
        at = end;
        work += 1 / SLICE.changes + (value?.length ?? 0) / SLICE.bytes;
        if (work < 1) continue;
        work = 0;
        await nextTurn(this.clock);
      }
    }
    return writes;
  }
}
