import { statfs } from 'node:fs/promises';
import { Level } from 'level';
import { OperatorError } from '../runtime/errors.ts';
import type { Entry, KeyRange, OpenStore, ReadLimit, Store, Write } from './store.ts';

/** What `level` has on Node beyond the types that it shares with browsers. */
type Database = Level<Buffer, Buffer> & {
  approximateSize(from: Buffer, to: Buffer): Promise<number>;
  compactRange(from: Buffer, to: Buffer): Promise<void>;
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

const SNAPSHOT_PAGE = { count: 2048, bytes: 2 << 20 };
// Reclaiming rewrites what still lives in the range, so it waits until this share of the range is dead.
const WORTHWHILE_SHARE = 1 / 3;

const bytesOf = (key: string): Buffer => Buffer.from(key, 'latin1');
const entryOf = ([key, value]: [Buffer, Buffer]): Entry => [key.toString('latin1'), value];

export function levelStore(folder: string): OpenStore {
  return async () => {
    const db = new Level<Buffer, Buffer>(folder, OPTIONS) as Database;
    try {
      await db.open();
    } catch (error) {
      const cause = ((error as Error).cause ?? error) as Error & { code?: string };
      throw new OperatorError(
        cause.code === 'LEVEL_LOCKED'
          ? `The data folder ${folder} is locked: another broker is using it. Stop that one, or choose another with --data.`
          : `The data folder ${folder} cannot be opened: ${cause.message}`,
      );
    }
    return new LevelStore(db, folder);
  };
}

class LevelStore implements Store {
  readonly lost = new Promise<Error>(() => {});

  constructor(
    private readonly db: Database,
    private readonly folder: string,
  ) {}

  isHeld(): boolean {
    return true;
  }

  async write(writes: readonly Write[]): Promise<void> {
    // The chained form is much the faster for many keys, but its copy of them is freed only by the garbage collector.
    const batch = this.db.batch();
    for (const [key, value] of writes) {
      if (value) batch.put(bytesOf(key), value);
      else batch.del(bytesOf(key));
    }
    await batch.write({ sync: true });
  }

  async read({ from, to }: KeyRange, limit: ReadLimit): Promise<Entry[]> {
    const iterator = this.db.iterator({ gte: bytesOf(from), lt: bytesOf(to), highWaterMarkBytes: limit.bytes });
    try {
      return (await iterator.nextv(limit.count)).map(entryOf);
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
    if (deadBytes < WORTHWHILE_SHARE * (await this.db.approximateSize(bytesOf(from), bytesOf(to)))) return false;
    await this.db.compactRange(bytesOf(from), bytesOf(to));
    return true;
  }

  async space(): Promise<{ usedBytes: number; freeBytes: number }> {
    const { bavail, bsize } = await statfs(this.folder);
    return { usedBytes: await this.db.approximateSize(bytesOf('\0'), bytesOf('\xff')), freeBytes: bavail * bsize };
  }

  close(): Promise<void> {
    return this.db.close();
  }
}
