import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { CHECKSUM_BYTES, sealedInPlace, unsealed } from '../checksum.ts';
import type { Damage } from '../damage.ts';
import { NUMBER_BYTES } from '../keys.ts';

// A log that has lost its end looks like one that was never longer, so for each a file says how far it got.
export const MarksFile = { level: 'CONFIRMED', journal: 'JOURNALED' } as const;
const CHECKSUM_KEY = 'CONFIRMED';
const MARK_BYTES = 2 * NUMBER_BYTES + CHECKSUM_BYTES;

/** The file is a ring of this many marks, which fill one page. */
const MARKS_KEPT = 256;

/** A write that was on disk at `time`, and its place in its log. */
export interface Mark {
  sequence: number;
  time: number;
}

/** Marks each write once it is on disk. The file is never flushed: after a power cut it may lag, but cannot lead. */
export class Marks {
  private file: number | undefined;
  private readonly mark = Buffer.alloc(MARK_BYTES);
  private count = 0;

  constructor(folder: string, name: string) {
    this.file = openSync(join(folder, name), 'w');
  }

  // Copying a few bytes to a cached page takes less of the event loop than handing them to a thread would.
  add(sequence: number): void {
    if (this.file === undefined) return;
    this.mark.writeUIntLE(sequence, 0, NUMBER_BYTES);
    this.mark.writeUIntLE(Date.now(), NUMBER_BYTES, NUMBER_BYTES);
    sealedInPlace(CHECKSUM_KEY, this.mark, 2 * NUMBER_BYTES);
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
    const mark = unsealed(CHECKSUM_KEY, file.subarray(at, at + MARK_BYTES));
    if (!mark) continue;
    marks.push({ sequence: mark.readUIntLE(0, NUMBER_BYTES), time: mark.readUIntLE(NUMBER_BYTES, NUMBER_BYTES) });
  }
  return marks.sort((a, b) => a.sequence - b.sequence);
}

export function describe(lost: Mark[]): string {
  const [first, last] = [lost[0], lost.at(-1)].map((mark) => new Date(mark?.time ?? 0).toISOString());
  if (lost.length === 1) return `1 confirmed write, made at ${first}`;
  if (lost.length < MARKS_KEPT) return `${lost.length} confirmed writes, made from ${first} to ${last}`;
  return `${lost.length} or more confirmed writes, made from ${first} or earlier to ${last}`;
}

export function lostEnd(log: string, lost: Mark[]): Damage {
  const effect = 'what was sent then may be lost, and what was acknowledged then may come again';
  return { what: `${log} has lost its end, with ${describe(lost)}: ${effect}`, isFatal: false };
}
