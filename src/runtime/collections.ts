const LEAST_DELETIONS = 256;

/**
 * A Map for entries that come and go by the million. When V8 rebuilds a Map's hash table, the old table points to the new.
 * So one old table that awaits a full garbage collection keeps all later ones, and their entries, from being freed.
 * Copying the entries to a new Map now and then ends that chain.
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
