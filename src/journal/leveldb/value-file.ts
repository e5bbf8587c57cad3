import { crc32 } from 'node:zlib';
import { CHECKSUM_BYTES } from '../checksum.ts';
import { NUMBER_BYTES } from '../keys.ts';
import type { Entry } from '../store.ts';
import { type Folder, fileName, readSpans, withFile } from './folder.ts';

// A value file is values end to end, each with its own checksum. It is written once, and later deleted whole.
export const VALUE_FILE = /^\d+\.values$/;
// Reading past this much that is not wanted costs less than another read.
const MOST_SKIPPED_BYTES = 16 << 10;

export const valueFileName = (file: number): string => fileName(file, 'values');

/** Values that one read of a file gives, and the entries that are to get them. */
interface MergedRead extends Pointer {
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
 * The entries with their values in place of pointers, up to the one that passes `mostBytes`. A value that is missing
 * from its file is read as too few bytes, and so fails its checksum.
 */
export async function withValues(folder: Folder, stored: Entry[], mostBytes = Infinity): Promise<Entry[]> {
  const entries: Entry[] = [];
  const reads: MergedRead[] = [];
  for (let bytes = 0; entries.length < stored.length && bytes <= mostBytes; ) {
    const entry: Entry = [...(stored[entries.length] as Entry)];
    const pointer = readPointer(entry[1]);
    entries.push(entry);
    bytes += pointer?.bytes ?? entry[1].length;
    if (pointer) mergeIntoReads(reads, pointer).wanted.push([entry, pointer]);
  }
  for (const merged of reads) {
    const [read] = (await readSpans(folder, valueFileName(merged.file), [merged])) as [Buffer];
    for (const [entry, { at, bytes }] of merged.wanted) {
      const value = read.subarray(at - merged.at, at - merged.at + bytes);
      // It is copied, since a slice would keep the whole read in memory for as long as one message is.
      entry[1] = bytes === merged.bytes ? value : Buffer.from(value);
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

function mergeIntoReads(reads: MergedRead[], pointer: Pointer): MergedRead {
  const last = reads.at(-1);
  const skipped = last?.file === pointer.file ? pointer.at - last.at - last.bytes : -1;
  if (last && skipped >= 0 && skipped <= MOST_SKIPPED_BYTES) last.bytes += skipped + pointer.bytes;
  else reads.push({ ...pointer, wanted: [] });
  return reads.at(-1) as MergedRead;
}

/** Where a value lies in a value file. LevelDB has this under its key. */
export interface Pointer {
  file: number;
  at: number;
  bytes: number;
}

// A stored pointer is its three numbers and their checksum, which tells it from a value of the same size. The checksum
// of the value that it points to covers the key.
const FIELD_BYTES = 3 * NUMBER_BYTES;

export function writePointer({ file, at, bytes }: Pointer): Buffer {
  const stored = Buffer.allocUnsafe(FIELD_BYTES + CHECKSUM_BYTES);
  stored.writeUIntLE(file, 0, NUMBER_BYTES);
  stored.writeUIntLE(at, NUMBER_BYTES, NUMBER_BYTES);
  stored.writeUIntLE(bytes, 2 * NUMBER_BYTES, NUMBER_BYTES);
  stored.writeUInt32LE(crc32(stored.subarray(0, FIELD_BYTES)), FIELD_BYTES);
  return stored;
}

/** Undefined for a value that LevelDB holds itself. */
export function readPointer(stored: Buffer): Pointer | undefined {
  if (stored.length !== FIELD_BYTES + CHECKSUM_BYTES) return undefined;
  if (stored.readUInt32LE(FIELD_BYTES) !== crc32(stored.subarray(0, FIELD_BYTES))) return undefined;
  return {
    file: stored.readUIntLE(0, NUMBER_BYTES),
    at: stored.readUIntLE(NUMBER_BYTES, NUMBER_BYTES),
    bytes: stored.readUIntLE(2 * NUMBER_BYTES, NUMBER_BYTES),
  };
}
