// How dead letters are grouped. The API, the CLI and the console all use this file, so it imports nothing.

export interface CauseGroup {
  origin: string;
  subscription: string;
  shape: string;
  cause: string;
  count: number;
  oldest: number;
  newest: number;
}

const MASK = '<*>';
// A word, with what is joined to it in a UUID, a date, an address or a number such as 1,024.5.
const WORD = /\w+(?:(?:[-.+@]|(?<=\d),(?=\d))\w+)*/g;
const NUMBER_OR_ID = /[\d@]|^[a-f]{8,}$/i;
// Such as S3 and EC2.
const ACRONYM = /^[A-Z]+\d$/;

/** The most groups that a tally holds. */
const MAX_GROUPS = 20_000;

/** A cause with its numbers and ids masked, so that "Order #17 not found" and "Order #18 not found" are alike. */
export function shapeOf(cause: string): string {
  return cause.replace(WORD, (word) => (NUMBER_OR_ID.test(word) && !ACRONYM.test(word) ? MASK : word));
}

export function groupKey({ origin, subscription, shape }: CauseGroup): string {
  return `${origin.length} ${subscription.length} ${origin}${subscription}${shape}`;
}

/** Adds up groups: those of single dead letters into a page, or those of pages into a whole queue. */
export class CauseTally {
  /** How many dead letters have been added. */
  total = 0;
  /** False once small groups have been forgotten to make room, after which a count may be too low. */
  isExact = true;
  private groups = new Map<string, CauseGroup>();

  get size(): number {
    return this.groups.size;
  }

  has(group: CauseGroup): boolean {
    return this.groups.has(groupKey(group));
  }

  add(group: CauseGroup): void {
    const key = groupKey(group);
    const sum = this.groups.get(key);
    this.total += group.count;
    if (!sum) {
      if (this.size === MAX_GROUPS) this.forgetSmallerHalf();
      this.groups.set(key, { ...group });
      return;
    }
    sum.count += group.count;
    sum.oldest = Math.min(sum.oldest, group.oldest);
    sum.newest = Math.max(sum.newest, group.newest);
    if (sum.cause !== group.cause) sum.cause = sum.shape;
  }

  largestFirst(): CauseGroup[] {
    return [...this.groups.values()].sort((one, other) => other.count - one.count);
  }

  private forgetSmallerHalf(): void {
    const kept = this.largestFirst().slice(0, MAX_GROUPS / 2);
    this.groups = new Map(kept.map((group) => [groupKey(group), group]));
    this.isExact = false;
  }
}
