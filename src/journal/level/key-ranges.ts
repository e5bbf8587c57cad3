import { PREFIX_BYTES } from '../keys.ts';
import type { KeyRange } from '../store.ts';

/** Takes in a key that sorts after all before it. There is a range for each prefix. */
export function extendRanges(ranges: KeyRange[], key: string): void {
  const last = ranges.at(-1);
  if (last && key.startsWith(last.from.slice(0, PREFIX_BYTES))) last.to = `${key}\0`;
  else ranges.push({ from: key, to: `${key}\0` });
}

/** The same keys, as ranges that are in order and do not overlap. */
export function merged(ranges: readonly KeyRange[]): KeyRange[] {
  const result: KeyRange[] = [];
  for (const { from, to } of ranges.toSorted((a, b) => (a.from < b.from ? -1 : 1))) {
    const last = result.at(-1);
    if (!last || from > last.to) result.push({ from, to });
    else if (to > last.to) last.to = to;
  }
  return result;
}

/** `sorted` is as `merged` gives it. */
export function overlapsAny({ from, to }: KeyRange, sorted: readonly KeyRange[]): boolean {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] as KeyRange).to <= from) low = middle + 1;
    else high = middle;
  }
  return low < sorted.length && (sorted[low] as KeyRange).from < to;
}
