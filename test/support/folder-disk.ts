import type { Damage } from '../../src/journal/damage.ts';
import { END } from '../../src/journal/keys.ts';
import type { Database } from '../../src/journal/leveldb/database.ts';
import { FolderStore } from '../../src/journal/leveldb/folder-store.ts';
import { isJournalFile, readJournalFiles } from '../../src/journal/leveldb/journal-files.ts';
import { Reserve } from '../../src/journal/leveldb/reserve.ts';
import type { Sizes } from '../../src/journal/leveldb/sizes.ts';
import { readPointer, valueFileName } from '../../src/journal/leveldb/value-file.ts';
import type { Entry, KeyRange, LoggedRecord, ReadLimit, Store, Write } from '../../src/journal/store.ts';
import type { Clock } from '../../src/runtime/clock.ts';
import type { Random } from '../simulation/random.ts';
import { diskFull, FakeFolder } from './fake-folder.ts';
import { type Lane, MemoryDisk } from './memory-store.ts';

const EVERYTHING = { from: '', to: END };

/** One process's hold on the disk. */
class Opening {
  isDead = false;
  writesInFlight = 0;
  /** Puts LevelDB's write in flight on the disk. */
  land: (() => void) | undefined;

  async through(...lanes: Lane[]): Promise<void> {
    for (const lane of lanes) {
      const [outcome] = await Promise.allSettled([this.isDead || lane.pass()]);
      if (this.isDead) return new Promise(() => {});
      if (outcome.status === 'rejected') throw outcome.reason;
    }
  }

  writeThrough(...lanes: Lane[]): Promise<void> {
    this.writesInFlight++;
    return this.through(...lanes).finally(() => this.writesInFlight--);
  }
}

/**
 * A data folder for the simulation. The real journal files, value files, marks and reserve run on a `FakeFolder`, and
 * `entries` stands in for LevelDB. Here `freeBytes` is really used up, and a write fails when it is gone.
 */
export class FolderDisk extends MemoryDisk {
  readonly folder = new FakeFolder(this);
  /** The share of crashes that end only the process, so that what it wrote stays in the system's cache. */
  killShare = 0.3;
  /** The share of LevelDB's writes after which a sweep starts. A short run makes too little garbage to need one. */
  sweepShare = 0.3;
  private opening = new Opening();
  /** While LevelDB's log has a name that is not flushed, what takes back each write to it. */
  private undoNewLog: Write[][] | undefined;

  constructor(
    clock: Clock,
    private readonly random: Random,
    private readonly onDamage: (damage: Damage) => void,
  ) {
    super(clock);
    this.folder.onFlush = () => {
      this.undoNewLog = undefined;
    };
  }

  override get isWriting(): boolean {
    return !this.opening.isDead && this.opening.writesInFlight > 0;
  }

  /** `clock` is the process's own. */
  async openStore(clock: Clock, sizes = this.smallSizes()): Promise<Store> {
    const { random } = this;
    const opening = new Opening();
    this.opening = opening;
    this.undoNewLog = undefined;
    const folder = this.folder.mount({
      isDead: () => opening.isDead,
      flushing: (name) => opening.writeThrough(isJournalFile(name) ? this.writes : this.checkpoints),
    });
    let lose: (error: Error) => void;
    let sweeping: Promise<unknown> | undefined;
    const sweepNow = (writes: readonly Write[]) =>
      random.chance(0.5)
        ? store.reclaim(EVERYTHING, Infinity)
        : store.sweep(writes.map(([key]) => ({ from: key, to: `${key}\0` })));
    const store: FolderStore = await FolderStore.open({
      folder,
      db: this.database(opening, (writes) => {
        if (sweeping || !random.chance(this.sweepShare)) return;
        sweeping = sweepNow(writes).then(() => (sweeping = undefined), lose);
      }),
      reserve: await Reserve.open(folder, Buffer.alloc(sizes.reserveUnitBytes)),
      clock,
      sizes,
      randomBytes: (count) => Buffer.from(Array.from({ length: count }, () => random.between(0, 255))),
      note: async (damage) => this.onDamage(damage),
      watch: () => new Promise((resolve) => (lose = resolve)),
    });
    return store;
  }

