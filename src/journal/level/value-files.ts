import { rm, stat } from 'node:fs/promises';
import { SHELF_BYTES } from '../keys.ts';
import { byKey, type Entry, type Write } from '../store.ts';
import { namesIn } from './folder.ts';
import { pathOf, VALUE_FILE, writeValueFile } from './value-file.ts';

// The least that is worth a pointer, a read of its own, and a file.
const LEAST_BYTES = { value: 256, shelf: 32 << 10, file: 1 << 20 };

/** The files that hold the bulk of a backlog, which LevelDB would copy again at each of its levels. */
export class ValueFiles {
  /** Of those whose pointers have been written. */
  readonly sizes = new Map<number, number>();
  bytes = 0;
  private lastFile = 0;
  private readonly readers = new Set<Promise<void>>();

  private constructor(
    readonly folder: string,
    private readonly closing: AbortSignal,
  ) {}

  static async open(folder: string, closing: AbortSignal): Promise<ValueFiles> {
    const files = new ValueFiles(folder, closing);
    const numbers = (await namesIn(folder))
      .filter((name) => VALUE_FILE.test(name))
      .map((name) => Number.parseInt(name, 10));
    await Promise.all(numbers.map(async (file) => files.add(file, (await stat(pathOf(folder, file))).size)));
    return files;
  }

  /** Moves the bulk of `writes` to a new file, and has `write` store what is left. One runs at a time. */
  async write(writes: readonly Write[], write: (rest: readonly Write[]) => Promise<void>): Promise<void> {
    const { bulk, rest, bytes } = split(writes);
    if (bytes < LEAST_BYTES.file) return write(writes);
    const file = ++this.lastFile;
    await write(rest.concat(await writeValueFile(this.folder, file, bulk)));
    this.add(file, bytes);
  }

  /** No file goes, whatever points to it, until the function that this gives has been called. */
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
    for (const file of files) {
      // Once the store is closed, the number may be another file's.
      this.closing.throwIfAborted();
      await rm(pathOf(this.folder, file), { force: true });
      this.bytes -= this.sizes.get(file) ?? 0;
      this.sizes.delete(file);
    }
  }

  private add(file: number, bytes: number): void {
    this.sizes.set(file, bytes);
    this.bytes += bytes;
    this.lastFile = Math.max(this.lastFile, file);
  }
}

/** The bulk is in key order, as it will be read. Many short queues are left to LevelDB, which sorts each together. */
function split(writes: readonly Write[]): { bulk: Entry[]; rest: Write[]; bytes: number } {
  const shelves = new Map<string, { entries: Entry[]; bytes: number }>();
  const rest: Write[] = [];
  for (const write of writes) {
    const [key, value] = write;
    if (!value || value.length < LEAST_BYTES.value) {
      rest.push(write);
      continue;
    }
    const name = key.slice(0, SHELF_BYTES);
    const shelf = shelves.get(name) ?? { entries: [], bytes: 0 };
    if (shelf.entries.push(write as Entry) === 1) shelves.set(name, shelf);
    shelf.bytes += value.length;
  }
  const bulk: Entry[] = [];
  let bytes = 0;
  for (const shelf of shelves.values()) {
    const isBulk = shelf.bytes >= LEAST_BYTES.shelf;
    for (const entry of shelf.entries) (isBulk ? bulk : rest).push(entry);
    if (isBulk) bytes += shelf.bytes;
  }
  return { bulk: bulk.sort(byKey), rest, bytes };
}
