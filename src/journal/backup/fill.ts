import { OperatorError } from '../../runtime/errors.ts';
import { END, KeyPrefix } from '../keys.ts';
import { pagesOf } from '../pages.ts';
import { RESTORING_KEY, recover } from '../recovery.ts';
import type { Entry, Store } from '../store.ts';

const ONE = { count: 1, bytes: 1 };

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
  await store.write([[RESTORING_KEY, undefined]]);
}

export function notEmpty(name: string): OperatorError {
  return new OperatorError(`${name} is not empty, and a restore replaces nothing. Restore into a new one.`);
}

/** A store on which a broker has only been started is empty too. */
async function isEmpty(store: Store): Promise<boolean> {
  const [first] = await store.read({ from: '', to: END }, ONE);
  return (!first || first[0].startsWith(KeyPrefix.state)) && (await recover(store)).recent.count === 0;
}
