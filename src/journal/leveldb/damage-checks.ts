import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Damage, damagedStore } from '../damage.ts';
import { fileName } from './folder.ts';
import type { KeyVersion } from './format/encoding.ts';
import { type LevelRecord, levelRecords, sequencesOf, versionsOfWrite } from './format/log.ts';
import { type Manifest, readManifest, type Table } from './format/manifest.ts';
import { tableBlocks } from './format/table.ts';
import { describeLostWrites, HighWaterMarksFile, readMarks, truncatedLog } from './high-water-marks.ts';
import { withLock } from './lock.ts';
import { fileIn, namesIn } from './system-folder.ts';

// A start checks the logs, which LevelDB must read anyway, and this much of the tables. The rest waits until it serves.
const CHECKED_AT_START_BYTES = 16 << 20;
const THROTTLE = { bytes: 1 << 20, pauseMs: 25 };

export interface OpeningCheck {
  /** None of it is fatal. */
  damage: Damage[];
  /** The damage whose evidence LevelDB will erase as it opens, and which is not in NOTES_FILE yet. */
  toNote: Damage[];
  unchecked: Table[];
  lastSequence: number;
}

/** Looks for the damage that LevelDB would pass over. Rejects if it is fatal, so that the files stay as they are. */
export async function checkBeforeOpening(folder: string): Promise<OpeningCheck> {
  const { tables, damage: inLogs, lastSequence } = await scanFolder(folder);
  const notes = await readNotes(folder);
  const toNote = inLogs.filter(({ what }) => !notes.some((note) => note.what === what));
  const damage = [...toNote, ...notes];
  const unchecked: Table[] = [];
  let bytes = 0;
  for (const table of damage.some(({ isFatal }) => isFatal) ? [] : tables.toSorted((a, b) => a.bytes - b.bytes)) {
    bytes += table.bytes;
    if (bytes > CHECKED_AT_START_BYTES) unchecked.push(table);
    else
      damage.push(...[...tableBlocks(await fileIn(folder, table.name), table)].flatMap((block) => block.damage ?? []));
  }
  const fatal = damage.find(({ isFatal }) => isFatal);
  // Files that a running broker is changing can look damaged, and then it is the lock that should be reported.
  if (fatal) throw await withLock(folder, async () => damagedStore(fatal.what));
  return { damage, toNote, unchecked, lastSequence };
}

/** Checks the tables of an open store, slowly enough that serving does not notice. */
export async function* checkTablesSlowly(folder: string, tables: Table[], signal: AbortSignal): AsyncGenerator<Damage> {
  let sincePause = 0;
  for (const table of tables) {
    const file = await fileIn(folder, table.name);
    // It has been compacted away.
    if (file.length === 0) continue;
    for (const { bytes, damage } of tableBlocks(file, table)) {
      if (damage) yield damage;
      sincePause += bytes;
      if (sincePause < THROTTLE.bytes) continue;
      sincePause = 0;
      await sleep(THROTTLE.pauseMs, undefined, { signal });
    }
  }
}

/** What a LevelDB folder holds, found without opening it, since that silently drops whatever is damaged in its logs. */
export interface FolderScan {
  /** The store's tables. The scan does not read their contents. */
  tables: Table[];
  /** What is in the logs, and so not yet in a table. */
  logged(): KeyVersion[];
  lastSequence: number;
  damage: Damage[];
}

