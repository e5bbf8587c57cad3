import type { Alarm, Clock } from '../../runtime/clock.ts';
import type { Damage } from '../damage.ts';
import type { LoggedRecord, WriteLog } from '../store.ts';
import { type Folder, readSpans, withFile } from './files.ts';
import { isJournalFile, JournalFile, recordsIn, TAG_BYTES } from './journal-file.ts';
import { lostEnd, MARKS_FILE_BYTES, Marks, MarksFile, readMarks } from './marks.ts';
import type { Reserve } from './reserve.ts';
import { SIZES, type Sizes } from './sizes.ts';

// A file is written over only while it is about the size that the load needs, and the load goes on.
const KEPT = { ms: 5000, leastUsedShare: 1 / 4, leastBytes: 1 << 20 };

export interface JournalFilesParts {
  folder: Folder;
  reserve: Reserve;
  clock: Clock;
  sizes: Sizes;
  randomBytes(count: number): Buffer;
  /** Hears of damage just before its traces go. */
  note(damage: Damage): Promise<void>;
  /** Hears that the files have grown. The record that did it is not confirmed until this resolves. */
  onGrowth(): Promise<void>;
}

/**
 * The log, in files beside LevelDB's, so that a receipt waits for one flush and never for a compaction.
 * Under load two files take turns, changing at each checkpoint. An idle or stopped broker has none.
 */
export class JournalFiles implements WriteLog {
  private readonly open = new Set<JournalFile>();
  private current: Promise<JournalFile> | undefined;
  private beforeCut: Promise<JournalFile> | undefined;
  private spare: JournalFile | undefined;
  private spareTimer: Alarm | undefined;
  private marks: Marks | undefined;
  private lostEnd: Damage | undefined;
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
    this.lostEnd = damage;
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
    // The first checkpoint is of what the last opening left.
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
    if (this.lostEnd) await this.parts.note(this.lostEnd);
    for (const name of await this.names()) await this.folder.remove(name);
    this.marks = await Marks.open(this.folder, MarksFile.journal);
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
  const [marks] = await readSpans(folder, MarksFile.journal, [{ at: 0, bytes: MARKS_FILE_BYTES }]);
  const lost = readMarks(marks as Buffer).filter(({ sequence }) => sequence > last);
  return { records, damage: lost.length > 0 ? lostEnd('the journal', lost) : undefined };
}
