import type { Clock } from '../../runtime/clock.ts';
import { Mutex } from '../../runtime/concurrency.ts';
import type { Damage } from '../damage.ts';
import { END } from '../keys.ts';
import type { Entry, KeyRange, ReadLimit, Store, Write } from '../store.ts';
import type { Database } from './database.ts';
import type { Folder } from './folder.ts';
import { JournalFiles } from './journal-files.ts';
import type { Reserve } from './reserve.ts';
import type { Sizes } from './sizes.ts';
import { pagesWithValues, withValues } from './value-file.ts';
import { ValueFileCollector } from './value-file-collector.ts';
import { ValueFiles } from './value-files.ts';

const SNAPSHOT_PAGE = { count: 2048, bytes: 2 << 20 };
// Compacting rewrites what still lives in the range, so it waits until this share of the range is dead.
const WORTHWHILE_SHARE = { usual: 1 / 3, urgent: 1 / 8 };
// One compaction reads the four or five tables of LevelDB's first level, or else a dozen tables of 2 MiB.
const COMPACTION = { writeBuffers: 5, moreBytes: 24 << 20 };
// If a read is using the tables that a compaction replaces, they stay until the next one ends. So two copies need room.
const COMPACTION_COPIES = 2;
// A start copies the log, and a sweep copies what lives in a few value files. The reserve grows well ahead of the log,
// so that a receipt seldom waits for it.
const RESERVED = { perLogByte: { least: 1.1, wanted: 1.4, grownTo: 1.8 }, mostValueBytes: 32 << 20 };
// What LevelDB adds to each key and value.
const ENTRY_BYTES = 32;

export interface FolderStoreParts {
  folder: Folder;
  db: Database;
  reserve: Reserve;
  clock: Clock;
  sizes: Sizes;
  randomBytes(count: number): Buffer;
  /** Records damage, just before the evidence of it is deleted. */
  note(damage: Damage): Promise<void>;
  /**
   * Checks the store in the background, and resolves if it finds fatal damage. The signal aborts when the store closes.
   */
  watch(closing: AbortSignal): Promise<Error>;
}

/** A data folder: LevelDB, with the log and the bulk of any backlog in plain files beside it. */
export class FolderStore implements Store {
  readonly log: JournalFiles;
  readonly lost: Promise<Error>;
  private readonly folder: Folder;
  private readonly db: Database;
  private readonly reserve: Reserve;
  private readonly collector: ValueFileCollector;
  private readonly writing = new Mutex();
  private growingReserve: Promise<void> | undefined;
  private tableBytes = 0;
  private snapshots = 0;

  static async open(parts: FolderStoreParts): Promise<FolderStore> {
    const closing = new AbortController();
    const store = new FolderStore(parts, await ValueFiles.open(parts.folder, parts.sizes, closing.signal), closing);
    await store.savedBytes();
    return store;
  }

  private constructor(
    parts: FolderStoreParts,
    private readonly files: ValueFiles,
    private readonly closing: AbortController,
  ) {
    this.folder = parts.folder;
    this.db = parts.db;
    this.reserve = parts.reserve;
    this.collector = new ValueFileCollector(
      parts.db,
      files,
      (read) => this.writeExclusively(read),
      parts.sizes.leastSparseBytes,
    );
    this.log = new JournalFiles({ ...parts, onGrowth: () => this.keepReserve() });
    this.lost = parts.watch(closing.signal);
  }

  isHeld(): boolean {
    return true;
  }

  async write(writes: readonly Write[]): Promise<void> {
    await this.writeExclusively(async () => writes);
    await this.keepReserve();
  }

  async read(range: KeyRange, limit: ReadLimit): Promise<Entry[]> {
    const release = this.files.hold();
    try {
      return await withValues(this.folder, await this.db.read(range, limit), limit.bytes);
    } finally {
      release();
    }
  }

  async get(keys: string[]): Promise<(Buffer | undefined)[]> {
    const release = this.files.hold();
    try {
      const stored = await this.db.get(keys);
      const found = keys.map((key, at): Write => [key, stored[at]]).filter((entry): entry is Entry => !!entry[1]);
      const entries = (await withValues(this.folder, found)).reverse();
      return stored.map((each) => each && entries.pop()?.[1]);
    } finally {
      release();
    }
  }

  async *snapshot(): AsyncIterable<Entry[]> {
    const release = this.files.hold();
    this.snapshots++;
    try {
      for await (const stored of this.db.snapshot(SNAPSHOT_PAGE)) {
        yield* pagesWithValues(this.folder, stored, SNAPSHOT_PAGE.bytes);
      }
    } finally {
      this.snapshots--;
      release();
    }
  }

