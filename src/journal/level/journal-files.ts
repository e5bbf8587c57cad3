import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Damage } from '../damage.ts';
import { numberAt, SHELF_BYTES } from '../keys.ts';
import { byKey, type Entry, type WriteLog } from '../store.ts';
import { fileIn, namesIn } from './folder.ts';
import { isJournalFile, JournalFile, recordsIn } from './journal-file.ts';
import { lostEnd, Marks, MarksFile, readMarks } from './marks.ts';

// A file is written over only while it is about the size that the load needs, and the load goes on.
const KEPT = { ms: 5000, leastUsedShare: 1 / 4, leastBytes: 1 << 20 };

/**
 * The log, in files beside LevelDB's, so that a receipt waits for one flush and never for a compaction.
 * Under load two files take turns, changing at each checkpoint. An idle or stopped broker has none.
 */
export class JournalFiles implements WriteLog {
  private readonly open = new Set<JournalFile>();
  private current: Promise<JournalFile> | undefined;
  private beforeCut: Promise<JournalFile> | undefined;
  private spare: JournalFile | undefined;
  private spareTimer: NodeJS.Timeout | undefined;
  private marks: Marks | undefined;
  private lostEnd: Damage | undefined;

  /** `note` hears of damage just before its traces go. */
  constructor(
    private readonly folder: string,
    private readonly note: (damage: Damage) => Promise<void>,
  ) {}

  get bytes(): number {
    return [...this.open].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  async read(after: number): Promise<Entry[]> {
    const { entries, damage } = await readJournalFiles(this.folder, after);
    this.lostEnd = damage;
    return entries;
  }

  async append(entry: Entry): Promise<void> {
    this.current ??= this.nextFile();
    await (await this.current).append(entry);
    this.marks?.add(numberAt(entry[0], SHELF_BYTES));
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
    if (this.spare || !isUseful) return this.remove(file);
    file.usedBytes = 0;
    this.spare = file;
    // If it cannot be removed now, the next start does so.
    this.spareTimer = setTimeout(() => this.remove(this.takeSpare()).catch(() => {}), KEPT.ms).unref();
  }

  async close(): Promise<void> {
    this.marks?.close();
    await Promise.allSettled([this.beforeCut, this.current]);
    await Promise.all([...this.open].map((file) => file.close()));
    await this.remove(this.takeSpare());
  }

  private async dropRecovered(): Promise<void> {
    if (this.lostEnd) await this.note(this.lostEnd);
    for (const name of (await namesIn(this.folder)).filter(isJournalFile)) await rm(join(this.folder, name));
    this.marks = new Marks(this.folder, MarksFile.journal);
  }

  private async nextFile(): Promise<JournalFile> {
    const file = this.takeSpare() ?? (await JournalFile.create(this.folder));
    this.open.add(file);
    return file;
  }

  private takeSpare(): JournalFile | undefined {
    const { spare } = this;
    this.spare = undefined;
    clearTimeout(this.spareTimer);
    return spare;
  }

  private async remove(file: JournalFile | undefined): Promise<void> {
    if (!file) return;
    this.open.delete(file);
    await file.close();
    await rm(join(this.folder, file.name), { force: true });
  }
}

/** The whole records numbered above `after`, in order, and whether any that were confirmed should follow them. */
export async function readJournalFiles(
  folder: string,
  after: number,
): Promise<{ entries: Entry[]; damage: Damage | undefined }> {
  const found = new Map<string, Buffer>();
  for (const name of (await namesIn(folder)).filter(isJournalFile)) {
    for (const [key, record] of recordsIn(name, await fileIn(folder, name), after)) found.set(key, record);
  }
  const entries = [...found].sort(byKey);
  const [lastKey] = entries.at(-1) ?? [];
  const last = lastKey ? numberAt(lastKey, SHELF_BYTES) : after;
  const lost = readMarks(await fileIn(folder, MarksFile.journal)).filter(({ sequence }) => sequence > last);
  return { entries, damage: lost.length > 0 ? lostEnd('the journal', lost) : undefined };
}
