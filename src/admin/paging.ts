import type { Page } from './api/types.ts';
import { HttpError } from './refusal.ts';

/** A page that is read from the store ends early once it has taken this long, or holds this much. */
export const PAGE_BUDGET = { ms: 30, bytes: 4 << 20 };

/** A point in a list. Lists are in rising order of `rank`, then of `name`, which is unique. */
export interface Mark {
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

export function fromCursor(cursor: string, shape: RegExp): string[] {
  const [, ...parts] = shape.exec(Buffer.from(cursor, 'base64url').toString()) ?? [];
  if (parts.length > 0) return parts;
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
  private best: (Mark & { item: Item })[] = [];
  private readonly after: Mark | undefined;
  /** Nothing beyond this can be on the page. */
  private bound: Mark | undefined;

  constructor(
    private readonly order: Order<Item>,
    private readonly query: { after?: string | undefined; limit: number },
  ) {
    const [rank, name] = query.after ? fromCursor(query.after, /^(-?\d+) (.*)$/s) : [];
    this.after = name === undefined ? undefined : { rank: Number(rank), name };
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

function isAfter(rank: number, name: string, mark: Mark): boolean {
  return rank === mark.rank ? name > mark.name : rank > mark.rank;
}

/** Tests whether text contains `search`, in any case. */
export function containing(search: string | undefined): (text: string | undefined) => boolean {
  if (!search) return () => true;
  const expression = new RegExp(search.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&'), 'iu');
  return (text) => text !== undefined && expression.test(text);
}

export function firstOf<Item>(items: Iterable<Item>, most: number): Item[] {
  const first: Item[] = [];
  for (const item of items) if (first.push(item) === most) break;
  return first;
}
