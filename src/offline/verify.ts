import { withChecksum } from '../journal/checksum.ts';
import { withLock } from '../journal/leveldb/lock.ts';
import { StoppedFolder } from '../journal/leveldb/stopped-folder.ts';
import { namesIn } from '../journal/leveldb/system-folder.ts';
import { StoppedJournal, type StoppedStore } from '../journal/stopped-journal.ts';
import { type Entry, pagesOf, type Write } from '../journal/store.ts';
import { OperatorError } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { Audit } from './audit.ts';
import { asOperatorError, type OnProgress, saveBackup } from './backup-file.ts';
import { backupBytes } from './backup-format.ts';
import { POSTGRES_NAME, type StoreLocation, withPostgres } from './store-location.ts';

export interface VerifyOptions {
  /** The backup file in which to save all that is sound. */
  salvage: string | undefined;
  /** Is given the number of records read so far. */
  onProgress: OnProgress;
  log: Log;
}

/** The totals count only what is sound. */
export type Findings = Audit['totals'] & { damage: string[]; unknownRecords?: number };

/** Reads the whole of a stopped store, changing nothing, and says what is damaged. */
export function verifyStore(location: StoreLocation, options: VerifyOptions): Promise<Findings> {
  if (typeof location === 'string') return verifyFolder(location, options);
  return withPostgres(location, options.log, async (store) => {
    if ((await pagesOf(store).next()).done) throw noStore(POSTGRES_NAME);
    return verifyRecords({ pages: (from) => pagesOf(store, from) }, options);
  });
}

async function verifyFolder(folder: string, options: VerifyOptions): Promise<Findings> {
  try {
    if (!(await namesIn(folder)).some((name) => /^\d+\.(ldb|log)$|^CURRENT$/.test(name))) throw noStore(folder);
    return await withLock(folder, async () => {
      const stopped = await StoppedFolder.open(folder);
      const findings = await verifyRecords(stopped, options);
      return { ...findings, damage: [...stopped.damage.map(({ what }) => what), ...findings.damage] };
    });
  } catch (error) {
    throw asOperatorError(error, `Cannot read ${folder}`);
  }
}

async function verifyRecords(store: StoppedStore, { salvage, onProgress }: VerifyOptions): Promise<Findings> {
  const journal = await StoppedJournal.open(store);
  const audit = new Audit();
  async function* records(): AsyncGenerator<Write[]> {
    let count = 0;
    for await (const page of journal.records()) {
      count += page.length;
      onProgress(count);
      yield page;
    }
  }
  async function* salvaged(): AsyncGenerator<Entry[]> {
    for await (const entries of audit.salvage(records()))
      yield entries.map(([key, value]) => [key, withChecksum(key, value)]);
    yield journal.freshState(audit.highestId);
  }
  if (salvage) await saveBackup(salvage, backupBytes(salvaged()));
  else await audit.verify(records());
  const { totals, unknownRecords } = audit;
  return { ...totals, damage: [...journal.damage, ...audit.damage], ...(unknownRecords > 0 && { unknownRecords }) };
}

function noStore(name: string): OperatorError {
  return new OperatorError(`${name} holds nothing to verify. Check --data and --config.`);
}
