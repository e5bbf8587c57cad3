import type { Alarm, Clock } from '../../runtime/clock.ts';
import { CHECKSUM_BYTES, checksumOfKey, updateChecksum, withoutChecksum } from '../checksum.ts';
import type { Damage } from '../damage.ts';
import { encodeNumber, KeyPrefix, NUMBER_BYTES } from '../keys.ts';
import { recordInMemory } from '../log-record.ts';
import type { LoggedRecord, Span, WriteLog } from '../store.ts';
import { type File, type Folder, lengthOf, readSpans, withFile } from './folder.ts';
import { HighWaterMarks, HighWaterMarksFile, MARKS_FILE_BYTES, readMarks, truncatedLog } from './high-water-marks.ts';
import type { Reserve } from './reserve.ts';
import { SIZES, type Sizes } from './sizes.ts';

// A file is kept for reuse for this long, and only if its last use filled a fair share of it.
const KEPT = { ms: 5000, leastUsedShare: 1 / 4, leastBytes: 1 << 20 };

export interface JournalFilesParts {
  folder: Folder;
  reserve: Reserve;
  clock: Clock;
  sizes: Sizes;
  randomBytes(count: number): Buffer;
  /** Records damage, just before the evidence of it is deleted. */
  note(damage: Damage): Promise<void>;
  /** Called when the files have grown. The record that grew them is not confirmed until this resolves. */
  onGrowth(): Promise<void>;
}

/**
 * The log, in files beside LevelDB's, so that a receipt waits for one flush and never for a compaction. Under load two
 * files alternate, changing at each checkpoint. An idle or stopped broker has none.
 */
export class JournalFiles implements WriteLog {
  private readonly open = new Set<JournalFile>();
  private current: Promise<JournalFile> | undefined;
  private beforeCut: Promise<JournalFile> | undefined;
  private spare: JournalFile | undefined;
  private spareTimer: Alarm | undefined;
  private marks: HighWaterMarks | undefined;
  private truncatedLog: Damage | undefined;
  private isClosed = false;
  private readonly folder: Folder;

  constructor(private readonly parts: JournalFilesParts) {
    this.folder = parts.folder;
  }

  get recoveryStepBytes(): number {
    return this.parts.sizes.recoveryStepBytes;
  }

  get bytes(): number {
    let bytes = 0;
    for (const file of this.open) bytes += file.bytes;
    return bytes;
  }

  async read(after: number): Promise<LoggedRecord[]> {
    const { folder } = this;
    // A process that was killed may have left a record that is whole but not flushed, and a start may save part of it.
    for (const name of await this.names()) await withFile(folder.openToWrite(name), (file) => file.flush());
    const { records, damage } = await readJournalFiles(folder, after, this.parts.sizes.readBytes);
    this.truncatedLog = damage;
    return records;
  }

  async append(number: number, record: readonly Buffer[]): Promise<void> {
    this.current ??= this.nextFile();
    const file = await this.current;
    const bytesBefore = file.bytes;
    await file.append(number, record);
    this.marks?.add(number);
    if (file.bytes > bytesBefore) await this.parts.onGrowth();
  }

  cut(): void {
    this.beforeCut = this.current;
    this.current = undefined;
  }

  async dropBeforeCut(): Promise<void> {
    // The first checkpoint saves what recovery replayed, so every file that was there at the start can go.
    if (!this.marks) return this.dropRecovered();
    const file = await this.beforeCut;
    this.beforeCut = undefined;
    if (!file) return;
    const isUseful = file.usedBytes >= KEPT.leastUsedShare * (file.bytes - KEPT.leastBytes);
    const hasRoom = (await this.folder.space()).freeBytes >= this.parts.reserve.mostBytes;
    if (this.spare || !isUseful || !hasRoom || this.isClosed) return this.remove(file);
    file.usedBytes = 0;
    this.spare = file;
    // If it cannot be removed now, the next start does so.
    this.spareTimer = this.parts.clock.after(KEPT.ms, () => this.remove(this.takeSpare()).catch(() => {}));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.marks?.close();
    await Promise.allSettled([this.beforeCut, this.current]);
    await Promise.all([...this.open].map((file) => file.close()));
    await this.remove(this.takeSpare());
  }

  private async names(): Promise<string[]> {
    return (await this.folder.names()).filter(isJournalFile);
  }

  private async dropRecovered(): Promise<void> {
    if (this.truncatedLog) await this.parts.note(this.truncatedLog);
    for (const name of await this.names()) await this.folder.remove(name);
    this.marks = await HighWaterMarks.open(this.folder, HighWaterMarksFile.journal);
    if (this.isClosed) await this.marks.close();
  }

  private async nextFile(): Promise<JournalFile> {
    const file =
      this.takeSpare() ??
      (await JournalFile.create(this.folder, this.parts.randomBytes(TAG_BYTES), this.parts.reserve));
    this.open.add(file);
    return file;
  }

  private takeSpare(): JournalFile | undefined {
    const { spare } = this;
    this.spare = undefined;
    this.spareTimer?.cancel();
    return spare;
  }

  private async remove(file: JournalFile | undefined): Promise<void> {
    if (!file) return;
    this.open.delete(file);
    await file.close();
    await this.folder.remove(file.name);
  }
}

