import { statfs } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../runtime/log.ts';
import { OneAtATime } from '../runtime/one-at-a-time.ts';
import { type Damage, damagedStore } from './damage.ts';
import { END } from './keys.ts';
import { Database } from './level/database.ts';
import { addNote, whyUnopened } from './level/folder.ts';
import { type Inspection, inspect, scrub } from './level/inspection.ts';
import { JournalFiles } from './level/journal-files.ts';
import type { Table } from './level/manifest.ts';
import { Sweeper } from './level/sweeper.ts';
import { pagesWithValues, withValues } from './level/value-file.ts';
import { ValueFiles } from './level/value-files.ts';
import type { Entry, KeyRange, OpenStore, ReadLimit, Store, Write } from './store.ts';

const SNAPSHOT_PAGE = { count: 2048, bytes: 2 << 20 };
// Compacting rewrites what still lives in the range, so it waits until this share of the range is dead.
const WORTHWHILE_SHARE = 1 / 3;
const SCRUB_EVERY_MS = 24 * 3_600_000;

export function levelStore(folder: string, log: Log): OpenStore {
  return async () => {
    let db: Database | undefined;
    try {
      const inspection = await inspect(folder);
      db = await Database.open(folder, inspection.lastSequence);
      for (const damage of inspection.toNote) await addNote(folder, damage);
      const closing = new AbortController();
      return new LevelStore(db, await ValueFiles.open(folder, closing.signal), closing, log, inspection);
    } catch (error) {
      await db?.close();
      throw whyUnopened(folder, error);
    }
  };
}

/** A data folder: LevelDB, with the log and the bulk of any backlog in plain files beside it. */
class LevelStore implements Store {
  readonly log: JournalFiles;
  readonly lost: Promise<Error>;
  private readonly writing = new OneAtATime();
  private readonly folder: string;
  private readonly sweeper: Sweeper;
  private snapshots = 0;

  constructor(
    private readonly db: Database,
    private readonly files: ValueFiles,
    private readonly closing: AbortController,
    private readonly logger: Log,
    { damage, unchecked }: Inspection,
  ) {
    this.folder = files.folder;
    this.sweeper = new Sweeper(db, files, (read) => this.writeInTurn(read));
    this.log = new JournalFiles(this.folder, (lostEnd) => this.note(lostEnd));
    for (const each of damage) this.report(each);
    this.lost = new Promise((resolve) => {
      this.scrubUntilFatal(unchecked).then(resolve, (error: Error) => this.closing.signal.aborted || resolve(error));
    });
  }

  isHeld(): boolean {
    return true;
  }

  write(writes: readonly Write[]): Promise<void> {
    return this.writeInTurn(async () => writes);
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

  async reclaim(range: KeyRange, deadBytes: number): Promise<boolean> {
    // A snapshot keeps all that it can see.
    if (this.snapshots > 0) return false;
    const rangeBytes = await this.db.bytesIn(range);
    if (deadBytes < WORTHWHILE_SHARE * rangeBytes) return false;
    // A compaction that we ask for lasts while new tables keep coming, and starves LevelDB's own. Each round of it then
    // rewrites all of a growing backlog. So under heavy writing it waits, unless most of the store is dead.
    const { usedBytes, freeBytes } = await this.space();
    if (this.db.isBusy && 2 * Math.min(deadBytes, rangeBytes + this.files.bytes) < usedBytes) return false;
    await this.db.compact(range);
    await this.sweeper.reclaim(deadBytes, await this.savedBytes(), freeBytes);
    return true;
  }

  async space(): Promise<{ usedBytes: number; freeBytes: number }> {
    const { bavail, bsize } = await statfs(this.folder);
    const usedBytes = (await this.savedBytes()) + this.db.bufferedBytes + this.log.bytes;
    return { usedBytes, freeBytes: bavail * bsize };
  }

  close(): Promise<void> {
    this.closing.abort();
    return this.writing.run(() => this.log.close().finally(() => this.db.close()));
  }

  private async savedBytes(): Promise<number> {
    return this.files.bytes + (await this.db.bytesIn({ from: '\0', to: END }));
  }

  private writeInTurn(decide: () => Promise<readonly Write[]>): Promise<void> {
    return this.writing.run(async () => {
      this.closing.signal.throwIfAborted();
      await this.files
        .write(await decide(), (rest) => this.db.write(rest))
        .catch((error: unknown) => {
          // After one failed write LevelDB may confirm later ones and lose them.
          this.closing.abort(error);
          throw error;
        });
    });
  }

  private async scrubUntilFatal(first: Table[]): Promise<Error> {
    const { signal } = this.closing;
    for (let tables = first; ; tables = this.db.tables()) {
      for await (const damage of scrub(this.folder, tables, signal)) {
        if (damage.isFatal) return this.note(damage).then(() => damagedStore(damage.what));
        this.report(damage);
      }
      await sleep(SCRUB_EVERY_MS, undefined, { signal, ref: false });
    }
  }

  private note(damage: Damage): Promise<void> {
    this.report(damage);
    return addNote(this.folder, damage);
  }

  private report({ what }: Damage): void {
    this.logger.error({ damage: what }, 'The store is damaged. Run "hoofbeat verify" to see what is affected.');
  }
}