export async function scanFolder(folder: string): Promise<FolderScan> {
  const damage: Damage[] = [];
  const marks = readMarks(await fileIn(folder, HighWaterMarksFile.level));
  const names = await namesIn(folder);
  const manifest = await manifestOf(folder, names, damage);
  const logs = names.filter((name) => /^\d+\.log$/.test(name) && numberOf(name) >= manifest.firstLog);

  const writes: (() => KeyVersion[])[] = [];
  let last: number | undefined;
  let unsound: LevelRecord[] = [];
  const recoverable = (sequence: number): KeyVersion[] =>
    unsound.flatMap((record) => versionsOfWrite(record, sequence));
  for (const name of logs.sort((a, b) => numberOf(a) - numberOf(b))) {
    for (const record of levelRecords(await fileIn(folder, name))) {
      if (!record.isSound) {
        unsound.push(record);
        continue;
      }
      const sequences = sequencesOf(record);
      if (unsound.length > 0 || (last !== undefined && sequences.first !== last + 1)) {
        const versions = recoverable(sequences.first - 1);
        writes.push(() => versions);
        damage.push({ what: `${name} has damaged or missing writes, and sound ones after them`, isFatal: true });
      }
      writes.push(() => versionsOfWrite(record, sequences.last));
      last = sequences.last;
      unsound = [];
    }
  }

  // A bad record at the very end is damage only if a high-water mark shows that it was confirmed. Otherwise a crash
  // interrupted its write.
  const lastSequence = Math.max(last ?? 0, manifest.lastSequence);
  const lost = marks.filter(({ sequence }) => sequence > (last ?? lastSequence));
  const remains = lost.length > 0 ? recoverable(lastSequence + 1) : [];
  if (remains.length > 0) {
    writes.push(() => remains);
    damage.push({ what: `the end of ${logs.at(-1)} is damaged, and held ${describeLostWrites(lost)}`, isFatal: true });
  } else if (lost.length > 0) {
    damage.push(truncatedLog("LevelDB's log", lost));
  }
  return { tables: manifest.tables, logged: () => writes.flatMap((versions) => versions()), lastSequence, damage };
}

const numberOf = (name: string): number => Number.parseInt(name, 10);

/** If the manifest cannot be trusted, every file in the folder is taken to be part of the store. */
async function manifestOf(folder: string, names: string[], damage: Damage[]): Promise<Manifest> {
  const present = names.filter((name) => /^\d+\.ldb$/.test(name));
  const everything: Manifest = { tables: present.map((name) => ({ name, bytes: 0 })), firstLog: 0, lastSequence: 0 };
  if (!names.includes('CURRENT') && !names.some((name) => /^\d+\.(ldb|log)$/.test(name))) return everything;

  const [, current = ''] = /^(MANIFEST-\d+)\n$/.exec((await fileIn(folder, 'CURRENT')).toString()) ?? [];
  const isNamed = names.includes(current);
  const manifest = isNamed ? readManifest(await fileIn(folder, current)) : undefined;
  if (!manifest) {
    damage.push({ what: `${isNamed ? current : 'CURRENT, or its manifest,'} is damaged or missing`, isFatal: true });
    return everything;
  }

  // A manifest that has lost its end names files that were deleted since, and misses those that replaced them.
  const log = manifest.firstLog > 0 ? [fileName(manifest.firstLog, 'log')] : [];
  const there = new Set(names);
  const missing = [...manifest.tables.map(({ name }) => name), ...log].filter((name) => !there.has(name));
  for (const name of missing) damage.push({ what: `${name} is missing, or ${current} is cut off`, isFatal: true });
  return missing.length > 0 ? { ...everything, lastSequence: manifest.lastSequence } : manifest;
}

/**
 * Lists, a line for each, the damage whose evidence is erased when the store opens, so that it is still reported
 * afterwards.
 */
const NOTES_FILE = 'DAMAGE';
const FATAL = 'fatal: ';

export async function readNotes(folder: string): Promise<Damage[]> {
  const lines = new Set((await fileIn(folder, NOTES_FILE)).toString().split('\n').filter(Boolean));
  return [...lines].map((line) => ({ what: line.replace(FATAL, ''), isFatal: line.startsWith(FATAL) }));
}

export function addNote(folder: string, { what, isFatal }: Damage): Promise<void> {
  return appendFile(join(folder, NOTES_FILE), `${isFatal ? FATAL : ''}${what}\n`, { flush: true });
}
