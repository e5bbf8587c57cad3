import type { Damage } from '../damage.ts';
import { fileIn, namesIn } from './folder.ts';
import type { Item } from './items.ts';
import { itemsOfWrite, type LevelRecord, levelRecords, sequencesOf } from './log-file.ts';
import { fileName, type Manifest, readManifest, type Table } from './manifest.ts';
import { describe, lostEnd, MarksFile, readMarks } from './marks.ts';

/** What a LevelDB folder holds, found without opening it, since that silently drops whatever is damaged in its logs. */
export interface Survey {
  /** They have not been read. */
  tables: Table[];
  /** What is in the logs, and so not yet in a table. */
  logged(): Item[];
  lastSequence: number;
  damage: Damage[];
}

export async function survey(folder: string): Promise<Survey> {
  const damage: Damage[] = [];
  const marks = readMarks(await fileIn(folder, MarksFile.level));
  const names = await namesIn(folder);
  const manifest = await manifestOf(folder, names, damage);
  const logs = names.filter((name) => /^\d+\.log$/.test(name) && numberOf(name) >= manifest.firstLog);

  const writes: (() => Item[])[] = [];
  let last: number | undefined;
  let unsound: LevelRecord[] = [];
  const believed = (sequence: number): Item[] => unsound.flatMap((record) => itemsOfWrite(record, sequence));
  for (const name of logs.sort((a, b) => numberOf(a) - numberOf(b))) {
    for (const record of levelRecords(await fileIn(folder, name))) {
      if (!record.isSound) {
        unsound.push(record);
        continue;
      }
      const sequences = sequencesOf(record);
      if (unsound.length > 0 || (last !== undefined && sequences.first !== last + 1)) {
        const items = believed(sequences.first - 1);
        writes.push(() => items);
        damage.push({ what: `${name} has damaged or missing writes, and sound ones after them`, isFatal: true });
      }
      writes.push(() => itemsOfWrite(record, sequences.last));
      last = sequences.last;
      unsound = [];
    }
  }

  // What is wrong at the very end is damage only if it had been confirmed. Otherwise it is a write that a crash tore.
  const lastSequence = Math.max(last ?? 0, manifest.lastSequence);
  const lost = marks.filter(({ sequence }) => sequence > (last ?? lastSequence));
  const remains = lost.length > 0 ? believed(lastSequence + 1) : [];
  if (remains.length > 0) {
    writes.push(() => remains);
    damage.push({ what: `the end of ${logs.at(-1)} is damaged, and held ${describe(lost)}`, isFatal: true });
  } else if (lost.length > 0) {
    damage.push(lostEnd("LevelDB's log", lost));
  }
  return { tables: manifest.tables, logged: () => writes.flatMap((items) => items()), lastSequence, damage };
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
