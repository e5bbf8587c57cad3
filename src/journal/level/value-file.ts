import type { Entry } from '../store.ts';
import { type Folder, readSpans, withFile } from './files.ts';
import { fileName } from './manifest.ts';
import { type Pointer, readPointer, writePointer } from './pointer.ts';

// A value file is values end to end, each with its own checksum. It is written once, and later deleted whole.
export const VALUE_FILE = /^\d+\.values$/;
// Reading past this much that is not wanted costs less than another read.
const MOST_SKIPPED_BYTES = 16 << 10;

export const valueFileName = (file: number): string => fileName(file, 'values');

/** Values that one read of a file gives, and the entries that are to get them. */
interface Stretch extends Pointer {
  wanted: [Entry, Pointer][];
}

/** Gives the entries with pointers in place of their values, once those would survive a power cut. */
export async function writeValueFile(folder: Folder, file: number, entries: Entry[]): Promise<Entry[]> {
  const name = valueFileName(file);
  try {
    await withFile(folder.openToWrite(name), async (opened) => {
      await opened.write(
        entries.map(([, value]) => value),
        0,
      );
      await opened.flush();
    });
    await folder.flush();
  } catch (error) {
    // Each try on a full disk would otherwise keep what it could get.
    await folder.remove(name);
    throw error;
  }
  let at = 0;
  return entries.map(([key, { length: bytes }]): Entry => {
    at += bytes;
    return [key, writePointer({ file, at: at - bytes, bytes })];
  });
}

/**
 * The entries with their values in place of pointers, as far as the one that passes `mostBytes`.
 * A value that is missing from its file comes short, and so fails its checksum.
 */
export async function withValues(folder: Folder, stored: Entry[], mostBytes = Infinity): Promise<Entry[]> {
  const entries: Entry[] = [];
  const stretches: Stretch[] = [];
  for (let bytes = 0; entries.length < stored.length && bytes <= mostBytes; ) {
    const entry: Entry = [...(stored[entries.length] as Entry)];
    const pointer = readPointer(entry[1]);
    entries.push(entry);
    bytes += pointer?.bytes ?? entry[1].length;
    if (pointer) extend(stretches, pointer).wanted.push([entry, pointer]);
  }
  for (const stretch of stretches) {
    const [read] = (await readSpans(folder, valueFileName(stretch.file), [stretch])) as [Buffer];
    for (const [entry, { at, bytes }] of stretch.wanted) {
      const value = read.subarray(at - stretch.at, at - stretch.at + bytes);
      // A copy, or one message that is kept would keep all its neighbours.
      entry[1] = bytes === stretch.bytes ? value : Buffer.from(value);
    }
  }
  return entries;
}

/** All of the entries, a page of about `pageBytes` at a time. */
export async function* pagesWithValues(folder: Folder, stored: Entry[], pageBytes: number): AsyncGenerator<Entry[]> {
  for (let done = 0; done < stored.length; ) {
    const page = await withValues(folder, stored.slice(done), pageBytes);
    done += page.length;
    yield page;
  }
}

function extend(stretches: Stretch[], pointer: Pointer): Stretch {
  const last = stretches.at(-1);
  const skipped = last?.file === pointer.file ? pointer.at - last.at - last.bytes : -1;
  if (last && skipped >= 0 && skipped <= MOST_SKIPPED_BYTES) last.bytes += skipped + pointer.bytes;
  else stretches.push({ ...pointer, wanted: [] });
  return stretches.at(-1) as Stretch;
}
