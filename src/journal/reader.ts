import Denque from 'denque';
import { withoutChecksum } from './checksum.ts';
import { END, PREFIX_BYTES, type SplitKey } from './keys.ts';
import type { Memtable } from './memtable.ts';
import { byKey, type Entry, type ReadLimit, type Store } from './store.ts';

// LevelDB shares Node's four worker threads, and the write and a compaction must each find one free.
const MAX_READS_AT_ONCE = 2;

export interface Page {
  /** By suffix. */
  entries: Entry[];
  /** The suffix to read on from, or undefined at the end of the range. */
  next: string | undefined;
}

/**
 * A read resolves with a function, which applies every change made up to the moment at which it is called. So its
 * result is up to date, however long the store took.
 */
export type Lookup = (prefix: string, suffix: string) => Buffer | undefined;

interface ReaderHooks {
  /** The oldest changes that may not be in the store yet. */
  unsaved(): Memtable;
  /** Stops the journal, and gives the error with which reads are rejected. */
  fail(error: unknown): Error;
  damaged(key: string): void;
}

export class Reader {
  private reading = 0;
  private readonly waiting = new Denque<() => void>();

  constructor(
    private readonly store: Store,
    private readonly hooks: ReaderHooks,
  ) {}

  /** Reads the suffixes from `from` up to `to`. The function that it gives may be called only once. */
  async page(prefix: string, from: string, to: string, limit: ReadLimit): Promise<() => Page> {
    const since: Memtable[] = [];
    const stored = await this.withReadPermit(() => {
      since.push(this.hooks.unsaved());
      return this.store.read({ from: prefix + from, to: prefix + to }, limit);
    });
    const last = stored.at(-1);
    const next = last && `${last[0].slice(PREFIX_BYTES)}\0`;
    return () => {
      // The pop and the splice drop their references. A function that a long job kept would otherwise keep the page,
      // and every later memtable, in memory.
      const changed = (since.pop() as Memtable).between(prefix, from, next ?? to);
      const entries: Entry[] = [];
      for (const [key, bytes] of stored.splice(0)) {
        const suffix = key.slice(PREFIX_BYTES);
        const value = changed.size > 0 && changed.has(suffix) ? undefined : this.verified(key, bytes);
        if (value) entries.push([suffix, value]);
      }
      const storedCount = entries.length;
      for (const [suffix, value] of changed) if (value) entries.push([suffix, value]);
      if (entries.length > storedCount) entries.sort(byKey);
      const count = countWithin(entries, limit);
      return { next: entries[count]?.[0] ?? next, entries: entries.slice(0, count) };
    };
  }

  /** A whole prefix, or the suffixes in a range of it. */
  async *pages(prefix: string, limit: ReadLimit, from = '', to = END): AsyncGenerator<() => Page> {
    for (let next: string | undefined = from; next !== undefined; ) {
      const take: () => Page = await this.page(prefix, next, to, limit);
      let taken: Page | undefined;
      yield () => {
        taken = take();
        return taken;
      };
      next = (taken ?? take()).next;
    }
  }

  /** Reads some keys. The function that it gives must be asked only for those. */
  async lookUp(keys: readonly SplitKey[]): Promise<Lookup> {
    const memtable = this.hooks.unsaved();
    const missing = keys
      .filter(([prefix, suffix]) => !memtable.latest(prefix, suffix))
      .map(([prefix, suffix]) => prefix + suffix);
    const values = missing.length > 0 ? await this.withReadPermit(() => this.store.get(missing)) : [];
    const stored = new Map<string, Buffer | undefined>();
    missing.forEach((key, index) => {
      const bytes = values[index];
      if (bytes) stored.set(key, this.verified(key, bytes));
    });
    return (prefix, suffix) => {
      const change = memtable.latest(prefix, suffix);
      return change ? change.value : stored.size > 0 ? stored.get(prefix + suffix) : undefined;
    };
  }

  private verified(key: string, bytes: Buffer): Buffer | undefined {
    const value = withoutChecksum(key, bytes);
    if (!value) this.hooks.damaged(key);
    return value;
  }

  private async withReadPermit<Result>(read: () => Promise<Result>): Promise<Result> {
    if (this.reading < MAX_READS_AT_ONCE) this.reading++;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    try {
      return await read();
    } catch (error) {
      throw this.hooks.fail(error);
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.reading--;
    }
  }
}

/** As in the store, the entry that passes the limit on bytes is the last. */
function countWithin(entries: Entry[], limit: ReadLimit): number {
  let count = 0;
  for (let bytes = 0; count < entries.length && count < limit.count && bytes <= limit.bytes; count++) {
    bytes += (entries[count] as Entry)[1].length;
  }
  return count;
}
