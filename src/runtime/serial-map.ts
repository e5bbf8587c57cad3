// One less than a power of two, so that keys which rise by twos or fours still use every slot.
const LEAST_SLOTS = 3;
const LEAST_SHRUNK_SLOTS = 63;
const LEAST_DELETIONS = 256;

/**
 * A map for entries that come and go by the million, under keys that rise: numbers, or strings that end with an encoded
 * one. The key itself says which slot to use, so nothing is hashed, and neighbours lie together in memory. A key whose
 * slot is taken goes into a Map, so any keys will do. The entries are in no particular order.
 */
export class SerialMap<Key extends number | string, Value> {
  size = 0;
  /** A key, its value, the next key, and so on. */
  private slots = emptySlots<Key | Value>(LEAST_SLOTS);
  private others: Map<Key, Value> | undefined = undefined;
  private deletionsFromOthers = 0;

  get(key: Key): Value | undefined {
    const at = this.slotOf(key);
    return this.holds(at, key) ? (this.slots[at + 1] as Value) : this.others?.get(key);
  }

  /** For a key that it does not have. */
  add(key: Key, value: Value): void {
    const slotCount = this.slots.length >> 1;
    if (++this.size > slotCount / 2 && this.slots[this.slotOf(key)] !== undefined) this.resize(4 * slotCount + 3);
    this.place(key, value);
  }

  set(key: Key, value: Value): void {
    this.delete(key);
    this.add(key, value);
  }

  delete(key: Key): void {
    const { slots } = this;
    const at = this.slotOf(key);
    if (this.holds(at, key)) {
      slots[at] = undefined;
      slots[at + 1] = undefined;
    } else if (!this.deleteFromOthers(key)) {
      return;
    }
    const slotCount = slots.length >> 1;
    if (--this.size < slotCount / 32 && slotCount > LEAST_SHRUNK_SLOTS) this.resize(slotCount >> 2);
  }

  *[Symbol.iterator](): Generator<[Key, Value]> {
    const { slots } = this;
    for (let at = 0; at < slots.length; at += 2) {
      if (slots[at] !== undefined) yield [slots[at] as Key, slots[at + 1] as Value];
    }
    if (this.others) yield* this.others;
  }

  /** As iterating, but faster. */
  forEach(visit: (value: Value, key: Key) => void): void {
    const { slots, others } = this;
    for (let at = 0; at < slots.length; at += 2)
      if (slots[at] !== undefined) visit(slots[at + 1] as Value, slots[at] as Key);
    others?.forEach(visit);
  }

  private slotOf(key: Key): number {
    return 2 * ((typeof key === 'number' ? key & 0xffffff : lastThreeBytes(key)) % (this.slots.length >> 1));
  }

  private holds(at: number, key: Key): boolean {
    const held = this.slots[at];
    return held !== undefined && held === key;
  }

  private place(key: Key, value: Value): void {
    const { slots } = this;
    const at = this.slotOf(key);
    if (slots[at] === undefined) {
      slots[at] = key;
      slots[at + 1] = value;
    } else {
      this.others ??= new Map();
      this.others.set(key, value);
    }
  }

  // When V8 rebuilds a Map's hash table, the old table points to the new. So one old table that awaits a full garbage
  // collection keeps all later ones, and their entries, from being freed. A copy now and then ends that chain.
  private deleteFromOthers(key: Key): boolean {
    const { others } = this;
    if (!others?.delete(key)) return false;
    if (others.size > 0 && ++this.deletionsFromOthers < LEAST_DELETIONS + 4 * others.size) return true;
    this.deletionsFromOthers = 0;
    this.others = others.size > 0 ? new Map(others) : undefined;
    return true;
  }

  private resize(slotCount: number): void {
    const { slots, others } = this;
    this.slots = emptySlots(slotCount);
    this.others = undefined;
    for (let at = 0; at < slots.length; at += 2)
      if (slots[at] !== undefined) this.place(slots[at] as Key, slots[at + 1] as Value);
    if (others) for (const [key, value] of others) this.place(key, value);
  }
}

/** A copy of the entries, the lowest number first. */
export function inOrder<Value>(map: SerialMap<number, Value> | undefined): [number, Value][] {
  return [...(map ?? [])].sort(([one], [other]) => one - other);
}

function emptySlots<Item>(count: number): (Item | undefined)[] {
  return new Array<Item | undefined>(2 * count).fill(undefined);
}

function lastThreeBytes(key: string): number {
  const { length } = key;
  return length < 3
    ? 0
    : ((key.charCodeAt(length - 3) << 16) | (key.charCodeAt(length - 2) << 8) | key.charCodeAt(length - 1)) & 0xffffff;
}
