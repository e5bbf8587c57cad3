import { StoppedJournal } from '../stopped-journal.ts';
import { withLock } from './folder.ts';
import { isJournalFile, recordsIn } from './journal-file.ts';
import { readPointer } from './pointer.ts';
import { SIZES } from './sizes.ts';
import { StoppedFolder } from './stopped-folder.ts';
import { SystemFolder } from './system-folder.ts';
import { VALUE_FILE, valueFileName } from './value-file.ts';

/**
 * Makes room to open a store that has too little reserve, without LevelDB, which cannot open without writing.
 * It deletes the tables that the manifest does not name, the value files that nothing points to, and the journal files
 * that the last checkpoint covers. A damaged store is left as it is, for `verify`.
 */
export function removeUnusedFiles(path: string): Promise<void> {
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
