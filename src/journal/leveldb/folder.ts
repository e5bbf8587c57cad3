import type { Span } from '../store.ts';

/** An open file. A write reaches the system at once, and the disk no later than the next `flush`. */
export interface File {
  /** Gives fewer bytes only at the end of the file. */
  read(at: number, bytes: number): Promise<Buffer>;
  /** If it rejects, any part may have been written. */
  write(parts: readonly Buffer[], at: number): Promise<void>;
  /** As `write`, on this thread. For a few cached pages that takes less of the event loop than another thread does. */
  writeSync(parts: readonly Buffer[], at: number): void;
  truncate(bytes: number): Promise<void>;
  /** Makes the content survive a power cut. The name needs a flush of the folder. */
  flush(): Promise<void>;
  close(): Promise<void>;
}

/** All that the store's own files need of a file system, so that the simulation can put a fake one in its place. */
export interface Folder {
  names(): Promise<string[]>;
  sizeOf(name: string): Promise<number>;
  /** Gives undefined if there is no such file. */
  openToRead(name: string): Promise<File | undefined>;
  /** Makes the file if there is none, and keeps its content if there is. */
  openToWrite(name: string): Promise<File>;
  /** Does nothing if the file is missing. */
  remove(name: string): Promise<void>;
  /** Makes the names survive a power cut. */
  flush(): Promise<void>;
  space(): Promise<{ freeBytes: number; totalBytes: number }>;
}

/** Closes the file however `work` ends. */
export async function withFile<Result>(opening: Promise<File>, work: (file: File) => Promise<Result>): Promise<Result> {
  const file = await opening;
  try {
    return await work(file);
  } finally {
    await file.close();
  }
}

/** If the file is missing or cut off, the buffers are shorter than their spans. */
export async function readSpans(folder: Folder, name: string, spans: readonly Span[]): Promise<Buffer[]> {
  const file = await folder.openToRead(name);
  if (!file) return spans.map(() => Buffer.alloc(0));
  return Promise.all(spans.map(({ at, bytes }) => file.read(at, bytes))).finally(() => file.close());
}

export function lengthOf(parts: readonly Buffer[]): number {
  let bytes = 0;
  for (const part of parts) bytes += part.length;
  return bytes;
}

/** A file name as LevelDB would write it, such as 000012.ldb. */
export const fileName = (number: number, ending: string): string => `${String(number).padStart(6, '0')}.${ending}`;
