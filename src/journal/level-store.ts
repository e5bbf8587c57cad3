import { statfs } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Level } from 'level';
import type { Log } from '../runtime/log.ts';
import { type Damage, damagedStore } from './damage.ts';
import { addNote, logBytes, whyUnopened } from './level/folder.ts';
import { type Inspection, inspect, scrub } from './level/inspection.ts';
import { fileName, type Table } from './level/manifest.ts';
import { Marks } from './level/marks.ts';
import type { Entry, KeyRange, OpenStore, ReadLimit, Store, Write } from './store.ts';

/** What `level` has on Node beyond the types that it shares with browsers. */
type Database = Level<Buffer, Buffer> & {
  approximateSize(from: Buffer, to: Buffer): Promise<number>;
  compactRange(from: Buffer, to: Buffer): Promise<void>;
  getProperty(name: string): string;
};

const OPTIONS = {
  keyEncoding: 'buffer',
  valueEncoding: 'buffer',
  // Most of what is written is deleted within seconds, so compressing it would be wasted.
  compression: false,
  writeBufferSize: 16 << 20,
  // Open tables are mapped into memory. This is about the least that LevelDB allows.
  maxOpenFiles: 74,
  blockSize: 16 << 10,
};

// A chained batch is much the faster for many keys, but its copy of them is freed only by the garbage collector.
const MOST_LISTED_KEYS = 64;
const SNAPSHOT_PAGE = { count: 2048, bytes: 2 << 20 };
// Reclaiming rewrites what still lives in the range, so it waits until this share of the range is dead.
const WORTHWHILE_SHARE = 1 / 3;
const BUSY_FOR_MS = 3000;
const SCRUB_EVERY_MS = 24 * 3_600_000;

const bytesOf = (key: string): Buffer => Buffer.from(key, 'latin1');
const entryOf = ([key, value]: [Buffer, Buffer]): Entry => [key.toString('latin1'), value];

export function levelStore(folder: string, log: Log): OpenStore {
  return async () => {
    let db: Database | undefined;
    try {
      const inspection = await inspect(folder);
      db = new Level<Buffer, Buffer>(folder, OPTIONS) as Database;
      await db.open();
      for (const damage of inspection.toNote) await addNote(folder, damage);
      return new LevelStore(db, folder, log, inspection);
    } catch (error) {
      await db?.close();
      throw whyUnopened(folder, error);
    }
  };
}

class LevelStore implements Store {
  readonly lost: Promise<Error>;
  private readonly marks: Marks;
  private readonly closing = new AbortController();
  private bufferedBytes = 0;
  private bufferFilledAt = -Infinity;

  constructor(
    private readonly db: Database,
    private readonly folder: string,
    private readonly log: Log,
    { damage, unchecked, lastSequence }: Inspection,
  ) {
    this.marks = new Marks(folder, lastSequence);
    for (const each of damage) this.report(each);
    this.lost = new Promise((resolve) => {
      this.scrubUntilFatal(unchecked).then(resolve, (error: Error) => this.closing.signal.aborted || resolve(error));
    });
  }

  isHeld(): boolean {
    return true;
  }

  async write(writes: readonly Write[]): Promise<void> {
    await (writes.length > MOST_LISTED_KEYS ? this.writeChained(writes) : this.writeListed(writes));
    this.marks.add(writes.length);
    for (const [key, value] of writes) this.bufferedBytes += key.length + (value?.length ?? 0);
    if (this.bufferedBytes < OPTIONS.writeBufferSize) return;
    this.bufferedBytes = 0;
    this.bufferFilledAt = performance.now();
  }

  private writeListed(writes: readonly Write[]): Promise<void> {
    const operations = writes.map(([key, value]) =>
      value ? { type: 'put' as const, key: bytesOf(key), value } : { type: 'del' as const, key: bytesOf(key) },
    );
    return this.db.batch(operations, { sync: true });
  }

  private writeChained(writes: readonly Write[]): Promise<void> {
    const batch = this.db.batch();
    for (const [key, value] of writes) {
      if (value) batch.put(bytesOf(key), value);
      else batch.del(bytesOf(key));
    }
    return batch.write({ sync: true });
  }

  async read({ from, to }: KeyRange, limit: ReadLimit): Promise<Entry[]> {
    const iterator = this.db.iterator({ gte: bytesOf(from), lt: bytesOf(to), highWaterMarkBytes: limit.bytes });
    try {
      const entries = (await iterator.nextv(limit.count)).map(entryOf);
      // The binding keeps a copy of its last answer until the iterator is collected, and V8 does not know its size.
      if (entries.length > 1) await iterator.nextv(1);
      return entries;
    } finally {
      await iterator.close();
    }
  }

  get(keys: string[]): Promise<(Buffer | undefined)[]> {
    return this.db.getMany(keys.map(bytesOf), { fillCache: false });
  }

  async *snapshot(): AsyncIterable<Entry[]> {
    const iterator = this.db.iterator({ highWaterMarkBytes: SNAPSHOT_PAGE.bytes });
    try {
      for (;;) {
        const entries = await iterator.nextv(SNAPSHOT_PAGE.count);
        if (entries.length === 0) return;
        yield entries.map(entryOf);
      }
    } finally {
      await iterator.close();
    }
  }

  async reclaim({ from, to }: KeyRange, deadBytes: number): Promise<boolean> {
    const rangeBytes = await this.db.approximateSize(bytesOf(from), bytesOf(to));
    if (deadBytes < WORTHWHILE_SHARE * rangeBytes) return false;
    // A compaction that we ask for lasts while new tables keep coming, and starves LevelDB's own. Each round of it then
    // rewrites all of a growing backlog. So under heavy writing it waits, unless most of the store is dead.
    const isBusy = performance.now() - this.bufferFilledAt < BUSY_FOR_MS;
    if (isBusy && 2 * Math.min(deadBytes, rangeBytes) < (await this.space()).usedBytes) return false;
    await this.db.compactRange(bytesOf(from), bytesOf(to));
    return true;
  }

  async space(): Promise<{ usedBytes: number; freeBytes: number }> {
    const { bavail, bsize } = await statfs(this.folder);
    const tableBytes = await this.db.approximateSize(bytesOf('\0'), bytesOf('\xff'));
    return { usedBytes: tableBytes + (await logBytes(this.folder)), freeBytes: bavail * bsize };
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.db.close();
    this.marks.close();
  }

  private async scrubUntilFatal(first: Table[]): Promise<Error> {
    const { signal } = this.closing;
    for (let tables = first; ; tables = this.tables()) {
      for await (const damage of scrub(this.folder, tables, signal)) {
        this.report(damage);
        if (!damage.isFatal) continue;
        await addNote(this.folder, damage);
        return damagedStore(damage.what);
      }
      await sleep(SCRUB_EVERY_MS, undefined, { signal, ref: false });
    }
  }

  private tables(): Table[] {
    const lines = this.db.getProperty('leveldb.sstables').matchAll(/^ (\d+):(\d+)\[/gm);
    return [...lines].map(([, number, bytes]) => ({ name: fileName(Number(number), 'ldb'), bytes: Number(bytes) }));
  }

  private report({ what }: Damage): void {
    this.log.error({ damage: what }, 'The store is damaged. Run "hoofbeat verify" to see what is affected.');
  }
}
