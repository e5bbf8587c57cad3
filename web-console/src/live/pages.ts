import { useRef } from 'preact/hooks';
import { get, type Page, type Query, queryText } from './api.ts';
import { useObservable } from './observable.ts';
import { type Polled, usePoll } from './poll.ts';
import { cursorsOf, route, turnTo } from './route.ts';

const ROWS = 25;

type ListPage<Item> = Page<Item> & { total?: number; examined?: number };
type ListQuery = Exclude<Query, unknown[]> & { limit?: number };

export interface Pages<Item> extends Polled<ListPage<Item>> {
  number: number;
  back?: () => void;
  forward?: () => void;
  /** The list has changed since these rows were read. */
  isOld?: boolean;
}

/** One page at a time of a list in the API. The address says which, so Back and a reload keep it. */
export function usePages<Item>(path: string, query: ListQuery, again?: (page: Page<Item>) => boolean): Pages<Item> {
  const list = path.slice(1);
  const cursors = cursorsOf(useObservable(route).params, list);
  const pageQuery = { limit: ROWS, ...query, after: cursors.at(-1) };
  const polled = usePoll<ListPage<Item>>(
    path + queryText(pageQuery),
    (signal, showSoFar) => fillPage(path, pageQuery, signal, showSoFar),
    again,
  );
  const next = polled.data?.next;
  return {
    ...polled,
    number: cursors.length + 1,
    back: cursors.length > 0 ? () => turnTo(list, cursors.slice(0, -1)) : undefined,
    forward: next ? () => turnTo(list, [...cursors, next]) : undefined,
  };
}

/**
 * A page of the API may end early, and its `next` may lead to nothing. So this asks until the page is full, and then
 * until it has seen one item more.
 */
async function fillPage<Item>(
  path: string,
  query: ListQuery & { limit: number; after: string | undefined },
  signal: AbortSignal,
  showSoFar: (page: ListPage<Item>) => void,
): Promise<ListPage<Item>> {
  let items: Item[] = [];
  let examined = 0;
  for (let { after } = query; ; ) {
    const room = query.limit - items.length;
    const page = await get<ListPage<Item>>(path, { ...query, after, limit: Math.max(room, 1) }, signal);
    // The broker has read the whole of a list that has a total, so its page is full and its `next` leads to more.
    if (page.total !== undefined) return page;
    if (room === 0 && page.items.length > 0) return { items, next: after as string };
    items = [...items, ...page.items];
    examined += page.examined ?? 0;
    if (page.next === null) return { items, next: null };
    showSoFar({ items, next: null, examined });
    after = page.next;
  }
}

/**
 * Holds the first rows that came, so that they do not move while someone reads them. A refresh or an empty answer
 * replaces them. They are marked as old once the latest answer differs from them, going by `versionOf`.
 */
export function useSteadyRows<Item>(pages: Pages<Item>, versionOf: (item: Item) => string): Pages<Item> {
  const held = useRef(pages);
  const hasRows = ({ data, isPartial }: Pages<Item>): boolean => !isPartial && Boolean(data?.items.length);
  if (pages.series !== held.current.series || !hasRows(held.current) || !hasRows(pages)) held.current = pages;
  const versions = ({ data }: Pages<Item>): string => `${data?.items.map(versionOf)} ${data?.next === null}`;
  return { ...held.current, error: pages.error, isOld: versions(held.current) !== versions(pages) };
}
