import { loadSettings } from '../config/load.ts';
import { type BackupSummary, checkBackup, readBackup, saveBackup } from '../offline/backup-file.ts';
import { restoreStore } from '../offline/restore.ts';
import type { StoreLocation } from '../offline/store-location.ts';
import { type Findings, verifyStore } from '../offline/verify.ts';
import type { Log } from '../runtime/log.ts';
import { EXIT, Failure } from './failure.ts';
import { type Progress, withProgress } from './progress.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { counted, formatBytes, print, printJson, remark } from './terminal.ts';

/** The options of the commands that work on a store while no broker has it. */
interface StoreOptions {
  config?: string;
  data?: string;
  json?: boolean;
}

interface VerifyOptions extends StoreOptions {
  salvage?: string;
}

const show = (fields: object, message: string): void => remark(`${message} ${JSON.stringify(fields)}`);
const TERMINAL_LOG: Log = { debug: () => {}, info: () => {}, warn: show, error: show };

/** Saves the store of a running broker, as it stood at one moment. */
export async function backup(file: string, options: RemoteOptions): Promise<void> {
  const remote = new Remote(options);
  const summary = await withProgress('Saving', 'bytes', (progress) => saveBackup(file, download(remote, progress)));
  if (options.json) printJson(summary);
  else print(`Saved ${counted(summary.records, 'record')} (${formatBytes(summary.bytes)}) to ${file}.`);
  warnOfDamage(summary);
}

/** Fills an empty store from a backup, once the whole of that has been checked. */
export async function restore(file: string, options: StoreOptions): Promise<void> {
  const location = await locationOf(options);
  const summary = await checkWithProgress(file);
  await withProgress('Restoring', 'bytes', ({ update }) =>
    restoreStore(location, readBackup(file, update), TERMINAL_LOG),
  );
  const into = typeof location === 'string' ? location : 'PostgreSQL';
  if (options.json) printJson({ ...summary, into });
  else print(`Restored ${counted(summary.records, 'record')} into ${into}.`);
  warnOfDamage(summary);
}

/** Checks the backup if one is named, and otherwise the store. */
export async function verify(backupFile: string | undefined, options: VerifyOptions): Promise<void> {
  if (backupFile !== undefined) return verifyBackup(backupFile, options);
  const { salvage, json } = options;
  const location = await locationOf(options);
  const findings = await withProgress('Checking records', 'count', ({ update }) =>
    verifyStore(location, { salvage, onProgress: update, log: TERMINAL_LOG }),
  );
  if (findings.damage.length > 0) process.exitCode = salvage ? EXIT.partial : EXIT.failed;
  if (json) printJson({ ...findings, salvage });
  else report(findings, salvage);
}

async function verifyBackup(file: string, { data, salvage, json }: VerifyOptions): Promise<void> {
  if (data || salvage) {
    throw new Failure('usage', '--data and --salvage are for a store. Leave out the backup, or them.');
  }
  const summary = await checkWithProgress(file);
  if (json) printJson(summary);
  else print(`${file} is whole, with ${counted(summary.records, 'record')}.`);
  warnOfDamage(summary);
}

/** The folder or the database that `serve` would use, except that `--data` always means a folder. */
async function locationOf({ config, data }: StoreOptions): Promise<StoreLocation> {
  if (data && !config) return data;
  const settings = await loadSettings({ file: config, flags: { data }, env: process.env });
  return (data === undefined && settings.store) || settings.data;
}

function checkWithProgress(file: string): Promise<BackupSummary> {
  return withProgress('Checking', 'bytes', ({ update }) => checkBackup(file, update));
}

async function* download(remote: Remote, progress: Progress): AsyncGenerator<Buffer> {
  const response = await remote.open('GET', 'backup');
  let bytes = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      progress.update(bytes);
      yield chunk;
    }
  } catch (error) {
    throw remote.lost(error as Error);
  }
}

function report(
  { queues, messages, scheduled, prepared, inHistory, damage, unknownRecords }: Findings,
  salvage: string | undefined,
): void {
  const history = inHistory > 0 ? `, ${inHistory} in topics' history` : '';
  const undecided = prepared > 0 ? `, ${counted(prepared, 'prepared transaction')}` : '';
  const sound = `${counted(messages, 'message')} in ${counted(queues, 'queue')}${history}${undecided}, and ${scheduled} scheduled`;
  print(damage.length === 0 ? `The store is sound: ${sound}.` : 'The store is damaged:');
  for (const what of damage) print(`  - ${what}`);
  if (salvage) print(`Saved ${sound}, to ${salvage}. Restore it into a new store.`);
  else if (unknownRecords) print('Verify it with the version of Hoofbeat that wrote it. This one cannot salvage it.');
  else if (damage.length > 0) print(`Still sound: ${sound}. Add --salvage FILE to save them.`);
}

function warnOfDamage({ damagedRecords }: BackupSummary): void {
  if (damagedRecords === 0) return;
  remark(`The backup holds ${counted(damagedRecords, 'damaged record')}. Run "hoofbeat verify" on the store.`);
  process.exitCode = EXIT.partial;
}
