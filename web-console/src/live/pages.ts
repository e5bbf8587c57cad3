import { useState } from 'preact/hooks';
import { get, type Page, type Query, queryText } from './api.ts';
import { type Polled, usePoll } from './poll.ts';

type Counted<Item> = Page<Item> & { total?: number };

export interface Pages<Item> extends Polled<Counted<Item>> {
  number: number;
  back?: () => void;
  forward?: () => void;
}

/** One page at a time of a list in the API. A new query starts from its first page. */
export function usePages<Item>(
  path: string,
  query: Exclude<Query, unknown[]>,
  again?: (page: Page<Item>) => boolean,
): Pages<Item> {
  const list = path + queryText(query);
  const [trail, setTrail] = useState({ list, cursors: [] as string[] });
  const cursors = trail.list === list ? trail.cursors : [];

  async function load(signal: AbortSignal): Promise<Counted<Item>> {
    // A search through a deep queue answers with empty pages until it finds something.
    for (let after = cursors.at(-1); ; ) {
      const page = await get<Counted<Item>>(path, { limit: 25, ...query, after }, signal);
      if (page.items.length > 0 || page.next === null) return page;
      after = page.next;
    }
  }

  const polled = usePoll(`${list} ${cursors.at(-1)}`, load, again);
  const next = polled.data?.next;
  return {
    ...polled,
    number: cursors.length + 1,
    back: cursors.length > 0 ? () => setTrail({ list, cursors: cursors.slice(0, -1) }) : undefined,
    forward: next ? () => setTrail({ list, cursors: [...cursors, next] }) : undefined,
  };
}
