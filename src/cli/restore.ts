import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { fill, notEmpty } from '../journal/backup/fill.ts';
import { namesIn, withLock } from '../journal/level/folder.ts';
import { levelStore } from '../journal/level-store.ts';
import type { Entry } from '../journal/store.ts';
import { checkBackup, explained, readBackup, renameDurably, warnOfDamage } from './backup-file.ts';
import { withProgress } from './progress.ts';
import { POSTGRES_NAME, placeOf, type StoreOptions, TERMINAL_LOG, withPostgres } from './stopped-store.ts';
import { counted, print, printJson } from './terminal.ts';

/** Fills an empty store from a backup, once the whole of that has been checked. */
export async function restore(file: string, options: StoreOptions): Promise<void> {
  const place = await placeOf(options);
  const summary = await withProgress('Checking', 'bytes', (progress) => checkBackup(file, progress));
  await withProgress('Restoring', 'bytes', async (progress) => {
    const pages = readBackup(file, progress);
    if (typeof place !== 'string') return withPostgres(place, (store) => fill(store, POSTGRES_NAME, pages));
    await restoreFolder(resolve(place), pages).catch((error: unknown) => {
      throw explained(error, `Cannot restore into ${place}`);
    });
  });
  const into = typeof place === 'string' ? place : 'PostgreSQL';
  if (options.json) printJson({ ...summary, into });
  else print(`Restored ${counted(summary.records, 'record')} into ${into}.`);
  warnOfDamage(summary);
}

/** A new folder appears whole, by a rename. One that exists may be a mount point, and so is filled where it is. */
async function restoreFolder(folder: string, pages: AsyncIterable<Entry[]>): Promise<void> {
  if (existsSync(folder)) return fillFolder(folder, pages);
  const staging = `${folder}.hoofbeat-partial`;
  const discard = async (): Promise<void> => {
    if (existsSync(staging)) await withLock(staging, () => rm(staging, { recursive: true }));
  };
  await discard();
  try {
    await fillFolder(staging, pages);
    await renameDurably(staging, folder);
  } finally {
    await discard();
  }
}

async function fillFolder(folder: string, pages: AsyncIterable<Entry[]>): Promise<void> {
  const name = `The data folder ${folder}`;
  const names = (await namesIn(folder)).filter((each) => each !== 'lost+found');
  if (names.length > 0 && !names.includes('LOG')) throw notEmpty(name);
  const store = await levelStore(folder, TERMINAL_LOG)(new AbortController().signal, () => {});
  await fill(store, name, pages).finally(() => store.close());
}