/** The whole records numbered above `after`, in order, and whether any that were confirmed should follow them. */
export async function readJournalFiles(
  folder: Folder,
  after: number,
  readBytes = SIZES.readBytes,
): Promise<{ records: LoggedRecord[]; damage: Damage | undefined }> {
  const found = new Map<number, LoggedRecord>();
  for (const name of (await folder.names()).filter(isJournalFile)) {
    for (const record of await recordsIn(folder, name, after, readBytes)) found.set(record.number, record);
  }
  const records = [...found.values()].sort((a, b) => a.number - b.number);
  const last = records.at(-1)?.number ?? after;
  const [marks] = await readSpans(folder, HighWaterMarksFile.journal, [{ at: 0, bytes: MARKS_FILE_BYTES }]);
  const lost = readMarks(marks as Buffer).filter(({ sequence }) => sequence > last);
  return { records, damage: lost.length > 0 ? truncatedLog('the journal', lost) : undefined };
}

// Each record has a head: the file's tag (8), its number (6) and its length (4). The tag is random, and is also the
// file's name, so the bytes of an old message in a reused file cannot be mistaken for a head.
const TAG_BYTES = 8;
const LENGTH_AT = TAG_BYTES + NUMBER_BYTES;
const HEAD_BYTES = LENGTH_AT + 4;
const MOST_SYNC_BYTES = 128 << 10;

export const isJournalFile = (name: string): boolean => /^[\da-f]{16}\.journal$/.test(name);

/** Records of the log, one after another. Writing over older ones flushes faster than growing a file does. */
export class JournalFile {
  usedBytes = 0;
  bytes = 0;

  private constructor(
    readonly name: string,
    private readonly file: File,
    private readonly head: Buffer,
    private readonly reserve: Reserve,
  ) {}

  static async create(folder: Folder, tag: Buffer, reserve: Reserve): Promise<JournalFile> {
    const name = `${tag.toString('hex')}.journal`;
    const file = await reserve.withRoomIfFull(0, () => folder.openToWrite(name));
    await folder.flush().catch(async (error: unknown) => {
      await file.close();
      throw error;
    });
    return new JournalFile(name, file, Buffer.concat([tag], HEAD_BYTES), reserve);
  }

  async append(number: number, record: readonly Buffer[]): Promise<void> {
    const { file, head, usedBytes: at } = this;
    const bytes = HEAD_BYTES + lengthOf(record);
    head.writeUIntBE(number, TAG_BYTES, NUMBER_BYTES);
    head.writeUInt32BE(bytes - HEAD_BYTES, LENGTH_AT);
    const parts = [head, ...record];
    await this.reserve.withRoomIfFull(bytes, () =>
      bytes <= MOST_SYNC_BYTES ? file.writeSync(parts, at) : file.write(parts, at),
    );
    this.usedBytes += bytes;
    this.bytes = Math.max(this.bytes, this.usedBytes);
    await file.flush();
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

/**
 * The whole records numbered above `after`. They are found by their tags, so damage hides none that follow it.
 * The file is read `readBytes` at a time, and a record that lies across two reads stays on disk until it is wanted.
 */
export async function recordsIn(
  folder: Folder,
  name: string,
  after: number,
  readBytes: number,
): Promise<LoggedRecord[]> {
  const tag = Buffer.from(name, 'hex');
  const size = await folder.sizeOf(name);
  const records: LoggedRecord[] = [];
  for (let start = 0; start < size; ) {
    const piece = await readSpan(folder, name, { at: start, bytes: Math.min(readBytes + HEAD_BYTES, size - start) });
    let next = start + readBytes;
    for (let at = piece.indexOf(tag); at >= 0 && at < readBytes; at = piece.indexOf(tag, at + 1)) {
      if (at + HEAD_BYTES > piece.length) break;
      const number = piece.readUIntBE(at + TAG_BYTES, NUMBER_BYTES);
      const [from, bytes] = [at + HEAD_BYTES, piece.readUInt32BE(at + LENGTH_AT)];
      if (number <= after || bytes < CHECKSUM_BYTES || start + from + bytes > size) continue;
      const key = KeyPrefix.log + encodeNumber(number);
      if (from + bytes <= piece.length) {
        const record = withoutChecksum(key, piece.subarray(from, from + bytes));
        if (record) records.push(recordInMemory(number, record));
        continue;
      }
      const span = { at: start + from, bytes: bytes - CHECKSUM_BYTES };
      if (!(await hasItsChecksum(folder, name, key, span, readBytes))) continue;
      records.push(recordInFile(folder, name, number, span));
      next = span.at + bytes;
    }
    start = next;
  }
  return records;
}

async function readSpan(folder: Folder, name: string, span: Span): Promise<Buffer> {
  return (await readSpans(folder, name, [span]))[0] as Buffer;
}

async function hasItsChecksum(folder: Folder, name: string, key: string, span: Span, step: number): Promise<boolean> {
  const end = span.at + span.bytes;
  let checksum = checksumOfKey(key);
  for (let at = span.at; at < end; at += step) {
    checksum = updateChecksum(checksum, await readSpan(folder, name, { at, bytes: Math.min(step, end - at) }));
  }
  const stored = await readSpan(folder, name, { at: end, bytes: CHECKSUM_BYTES });
  return stored.length === CHECKSUM_BYTES && stored.readUInt32LE() === checksum;
}

function recordInFile(folder: Folder, name: string, number: number, place: Span): LoggedRecord {
  const inFile = ({ at, bytes }: Span): Span => ({ at: place.at + at, bytes });
  return { number, bytes: place.bytes, read: (spans) => readSpans(folder, name, spans.map(inFile)) };
}