  override crash(): void {
    const { random, opening } = this;
    if (!opening.isDead && random.chance(0.5)) opening.land?.();
    opening.isDead = true;
    for (const lane of [this.writes, this.checkpoints, this.reads]) lane.release();
    if (random.chance(this.killShare)) return;
    if (random.chance(0.5)) for (const writes of this.undoNewLog?.toReversed() ?? []) this.apply(writes);
    this.undoNewLog = undefined;
    this.folder.cutPower(random);
  }

  override async loggedAfter(number: number): Promise<LoggedRecord[]> {
    const { records, damage } = await readJournalFiles(this.folder.mount(), number);
    if (damage) this.onDamage(damage);
    return records;
  }

  /** With values in place of pointers. */
  override between(range: KeyRange, limit?: ReadLimit): Entry[] {
    return super.between(range, limit).map(([key, stored]) => {
      const pointer = readPointer(stored);
      if (!pointer) return [key, stored];
      return [key, this.folder.contentOf(valueFileName(pointer.file)).subarray(pointer.at, pointer.at + pointer.bytes)];
    });
  }

  /** They differ from start to start, as they may from release to release. */
  private smallSizes(): Sizes {
    const { random } = this;
    return {
      leastValueBytes: random.pick([32, 256]),
      leastPrefixBytes: random.pick([1, 1000]),
      leastValueFileBytes: random.pick([1, 1, 2000]),
      largeWriteBytes: 20_000,
      leastSparseBytes: 1,
      readBytes: random.pick([500, 1 << 20]),
      recoveryStepBytes: random.pick([300, 3000, 1 << 20]),
      reserveUnitBytes: 1024,
    };
  }

  private database(opening: Opening, afterWrite: (writes: readonly Write[]) => void): Database {
    const stored = (range: KeyRange, limit?: ReadLimit) => super.between(range, limit);
    const afterRead = <Result>(result: Result) => opening.through(this.reads).then(() => result);
    return {
      bufferedBytes: 0,
      writeBufferBytes: 0,
      isBusy: false,
      write: (writes) => this.writeKeys(opening, writes).then(() => afterWrite(writes)),
      read: (range, limit) => afterRead(stored(range, limit)),
      get: (keys) => afterRead(keys.map((key) => this.entries.get(key)).map((value) => value && Buffer.from(value))),
      async *snapshot() {
        yield await afterRead(stored(EVERYTHING));
      },
      bytesIn: async ({ from, to }) => bytesOf([...this.entries].filter(([key]) => key >= from && key < to)),
      compact: async () => {},
      close: async () => {},
    };
  }

  private async writeKeys(opening: Opening, writes: readonly Write[]): Promise<void> {
    const copies = writes.map(([key, value]): Write => [key, value && Buffer.from(value)]);
    const land = (): boolean => {
      if (bytesOf(copies) > this.freeBytes) return false;
      const before = copies.map(([key]): Write => [key, this.entries.get(key)]);
      if (this.random.chance(0.3)) this.undoNewLog ??= [];
      this.undoNewLog?.push(before);
      this.freeBytes += bytesOf(before) - bytesOf(copies);
      this.apply(copies);
      return true;
    };
    opening.land = land;
    try {
      await opening.writeThrough(this.checkpoints, this.writes);
    } catch (error) {
      if (this.keepsFailedWrites) land();
      throw error;
    } finally {
      opening.land = undefined;
    }
    if (!land()) throw diskFull();
  }
}

const bytesOf = (writes: Write[]) =>
  writes.reduce((sum, [key, value]) => sum + (value ? key.length + value.length : 0), 0);
