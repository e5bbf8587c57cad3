/** Adds to a list that mostly has one item. A push to an empty array would make room for seventeen. */
export function append<Item>(list: Item[] | undefined, item: Item): Item[] {
  if (!list) return [item];
  list.push(item);
  return list;
}
