import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { CHECKSUM_BYTES, sealedInPlace, unsealed } from '../checksum.ts';
import { NUMBER_BYTES } from '../keys.ts';

// LevelDB cannot tell a log that has lost its end from one that was never longer, so this file says how far it got.
export const MARKS_FILE = 'CONFIRMED';
const MARK_BYTES = 2 * NUMBER_BYTES + CHECKSUM_BYTES;

/** The file is a ring of this many marks, which fill one page. */
export const MARKS_KEPT = 256;

/** A write that was on disk at `time`, and the last of LevelDB's sequences that it took. */
export interface Mark {
  sequence: number;
  time: number;
}

/** Marks each write once it is on disk. The file is never flushed: after a power cut it may lag, but cannot lead. */
export class Marks {
  private file: number | undefined;
  private readonly mark = Buffer.alloc(MARK_BYTES);
  private count = 0;

  constructor(
    folder: string,
    private sequence: number,
  ) {
    this.file = openSync(join(folder, MARKS_FILE), 'w');
  }

  // Copying a few bytes to a cached page takes less of the event loop than handing them to a thread would.
  add(items: number): void {
    if (this.file === undefined) return;
    this.sequence += items;
    this.mark.writeUIntLE(this.sequence, 0, NUMBER_BYTES);
    this.mark.writeUIntLE(Date.now(), NUMBER_BYTES, NUMBER_BYTES);
    sealedInPlace(MARKS_FILE, this.mark, 2 * NUMBER_BYTES);
    writeSync(this.file, this.mark, 0, MARK_BYTES, (this.count++ % MARKS_KEPT) * MARK_BYTES);
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
    this.file = undefined;
  }
}

/** Oldest first. */
export function readMarks(file: Buffer): Mark[] {
  const marks: Mark[] = [];
  for (let at = 0; at + MARK_BYTES <= file.length; at += MARK_BYTES) {
    const mark = unsealed(MARKS_FILE, file.subarray(at, at + MARK_BYTES));
    if (!mark) continue;
    marks.push({ sequence: mark.readUIntLE(0, NUMBER_BYTES), time: mark.readUIntLE(NUMBER_BYTES, NUMBER_BYTES) });
  }
  return marks.sort((a, b) => a.sequence - b.sequence);
}
