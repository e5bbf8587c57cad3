/** Adds to a list that mostly has one item. A push to an empty array would make room for seventeen. */
export function append<Item>(list: Item[] | undefined, item: Item): Item[] {
  if (!list) return [item];
  list.push(item);
  return list;
}

/** A binary search: the first index from `low` up to `high` that is not before what is sought, or else `high`. */
export function lowerBound(low: number, high: number, isBefore: (index: number) => boolean): number {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}
