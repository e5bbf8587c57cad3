import Denque from 'denque';
import { unsealed } from './checksum.ts';
import { END, PREFIX_BYTES } from './keys.ts';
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
 * The answers to reads are functions, which take in every change made up to the moment of the call.
 * So what is acted on straight after the call is never stale, however long the store took.
 */
export type Lookup = (prefix: string, suffix: string) => Buffer | undefined;

interface Owner {
  /** The oldest changes that may not be in the store yet. */
  unsaved(): Memtable;
  /** Ends the journal, and gives the error that readers get. */
  fail(error: unknown): Error;
  damaged(key: string): void;
}

export class Reader {
  private reading = 0;
  private readonly waiting = new Denque<() => void>();

  constructor(
    private readonly store: Store,
    private readonly owner: Owner,
  ) {}

  /** The answer can be taken once. */
  async page(prefix: string, from: string, to: string, limit: ReadLimit): Promise<() => Page> {
    const since = [this.owner.unsaved()];
    const stored = await this.inTurn(() => this.store.read({ from: prefix + from, to: prefix + to }, limit));
    const last = stored.at(-1);
    const next = last && `${last[0].slice(PREFIX_BYTES)}\0`;
    return () => {
      // It lets go, since an answer that is left lying in a long job would keep every later change in memory.
      const changed = (since.pop() as Memtable).between(prefix, from, next ?? to);
      const entries: Entry[] = [];
      for (const [key, bytes] of stored) {
        const suffix = key.slice(PREFIX_BYTES);
        const value = changed.size > 0 && changed.has(suffix) ? undefined : this.checked(key, bytes);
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

  /** The answer knows only of `keys`. */
  async lookUp(keys: readonly (readonly [prefix: string, suffix: string])[]): Promise<Lookup> {
    const recent = this.owner.unsaved();
    const missing = keys
      .filter(([prefix, suffix]) => !recent.latest(prefix, suffix))
      .map(([prefix, suffix]) => prefix + suffix);
    const values = missing.length > 0 ? await this.inTurn(() => this.store.get(missing)) : [];
    const stored = new Map<string, Buffer | undefined>();
    missing.forEach((key, index) => {
      const bytes = values[index];
      if (bytes) stored.set(key, this.checked(key, bytes));
    });
    return (prefix, suffix) => {
      const change = recent.latest(prefix, suffix);
      return change ? change.value : stored.size > 0 ? stored.get(prefix + suffix) : undefined;
    };
  }

  private checked(key: string, bytes: Buffer): Buffer | undefined {
    const value = unsealed(key, bytes);
    if (!value) this.owner.damaged(key);
    return value;
  }

  private async inTurn<Result>(read: () => Promise<Result>): Promise<Result> {
    if (this.reading < MAX_READS_AT_ONCE) this.reading++;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    try {
      return await read();
    } catch (error) {
      throw this.owner.fail(error);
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
