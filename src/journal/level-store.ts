import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../runtime/clock.ts';
import type { Log } from '../runtime/log.ts';
import { type Damage, damagedStore } from './damage.ts';
import { LevelDatabase } from './level/database.ts';
import type { Folder } from './level/files.ts';
import { addNote, makeFolder, whyUnopened } from './level/folder.ts';
import { FolderStore } from './level/folder-store.ts';
import { inspect, scrub } from './level/inspection.ts';
import { isJournalFile } from './level/journal-file.ts';
import type { Table } from './level/manifest.ts';
import { Reserve } from './level/reserve.ts';
import { SIZES } from './level/sizes.ts';
import { SystemFolder } from './level/system-folder.ts';
import { removeUnusedFiles } from './level/unused-files.ts';
import type { OpenStore } from './store.ts';

const SCRUB_EVERY_MS = 24 * 3_600_000;
// A compaction writes several buffers' worth, and the reserve has to cover it, so a small disk gets a smaller buffer.
const WRITE_BUFFER = { mostBytes: 16 << 20, leastBytes: 1 << 20, shareOfDisk: 1 / 128 };

/** Opens a data folder, once it has been checked for damage and there is room to recover it. */
export function levelStore(path: string, log: Log): OpenStore {
  const report = ({ what }: Damage): void =>
    log.error({ damage: what }, 'The store is damaged. Run "hoofbeat verify" to see what is affected.');
  const note = (damage: Damage): Promise<void> => {
    report(damage);
    return addNote(path, damage);
  };

  async function scrubUntilFatal(db: LevelDatabase, first: Table[], signal: AbortSignal): Promise<Error> {
    for (let tables = first; ; tables = db.tables()) {
      for await (const damage of scrub(path, tables, signal)) {
        if (damage.isFatal) return note(damage).then(() => damagedStore(damage.what));
        report(damage);
      }
      await sleep(SCRUB_EVERY_MS, undefined, { signal, ref: false });
    }
  }

  return async () => {
    let opened: LevelDatabase | undefined;
    try {
      const { damage, toNote, unchecked, lastSequence } = await inspect(path);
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
          scrubUntilFatal(db, unchecked, closing).then(resolve, (error: Error) => closing.aborted || resolve(error));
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
      throw whyUnopened(path, error);
    }
  };
}

async function bytesOf(folder: Folder, isCounted: (name: string) => boolean): Promise<number> {
  const sizes = await Promise.all((await folder.names()).filter(isCounted).map((name) => folder.sizeOf(name)));
  return sizes.reduce((sum, size) => sum + size, 0);
}
