import { END } from './keys.ts';
import type { Entry, Store } from './store.ts';

export const PAGE = { count: 4096, bytes: 4 << 20 };

/** A range of a store, a page at a time. */
export async function* pagesOf(store: Pick<Store, 'read'>, start = '', to = END): AsyncGenerator<Entry[]> {
  for (let from = start; ; ) {
    const entries = await store.read({ from, to }, PAGE);
    const last = entries.at(-1);
    if (!last) return;
    from = `${last[0]}\0`;
    yield entries;
  }
}