  async reclaim(range: KeyRange, deadBytes: number, isUrgent = false): Promise<boolean> {
    // LevelDB keeps every value that an open snapshot can see, so a compaction would free little.
    if (this.snapshots > 0) return false;
    const rangeBytes = await this.db.bytesIn(range);
    if (deadBytes < (isUrgent ? WORTHWHILE_SHARE.urgent : WORTHWHILE_SHARE.usual) * rangeBytes) return false;
    // A compaction that we ask for lasts while new tables keep coming, and starves LevelDB's own. Each round of it then
    // rewrites all of a growing backlog. So under heavy writing it waits, unless most of the store is dead.
    const { usedBytes, freeBytes } = await this.space();
    const isMostlyDead = 2 * Math.min(deadBytes, rangeBytes + this.files.bytes) >= usedBytes;
    if (this.db.isBusy && !isMostlyDead && !isUrgent) return false;
    // A compaction that finds the disk full ends the store, so it waits until what it copies is sure to fit.
    const neededBytes = COMPACTION_COPIES * this.compactionBytes;
    if (neededBytes - COMPACTION_COPIES * Math.min(deadBytes, rangeBytes) > (await this.roomBytes())) return false;
    await this.reserve.withRoom(neededBytes, () => this.db.compact(range));
    if (!isUrgent) await this.collector.reclaim(deadBytes, await this.savedBytes(), freeBytes);
    return true;
  }

  async sweep(ranges: readonly KeyRange[]): Promise<void> {
    if (this.snapshots > 0) return;
    await this.collector.sweepUrgently(ranges, () => this.roomBytes());
  }

  async space(): Promise<{ usedBytes: number; freeBytes: number }> {
    const usedBytes = (await this.savedBytes()) + this.db.bufferedBytes + this.log.bytes;
    await this.trimReserve();
    void this.growReserve();
    const lackingBytes = Math.max(0, this.reserveBytes('least') - this.reserve.bytes);
    return { usedBytes, freeBytes: Math.max(0, (await this.folder.space()).freeBytes - lackingBytes) };
  }

  close(): Promise<void> {
    this.closing.abort();
    return this.writing.run(async () => {
      // The reserve is changed only while LevelDB's lock is held.
      await this.growingReserve;
      await this.log.close().finally(() => this.db.close());
    });
  }

  /**
   * What a compaction may write at any moment, on LevelDB's own thread. It cannot wait for room, and if it fails,
   * LevelDB takes no more writes.
   */
  private get compactionBytes(): number {
    const { bufferedBytes, writeBufferBytes } = this.db;
    const mostBytes = COMPACTION.writeBuffers * writeBufferBytes + COMPACTION.moreBytes;
    return bufferedBytes + Math.min(this.tableBytes, mostBytes);
  }

  private reserveBytes(size: keyof typeof RESERVED.perLogByte): number {
    const levelBytes = COMPACTION_COPIES * (this.db.bufferedBytes + this.tableBytes);
    const valueBytes = Math.min(this.files.bytes, RESERVED.mostValueBytes);
    return this.reserve.sizeFor(RESERVED.perLogByte[size] * this.log.bytes + levelBytes + valueBytes);
  }

  /** Resolves once the reserve would let the store open as it now is, or else the disk has no more to give it. */
  private async keepReserve(): Promise<void> {
    const isTooSmall = (): boolean => this.reserve.bytes < this.reserveBytes('least');
    // A growth that is already running aims at the size that the store needed earlier, so another may have to follow.
    if (isTooSmall()) await this.growingReserve;
    const growing = this.growReserve();
    if (isTooSmall()) await growing;
  }

  /** Never rejects: if the disk is broken, the store's own writes say so. */
  private growReserve(): Promise<void> | undefined {
    if (this.reserveBytes('wanted') <= this.reserve.bytes || this.closing.signal.aborted) return;
    this.growingReserve ??= this.reserve
      .growTo(this.reserveBytes('grownTo'), this.compactionBytes)
      .catch(() => {})
      .finally(() => {
        this.growingReserve = undefined;
      });
    return this.growingReserve;
  }

  private async trimReserve(): Promise<void> {
    const bytes = this.reserveBytes('wanted');
    if (this.reserve.bytes > 2 * bytes && !this.closing.signal.aborted) await this.reserve.shrinkTo(bytes);
  }

  private async roomBytes(): Promise<number> {
    return (await this.folder.space()).freeBytes + this.reserve.bytes;
  }

  private async savedBytes(): Promise<number> {
    this.tableBytes = await this.db.bytesIn({ from: '\0', to: END });
    return this.files.bytes + this.tableBytes;
  }

  private writeExclusively(decide: () => Promise<readonly Write[]>): Promise<void> {
    return this.writing.run(async () => {
      this.closing.signal.throwIfAborted();
      const writes = await decide();
      if (writes.length === 0) return;
      let bytes = this.compactionBytes;
      for (const [key, value] of writes) bytes += key.length + (value?.length ?? 0) + ENTRY_BYTES;
      await this.reserve
        .withRoom(bytes, () => this.files.write(writes, (rest) => this.writeKeys(rest)))
        .catch((error: unknown) => {
          // After one failed write LevelDB may confirm later ones and lose them.
          this.closing.abort(error);
          throw error;
        });
    });
  }

  private async writeKeys(writes: readonly Write[]): Promise<void> {
    await this.db.write(writes);
    // LevelDB 1.20 does not flush the name of a log that it has just begun, and on macOS its flush stops at the
    // drive's cache. Node's flush of the folder does both.
    await this.folder.flush();
  }
}
