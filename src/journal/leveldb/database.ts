import { setImmediate as nextTurn } from 'node:timers/promises';
import { Level } from 'level';
import type { Entry, KeyRange, ReadLimit, Write } from '../store.ts';
import { type Folder, fileName } from './folder.ts';
import type { Table } from './format/manifest.ts';
import { HighWaterMarks, HighWaterMarksFile } from './high-water-marks.ts';

/** What `level` has on Node beyond the types that it shares with browsers. */
type NodeLevel = Level<Buffer, Buffer> & {
  approximateSize(from: Buffer, to: Buffer): Promise<number>;
  compactRange(from: Buffer, to: Buffer): Promise<void>;
  getProperty(name: string): string;
};

const OPTIONS = {
  keyEncoding: 'buffer',
  valueEncoding: 'buffer',
  // Most of what is written is deleted within seconds, so compressing it would be wasted.
  compression: false,
  // Open tables are mapped into memory. This is about the least that LevelDB allows.
  maxOpenFiles: 74,
  blockSize: 16 << 10,
};

// A chained batch is much faster for many keys, but only the garbage collector frees its copy of them.
const MOST_LISTED_KEYS = 64;
const KEYS_IN_A_TURN = 1024;
const BUSY_FOR_MS = 3000;

const bytesOf = (key: string): Buffer => Buffer.from(key, 'latin1');
const entryOf = ([key, value]: [Buffer, Buffer]): Entry => [key.toString('latin1'), value];

/** What a data folder needs of LevelDB. The values that it gives may be pointers. */
export interface Database {
  /** About what it has yet to put in tables, which it does at `writeBufferBytes`. */
  readonly bufferedBytes: number;
  readonly writeBufferBytes: number;
  /** Whether it is being written to so fast that new tables keep coming. */
  readonly isBusy: boolean;
  /** Atomic and flushed. LevelDB may have begun a new file for it, so the caller must flush the folder too. */
  write(writes: readonly Write[]): Promise<void>;
  read(range: KeyRange, limit: ReadLimit): Promise<Entry[]>;
  get(keys: string[]): Promise<(Buffer | undefined)[]>;
  snapshot(page: ReadLimit): AsyncIterable<Entry[]>;
  /** What its tables take for a range. */
  bytesIn(range: KeyRange): Promise<number>;
  compact(range: KeyRange): Promise<void>;
  close(): Promise<void>;
}

/** LevelDB itself, in the journal's terms. */
export class LevelDatabase implements Database {
  bufferedBytes = 0;
  private bufferFilledAt = -Infinity;

  private constructor(
    private readonly db: NodeLevel,
    private readonly marks: HighWaterMarks,
    private lastSequence: number,
    readonly writeBufferBytes: number,
  ) {}

  static async open(
    path: string,
    folder: Folder,
    lastSequence: number,
    writeBufferBytes: number,
  ): Promise<LevelDatabase> {
    const db = new Level<Buffer, Buffer>(path, { ...OPTIONS, writeBufferSize: writeBufferBytes }) as NodeLevel;
    try {
      await db.open();
      return new LevelDatabase(
        db,
        await HighWaterMarks.open(folder, HighWaterMarksFile.level),
        lastSequence,
        writeBufferBytes,
      );
    } catch (error) {
      await db.close();
      throw error;
    }
  }

  get isBusy(): boolean {
    return performance.now() - this.bufferFilledAt < BUSY_FOR_MS;
  }

  async write(writes: readonly Write[]): Promise<void> {
    await (writes.length > MOST_LISTED_KEYS ? this.writeChained(writes) : this.writeListed(writes));
    this.lastSequence += writes.length;
    this.marks.add(this.lastSequence);
    // A full buffer becomes a table only at the next write.
    if (this.bufferedBytes >= this.writeBufferBytes) this.bufferedBytes = 0;
    for (const [key, value] of writes) this.bufferedBytes += key.length + (value?.length ?? 0);
    if (this.bufferedBytes >= this.writeBufferBytes) this.bufferFilledAt = performance.now();
  }

  async read({ from, to }: KeyRange, limit: ReadLimit): Promise<Entry[]> {
    const iterator = this.db.iterator({ gte: bytesOf(from), lt: bytesOf(to), highWaterMarkBytes: limit.bytes });
    const reading = iterator.nextv(limit.count);
    // The binding keeps a copy of its last answer until the iterator is collected, and V8 does not know its size.
    // Reading one more entry replaces that copy with a small one. If this fails, closing the store closes the iterator.
    reading
      .then((entries) => (entries.length > 1 ? iterator.nextv(1) : entries))
      .finally(() => iterator.close())
      .catch(() => {});
    return (await reading).map(entryOf);
  }

  get(keys: string[]): Promise<(Buffer | undefined)[]> {
    return this.db.getMany(keys.map(bytesOf), { fillCache: false });
  }

  async *snapshot(page: ReadLimit): AsyncGenerator<Entry[]> {
    const iterator = this.db.iterator({ highWaterMarkBytes: page.bytes });
    try {
      for (;;) {
        const entries = await iterator.nextv(page.count);
        if (entries.length === 0) return;
        yield entries.map(entryOf);
      }
    } finally {
      await iterator.close();
    }
  }

  bytesIn({ from, to }: KeyRange): Promise<number> {
    return this.db.approximateSize(bytesOf(from), bytesOf(to));
  }

  compact({ from, to }: KeyRange): Promise<void> {
    this.bufferedBytes = 0;
    return this.db.compactRange(bytesOf(from), bytesOf(to));
  }

  tables(): Table[] {
    const lines = this.db.getProperty('leveldb.sstables').matchAll(/^ (\d+):(\d+)\[/gm);
    return [...lines].map(([, number, bytes]) => ({ name: fileName(Number(number), 'ldb'), bytes: Number(bytes) }));
  }

  async close(): Promise<void> {
    await this.db.close();
    await this.marks.close();
  }

  private writeListed(writes: readonly Write[]): Promise<void> {
    const operations = writes.map(([key, value]) =>
      value ? { type: 'put' as const, key: bytesOf(key), value } : { type: 'del' as const, key: bytesOf(key) },
    );
    return this.db.batch(operations, { sync: true });
  }

  private async writeChained(writes: readonly Write[]): Promise<void> {
    const batch = this.db.batch();
    for (const [key, value] of writes) {
      if (value) batch.put(bytesOf(key), value);
      else batch.del(bytesOf(key));
      if (batch.length % KEYS_IN_A_TURN === 0) await nextTurn();
    }
    return batch.write({ sync: true });
  }
}
