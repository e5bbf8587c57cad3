import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { withChecksum } from '../journal/checksum.ts';
import { END, KeyPrefix, RESTORED_SUFFIX } from '../journal/keys.ts';
import { levelStore } from '../journal/leveldb/level-store.ts';
import { withLock } from '../journal/leveldb/lock.ts';
import { namesIn } from '../journal/leveldb/system-folder.ts';
import { recover } from '../journal/recovery.ts';
import { type Entry, pagesOf, type Store } from '../journal/store.ts';
import { RESTORING_KEY } from '../journal/stored-state.ts';
import { OperatorError } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { asOperatorError, renameDurably } from './backup-file.ts';
import { POSTGRES_NAME, type StoreLocation, withPostgres } from './store-location.ts';

/** Fills an empty store with the pages of a backup. */
export async function restoreStore(location: StoreLocation, pages: AsyncIterable<Entry[]>, log: Log): Promise<void> {
  if (typeof location !== 'string') return withPostgres(location, log, (store) => fill(store, POSTGRES_NAME, pages));
  await restoreFolder(resolve(location), pages, log).catch((error: unknown) => {
    throw asOperatorError(error, `Cannot restore into ${location}`);
  });
}

/**
 * A new folder is filled under another name and then renamed. One that exists may be a mount point, so it is filled in
 * place.
 */
async function restoreFolder(folder: string, pages: AsyncIterable<Entry[]>, log: Log): Promise<void> {
  if (existsSync(folder)) return fillFolder(folder, pages, log);
  const staging = `${folder}.hoofbeat-partial`;
  const discard = async (): Promise<void> => {
    if (existsSync(staging)) await withLock(staging, () => rm(staging, { recursive: true }));
  };
  await discard();
  try {
    await fillFolder(staging, pages, log);
    await renameDurably(staging, folder);
  } finally {
    await discard();
  }
}

async function fillFolder(folder: string, pages: AsyncIterable<Entry[]>, log: Log): Promise<void> {
  const name = `The data folder ${folder}`;
  const names = (await namesIn(folder)).filter((each) => each !== 'lost+found');
  if (names.length > 0 && !names.includes('LOG')) throw notEmpty(name);
  const store = await levelStore(folder, log)(new AbortController().signal, () => {});
  await fill(store, name, pages).finally(() => store.close());
}

/**
 * Copies a backup's pages into an empty store, called `name` in errors. Until the last write the store is marked as
 * unfinished: no broker opens it, and the next restore starts it afresh.
 */
export async function fill(store: Store, name: string, pages: AsyncIterable<Entry[]>): Promise<void> {
  const [unfinished] = await store.get([RESTORING_KEY]);
  if (!unfinished && !(await isEmpty(store))) throw notEmpty(name);
  await store.write([[RESTORING_KEY, Buffer.alloc(0)]]);
  store.log?.cut();
  await store.log?.dropBeforeCut();
  for await (const entries of pagesOf(store)) {
    await store.write(entries.filter(([key]) => key !== RESTORING_KEY).map(([key]) => [key, undefined]));
  }

  // Each page is read and checked while the one before it is being written.
  let writing: Promise<void> = Promise.resolve();
  try {
    for await (const entries of pages) {
      await writing;
      writing = store.write(entries);
      writing.catch(() => {});
    }
  } finally {
    await writing;
  }
  const restored = KeyPrefix.state + RESTORED_SUFFIX;
  await store.write([
    [RESTORING_KEY, undefined],
    [restored, withChecksum(restored, Buffer.from('1'))],
  ]);
}

function notEmpty(name: string): OperatorError {
  return new OperatorError(`${name} is not empty, and a restore replaces nothing. Restore into a new one.`);
}

/** A store on which a broker has only been started is empty too. */
async function isEmpty(store: Store): Promise<boolean> {
  const [first] = await store.read({ from: '', to: END }, { count: 1, bytes: 1 });
  if (first && first[0] < KeyPrefix.log) return false;
  const { memtable } = await recover(store);
  return [...memtable.prefixes].every(([prefix, { size }]) => prefix >= KeyPrefix.log || size === 0);
}
