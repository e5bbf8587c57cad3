const LEAST_DELETIONS = 256;

/**
 * A Map for entries that come and go by the million. V8 links each table that a Map has outgrown to the next, so once
 * one has survived a collection, all later ones do, with all that they held. Moving to a new Map breaks that chain.
 */
export class BusyMap<Key, Value> {
  private map = new Map<Key, Value>();
  private deletions = 0;

  get entries(): ReadonlyMap<Key, Value> {
    return this.map;
  }

  get(key: Key): Value | undefined {
    return this.map.get(key);
  }

  set(key: Key, value: Value): void {
    this.map.set(key, value);
  }

  delete(key: Key): void {
    this.map.delete(key);
    if (++this.deletions < LEAST_DELETIONS + 4 * this.map.size) return;
    this.deletions = 0;
    this.map = new Map(this.map);
  }
}

/** Adds to a list that mostly has one item. A push to an empty array would make room for seventeen. */
export function append<Item>(list: Item[] | undefined, item: Item): Item[] {
  if (!list) return [item];
  list.push(item);
  return list;
}
