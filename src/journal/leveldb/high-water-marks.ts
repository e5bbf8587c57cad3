import { addChecksumInPlace, CHECKSUM_BYTES, withoutChecksum } from '../checksum.ts';
import { type Damage, isDiskFull } from '../damage.ts';
import { NUMBER_BYTES } from '../keys.ts';
import type { File, Folder } from './folder.ts';

// A log that has lost its end looks like one that was never longer, so each log has a file that says how far it got.
export const HighWaterMarksFile = { level: 'CONFIRMED', journal: 'JOURNALED' } as const;
const CHECKSUM_KEY = 'CONFIRMED';
const MARK_BYTES = 2 * NUMBER_BYTES + CHECKSUM_BYTES;

/** The file is a ring of this many marks, which fill one page. */
const MARKS_KEPT = 256;
export const MARKS_FILE_BYTES = MARKS_KEPT * MARK_BYTES;

/** A write that was on disk at `time`, and its place in its log. */
export interface Mark {
  sequence: number;
  time: number;
}

/**
 * Notes the number of each write once it is on disk. The file is never flushed, so after a power cut it may be behind
 * the log, but never ahead of it.
 */
export class HighWaterMarks {
  private readonly mark = Buffer.alloc(MARK_BYTES);
  private count = 0;

  private constructor(private file: File | undefined) {}

  /** Starts the file afresh. */
  static async open(folder: Folder, name: string): Promise<HighWaterMarks> {
    const file = await folder.openToWrite(name);
    await file.truncate(0).catch(async (error: unknown) => {
      await file.close();
      throw error;
    });
    return new HighWaterMarks(file);
  }

  add(sequence: number): void {
    this.mark.writeUIntLE(sequence, 0, NUMBER_BYTES);
    this.mark.writeUIntLE(Date.now(), NUMBER_BYTES, NUMBER_BYTES);
    addChecksumInPlace(CHECKSUM_KEY, this.mark, 2 * NUMBER_BYTES);
    try {
      this.file?.writeSync([this.mark], (this.count++ % MARKS_KEPT) * MARK_BYTES);
    } catch (error) {
      // The file may lag, so a full disk is no reason to fail a write that is already safe.
      if (!isDiskFull(error)) throw error;
    }
  }

  async close(): Promise<void> {
    const { file } = this;
    this.file = undefined;
    await file?.close();
  }
}

/** Oldest first. */
export function readMarks(file: Buffer): Mark[] {
  const marks: Mark[] = [];
  for (let at = 0; at + MARK_BYTES <= file.length; at += MARK_BYTES) {
    const mark = withoutChecksum(CHECKSUM_KEY, file.subarray(at, at + MARK_BYTES));
    if (!mark) continue;
    marks.push({ sequence: mark.readUIntLE(0, NUMBER_BYTES), time: mark.readUIntLE(NUMBER_BYTES, NUMBER_BYTES) });
  }
  return marks.sort((a, b) => a.sequence - b.sequence);
}

export function describeLostWrites(lost: Mark[]): string {
  const [first, last] = [lost[0], lost.at(-1)].map((mark) => new Date(mark?.time ?? 0).toISOString());
  if (lost.length === 1) return `1 confirmed write, made at ${first}`;
  if (lost.length < MARKS_KEPT) return `${lost.length} confirmed writes, made from ${first} to ${last}`;
  return `${lost.length} or more confirmed writes, made from ${first} or earlier to ${last}`;
}

export function truncatedLog(log: string, lost: Mark[]): Damage {
  const effect = 'what was sent then may be lost, and what was acknowledged then may come again';
  return { what: `${log} has lost its end, with ${describeLostWrites(lost)}: ${effect}`, isFatal: false };
}
