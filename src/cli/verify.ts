import { backupBytes } from '../journal/backup/format.ts';
import { sealed } from '../journal/checksum.ts';
import { namesIn, withLock } from '../journal/level/folder.ts';
import { StoppedFolder } from '../journal/level/stopped-folder.ts';
import { pagesOf } from '../journal/pages.ts';
import { StoppedJournal, type StoppedStore } from '../journal/stopped-journal.ts';
import type { Entry, Write } from '../journal/store.ts';
import { Audit } from '../offline/audit.ts';
import { OperatorError } from '../runtime/errors.ts';
import { checkBackup, explained, saveBackup, warnOfDamage } from './backup-file.ts';
import { EXIT, Failure } from './failure.ts';
import { withProgress } from './progress.ts';
import { POSTGRES_NAME, placeOf, type StoreOptions, withPostgres } from './stopped-store.ts';
import { counted, print, printJson } from './terminal.ts';

interface VerifyOptions extends StoreOptions {
  salvage?: string;
}

type Findings = Audit['totals'] & { damage: string[]; unknownRecords?: number };

/** Reads the whole of a stopped store, changing nothing, and says what is damaged. */
export async function verify(backup: string | undefined, options: VerifyOptions): Promise<void> {
  if (backup !== undefined) return verifyBackup(backup, options);
  const { salvage, json } = options;
  const place = await placeOf(options);
  const findings = await (typeof place === 'string'
    ? checkFolder(place, salvage)
    : withPostgres(place, async (store) => {
        if ((await pagesOf(store).next()).done) throw noStore(POSTGRES_NAME);
        return check({ pages: (from) => pagesOf(store, from) }, salvage);
      }));
  if (findings.damage.length > 0) process.exitCode = salvage ? EXIT.partial : EXIT.failed;
  if (json) printJson({ ...findings, salvage });
  else report(findings, salvage);
}

async function verifyBackup(file: string, { data, salvage, json }: VerifyOptions): Promise<void> {
  if (data || salvage)
    throw new Failure('usage', '--data and --salvage are for a store. Leave out the backup, or them.');
  const summary = await withProgress('Checking', 'bytes', (progress) => checkBackup(file, progress));
  if (json) printJson(summary);
  else print(`${file} is whole, with ${counted(summary.records, 'record')}.`);
  warnOfDamage(summary);
}

async function checkFolder(folder: string, salvage: string | undefined): Promise<Findings> {
  try {
    if (!(await namesIn(folder)).some((name) => /^\d+\.(ldb|log)$|^CURRENT$/.test(name))) throw noStore(folder);
    return await withLock(folder, async () => {
      const stopped = await StoppedFolder.open(folder);
      const findings = await check(stopped, salvage);
      return { ...findings, damage: [...stopped.damage.map(({ what }) => what), ...findings.damage] };
    });
  } catch (error) {
    throw explained(error, `Cannot read ${folder}`);
  }
}

async function check(store: StoppedStore, salvage: string | undefined): Promise<Findings> {
  const journal = await StoppedJournal.open(store);
  const audit = new Audit();
  await withProgress('Checking records', 'count', async (progress) => {
    async function* records(): AsyncGenerator<Write[]> {
      let count = 0;
      for await (const page of journal.records()) {
        count += page.length;
        progress.update(count);
        yield page;
      }
    }
    async function* salvaged(): AsyncGenerator<Entry[]> {
      for await (const entries of audit.salvage(records()))
        yield entries.map(([key, value]) => [key, sealed(key, value)]);
      yield journal.freshState(audit.highestId);
    }
    if (salvage) await saveBackup(salvage, backupBytes(salvaged()));
    else await audit.verify(records());
  });
  const { totals, unknownRecords } = audit;
  return { ...totals, damage: [...journal.damage, ...audit.damage], ...(unknownRecords > 0 && { unknownRecords }) };
}

function report({ queues, messages, scheduled, damage, unknownRecords }: Findings, salvage: string | undefined): void {
  const sound = `${counted(messages, 'message')} in ${counted(queues, 'queue')}, and ${scheduled} scheduled`;
  print(damage.length === 0 ? `The store is sound: ${sound}.` : 'The store is damaged:');
  for (const what of damage) print(`  - ${what}`);
  if (salvage) print(`Saved ${sound}, to ${salvage}. Restore it into a new store.`);
  else if (unknownRecords) print('Verify it with the version of Hoofbeat that wrote it. This one cannot salvage it.');
  else if (damage.length > 0) print(`Still sound: ${sound}. Add --salvage FILE to save them.`);
}

function noStore(name: string): OperatorError {
  return new OperatorError(`${name} holds nothing to verify. Check --data and --config.`);
}
