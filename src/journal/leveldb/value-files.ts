import { KeyPrefix, PREFIX_BYTES } from '../keys.ts';
import { byKey, type Entry, type KeyRange, type Write } from '../store.ts';
import type { Folder } from './folder.ts';
import type { Sizes } from './sizes.ts';
import { VALUE_FILE, valueFileName, writeValueFile } from './value-file.ts';

// A start reads every page of packed queues and histories. In value files, each would take a read of its own.
const READ_AT_START = [KeyPrefix.packedQueues, KeyPrefix.histories];

/** The files that hold the bulk of a backlog, which LevelDB would copy again at each of its levels. */
export class ValueFiles {
  /** The size of each file whose pointers have been written, by its number. */
  readonly sizes = new Map<number, number>();
  /** Where the keys that point to each file lie. For a file of an earlier start that is known once it has been swept. */
  readonly keyRanges = new Map<number, KeyRange[]>();
  bytes = 0;
  private lastFile = 0;
  private readonly readers = new Set<Promise<void>>();

  private constructor(
    readonly folder: Folder,
    private readonly limits: Sizes,
    private readonly closing: AbortSignal,
  ) {}

  static async open(folder: Folder, limits: Sizes, closing: AbortSignal): Promise<ValueFiles> {
    const files = new ValueFiles(folder, limits, closing);
    const numbers = (await folder.names())
      .filter((name) => VALUE_FILE.test(name))
      .map((name) => Number.parseInt(name, 10));
    await Promise.all(numbers.map(async (file) => files.add(file, await folder.sizeOf(valueFileName(file)))));
    return files;
  }

  /** Moves the bulk of `writes` to a new file, and has `write` store what is left. One runs at a time. */
  async write(writes: readonly Write[], write: (rest: readonly Write[]) => Promise<void>): Promise<void> {
    const { bulk, rest, bytes } = split(writes, this.limits);
    if (bytes < this.limits.leastValueFileBytes) return write(writes);
    const file = ++this.lastFile;
    await write(rest.concat(await writeValueFile(this.folder, file, bulk)));
    const ranges: KeyRange[] = [];
    for (const [key] of bulk) extendRanges(ranges, key);
    this.keyRanges.set(file, ranges);
    this.add(file, bytes);
  }

  /** Keeps every file from being deleted until the function that this gives has been called. */
  hold(): () => void {
    let release = (): void => {};
    const reader = new Promise<void>((resolve) => {
      release = resolve;
    });
    this.readers.add(reader);
    return () => {
      this.readers.delete(reader);
      release();
    };
  }

  /** For files that nothing points to any more. */
  async remove(files: Iterable<number>): Promise<void> {
    await Promise.all(this.readers);
    // The write that took the last pointer away can be read before its own flush of the folder has ended.
    await this.folder.flush();
    for (const file of files) {
      // Once the store is closed, the number may be another file's.
      this.closing.throwIfAborted();
      await this.folder.remove(valueFileName(file));
      this.bytes -= this.sizes.get(file) ?? 0;
      this.sizes.delete(file);
      this.keyRanges.delete(file);
    }
  }

  private add(file: number, bytes: number): void {
    this.sizes.set(file, bytes);
    this.bytes += bytes;
    this.lastFile = Math.max(this.lastFile, file);
  }
}

/**
 * Chooses the values that go to a value file, and sorts them by key, as they will be read. A queue with few new values
 * is left to LevelDB, which keeps each queue's keys together.
 */
function split(writes: readonly Write[], limits: Sizes): { bulk: Entry[]; rest: Write[]; bytes: number } {
  const prefixes = new Map<string, { entries: Entry[]; bytes: number }>();
  const rest: Write[] = [];
  let allBytes = 0;
  for (const write of writes) {
    const [key, value] = write;
    if (!value || value.length < limits.leastValueBytes || READ_AT_START.some((prefix) => key.startsWith(prefix))) {
      rest.push(write);
      continue;
    }
    const name = key.slice(0, PREFIX_BYTES);
    const prefix = prefixes.get(name) ?? { entries: [], bytes: 0 };
    if (prefix.entries.push(write as Entry) === 1) prefixes.set(name, prefix);
    prefix.bytes += value.length;
    allBytes += value.length;
  }
  const bulk: Entry[] = [];
  let bytes = 0;
  for (const prefix of prefixes.values()) {
    const isBulk = prefix.bytes >= limits.leastPrefixBytes || allBytes >= limits.largeWriteBytes;
    for (const entry of prefix.entries) (isBulk ? bulk : rest).push(entry);
    if (isBulk) bytes += prefix.bytes;
  }
  return { bulk: bulk.sort(byKey), rest, bytes };
}

/** Extends `ranges` over a key that sorts after all before it. There is a range for each prefix. */
export function extendRanges(ranges: KeyRange[], key: string): void {
  const last = ranges.at(-1);
  if (last && key.startsWith(last.from.slice(0, PREFIX_BYTES))) last.to = `${key}\0`;
  else ranges.push({ from: key, to: `${key}\0` });
}
