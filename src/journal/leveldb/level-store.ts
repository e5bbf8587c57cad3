import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../../runtime/clock.ts';
import type { Log } from '../../runtime/log.ts';
import { type Damage, damagedStore } from '../damage.ts';
import { StoppedJournal } from '../stopped-journal.ts';
import type { OpenStore } from '../store.ts';
import { addNote, checkBeforeOpening, checkTablesSlowly } from './damage-checks.ts';
import { LevelDatabase } from './database.ts';
import type { Folder } from './folder.ts';
import { FolderStore } from './folder-store.ts';
import type { Table } from './format/manifest.ts';
import { isJournalFile, recordsIn } from './journal-files.ts';
import { cannotOpenFolder, withLock } from './lock.ts';
import { Reserve } from './reserve.ts';
import { SIZES } from './sizes.ts';
import { StoppedFolder } from './stopped-folder.ts';
import { makeFolder, SystemFolder } from './system-folder.ts';
import { readPointer, VALUE_FILE, valueFileName } from './value-file.ts';

const CHECK_TABLES_EVERY_MS = 24 * 3_600_000;
// A compaction writes several write buffers' worth, and the reserve has to cover that, so a small disk gets a smaller
// buffer.
const WRITE_BUFFER = { mostBytes: 16 << 20, leastBytes: 1 << 20, shareOfDisk: 1 / 128 };

/** Opens a data folder, once it has been checked for damage and there is room to recover it. */
export function levelStore(path: string, log: Log): OpenStore {
  const report = ({ what }: Damage): void =>
    log.error({ damage: what }, 'The store is damaged. Run "hoofbeat verify" to see what is affected.');
  const note = (damage: Damage): Promise<void> => {
    report(damage);
    return addNote(path, damage);
  };

  async function checkUntilFatal(db: LevelDatabase, first: Table[], signal: AbortSignal): Promise<Error> {
    for (let tables = first; ; tables = db.tables()) {
      for await (const damage of checkTablesSlowly(path, tables, signal)) {
        if (damage.isFatal) return note(damage).then(() => damagedStore(damage.what));
        report(damage);
      }
      await sleep(CHECK_TABLES_EVERY_MS, undefined, { signal, ref: false });
    }
  }

  return async () => {
    let opened: LevelDatabase | undefined;
    try {
      const { damage, toNote, unchecked, lastSequence } = await checkBeforeOpening(path);
      await makeFolder(path);
      const folder = new SystemFolder(path);
      const reserve = await Reserve.open(folder, randomBytes(SIZES.reserveUnitBytes));
      const { freeBytes, totalBytes } = await folder.space();
      const { mostBytes, leastBytes, shareOfDisk } = WRITE_BUFFER;
      const writeBufferBytes = Math.min(mostBytes, Math.max(leastBytes, Math.floor(shareOfDisk * totalBytes)));

      // LevelDB copies its logs as it opens and may compact at once, and then the journal's files are copied.
      const levelBytes = await bytesOf(folder, (name) => /\.(log|ldb)$|^MANIFEST-/.test(name));
      const openingBytes = Math.min(levelBytes, reserve.mostBytes);
      const neededBytes = openingBytes + (await bytesOf(folder, isJournalFile));
      if (levelBytes > 0 && freeBytes + reserve.bytes < neededBytes) await removeUnusedFiles(path);

      const db = await reserve.withRoom(openingBytes, async () => {
        opened = await LevelDatabase.open(path, folder, lastSequence, writeBufferBytes);
        for (const each of toNote) await addNote(path, each);
        return opened;
      });
      for (const each of damage) report(each);
      const watch = (closing: AbortSignal): Promise<Error> =>
        new Promise((resolve) => {
          checkUntilFatal(db, unchecked, closing).then(resolve, (error: Error) => closing.aborted || resolve(error));
        });
      return await FolderStore.open({
        folder,
        db,
        reserve,
        clock: systemClock,
        sizes: SIZES,
        randomBytes,
        note,
        watch,
      });
    } catch (error) {
      await opened?.close();
      throw cannotOpenFolder(path, error);
    }
  };
}

async function bytesOf(folder: Folder, isCounted: (name: string) => boolean): Promise<number> {
  const sizes = await Promise.all((await folder.names()).filter(isCounted).map((name) => folder.sizeOf(name)));
  return sizes.reduce((sum, size) => sum + size, 0);
}

/**
 * Makes room to open a store that has too little reserve, without LevelDB, which cannot open without writing.
 * It deletes the tables that the manifest does not name, the value files that nothing points to, and the journal files
 * that the last checkpoint covers. A damaged store is left as it is, for `verify`.
 */
function removeUnusedFiles(path: string): Promise<void> {
  return withLock(path, async () => {
    const folder = new SystemFolder(path);
    const stopped = await StoppedFolder.open(path);
    const { checkpoint, damage } = await StoppedJournal.open(stopped);
    const names = await folder.names();
    const unused = new Set(names.filter((name) => VALUE_FILE.test(name) || /^\d+\.ldb$/.test(name)));
    for (const { name } of stopped.tables) unused.delete(name);
    for await (const entries of stopped.storedPages('')) {
      for (const [, stored] of entries) {
        const pointer = readPointer(stored);
        if (pointer) unused.delete(valueFileName(pointer.file));
      }
    }
    if (checkpoint === undefined || damage.length > 0 || stopped.damage.length > 0) return;
    for (const name of names.filter(isJournalFile)) {
      if ((await recordsIn(folder, name, checkpoint, SIZES.readBytes)).length === 0) unused.add(name);
    }
    for (const name of unused) await folder.remove(name);
  });
}
