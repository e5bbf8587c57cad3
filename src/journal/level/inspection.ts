import { setTimeout as sleep } from 'node:timers/promises';
import { type Damage, damagedStore } from '../damage.ts';
import { fileIn, readNotes, withLock } from './folder.ts';
import type { Table } from './manifest.ts';
import { survey } from './survey.ts';
import { tableBlocks } from './table-file.ts';

// A start checks the logs, which LevelDB must read anyway, and this much of the tables. The rest waits until it serves.
const CHECKED_AT_START_BYTES = 16 << 20;
const PACE = { bytes: 1 << 20, pauseMs: 25 };

export interface Inspection {
  /** None of it is fatal. */
  damage: Damage[];
  /** The part of it that opening the store will erase. */
  toNote: Damage[];
  unchecked: Table[];
  lastSequence: number;
}

/** Looks for the damage that LevelDB would pass over. Rejects if it is fatal, so that the files stay as they are. */
export async function inspect(folder: string): Promise<Inspection> {
  const { tables, damage: inLogs, lastSequence } = await survey(folder);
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
export async function* scrub(folder: string, tables: Table[], signal: AbortSignal): AsyncGenerator<Damage> {
  let sincePause = 0;
  for (const table of tables) {
    const file = await fileIn(folder, table.name);
    // It has been compacted away.
    if (file.length === 0) continue;
    for (const { bytes, damage } of tableBlocks(file, table)) {
      if (damage) yield damage;
      sincePause += bytes;
      if (sincePause < PACE.bytes) continue;
      sincePause = 0;
      await sleep(PACE.pauseMs, undefined, { signal });
    }
  }
}
