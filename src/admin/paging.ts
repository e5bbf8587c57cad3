import { z } from '@hono/zod-openapi';
import { HttpError } from './errors.ts';

export const MAX_PAGE_ITEMS = 1000;

export const paging = {
  after: z.string().max(8192).optional().describe('The `next` of the page before.'),
  limit: z.coerce.number().int().min(1).max(MAX_PAGE_ITEMS).default(100),
};

export interface Page<Item> {
  items: Item[];
  next: string | null;
}

export const nextCursor = z
  .string()
  .nullable()
  .describe('Pass as `after`. Only null ends the list: a short or empty page does not.');

export function pageOf<Item extends z.ZodType>(item: Item) {
  return z.object({ items: z.array(item), next: nextCursor });
}

/** A page that is read from the store ends early once it has taken this long, or holds this much. */
export const PAGE_BUDGET = { ms: 1000, bytes: 4 << 20 };

/** How much is read from the store at once. */
export const READ_LIMIT = { count: 1024, bytes: 2 << 20 };

/** Where an item stands in a list. Lists are in rising order of `rank`, then of `name`, which is unique. */
export interface SortKey {
  rank: number;
  name: string;
}

export interface Order<Item> {
  rank(item: Item): number;
  name(item: Item): string;
}

export function toCursor(text: string): string {
  return Buffer.from(text).toString('base64url');
}

export function fromCursor(cursor: string, format: RegExp): string {
  const text = Buffer.from(cursor, 'base64url').toString();
  if (format.test(text)) return text;
  throw new HttpError(
    'bad-request',
    'The parameter "after" is not from this list. Pass the "next" of a page as it is.',
  );
}

/**
 * Picks one page out of items that come in any order. It keeps only the best so far, so a list costs one pass and no
 * index, and a page is right whatever has come or gone since the one before.
 */
export class PagePicker<Item> {
  total = 0;
  private best: (SortKey & { item: Item })[] = [];
  private readonly after: SortKey | undefined;
  /** Nothing that sorts after this can be on the page. */
  private bound: SortKey | undefined;

  constructor(
    private readonly order: Order<Item>,
    private readonly query: { after?: string | undefined; limit: number },
  ) {
    if (!query.after) return;
    const text = fromCursor(query.after, /^-?\d+ /);
    const space = text.indexOf(' ');
    this.after = { rank: Number(text.slice(0, space)), name: text.slice(space + 1) };
  }

  offer(item: Item): void {
    this.total++;
    const rank = this.order.rank(item);
    const name = this.order.name(item);
    if (this.bound && isAfter(rank, name, this.bound)) return;
    if (this.after && !isAfter(rank, name, this.after)) return;
    if (this.best.push({ rank, name, item }) > 2 * this.query.limit + 64) this.trim();
  }

  page(): Page<Item> & { total: number } {
    this.trim();
    const { limit } = this.query;
    const last = this.best.length > limit ? this.best[limit - 1] : undefined;
    const items = this.best.slice(0, limit).map(({ item }) => item);
    return { items, next: last ? toCursor(`${last.rank} ${last.name}`) : null, total: this.total };
  }

  // One more than a page is kept, to tell whether there is another.
  private trim(): void {
    const { limit } = this.query;
    this.best = this.best.sort((one, other) => (isAfter(one.rank, one.name, other) ? 1 : -1)).slice(0, limit + 1);
    this.bound = this.best[limit];
  }
}

/** One page from several that were picked with the same query. `items` are all of theirs. */
export function mergePages<Item>(
  order: Order<Item>,
  items: Iterable<Item>,
  pages: readonly { next: string | null; total: number }[],
  limit: number,
): Page<Item> & { total: number } {
  const picker = new PagePicker(order, { limit });
  for (const item of items) picker.offer(item);
  const page = picker.page();
  const last = page.items.at(-1);
  const hasMore = [page, ...pages].some(({ next }) => next !== null);
  return {
    items: page.items,
    next: last && hasMore ? toCursor(`${order.rank(last)} ${order.name(last)}`) : null,
    total: pages.reduce((sum, { total }) => sum + total, 0),
  };
}

function isAfter(rank: number, name: string, key: SortKey): boolean {
  return rank === key.rank ? name > key.name : rank > key.rank;
}

/** Tests whether text contains `search`, in any case. */
export function containing(search: string | undefined): (text: string | undefined) => boolean {
  if (!search) return () => true;
  const expression = new RegExp(search.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&'), 'iu');
  return (text) => text !== undefined && expression.test(text);
}

export function firstOf<Item>(items: Iterable<Item>, max: number): Item[] {
  const first: Item[] = [];
  for (const item of items) if (first.push(item) === max) break;
  return first;
}
