import { BusyMap } from '../runtime/busy-map.ts';

// About what the store adds to a value: its key, its checksum and a pointer.
const STORED_KEY_BYTES = 64;

export interface KeyChange {
  /** Undefined deletes the key. */
  value: Buffer | undefined;
  /** The store has no such key, so deleting it leaves nothing to write. */
  isNew: boolean;
  /** It is not in the log, and a crash forgets it. */
  isVolatile: boolean;
  /** What a deletion leaves dead on disk. */
  deadBytes: number;
}

/**
 * The changes since the last checkpoint. Most messages are acknowledged before the next one, cancel out here,
 * and never get a key of their own in the store.
 */
export class Recent {
  readonly shelves = new Map<string, BusyMap<string, KeyChange>>();
  count = 0;
  bytes = 0;
  /** What the deletions will free. Until they are saved, the store goes on copying that as it compacts. */
  deadBytes = 0;
  /** The changes after that next checkpoint. A read follows this chain to catch up with all since it began. */
  later: Recent | undefined;

  /** About what these changes will take in the store. */
  get storedBytes(): number {
    return this.bytes + this.count * STORED_KEY_BYTES;
  }

  find(shelf: string, slot: string): KeyChange | undefined {
    return this.shelves.get(shelf)?.get(slot);
  }

  /** `isNew` and `isVolatile` count only for a key that has no change here yet. */
  set(shelf: string, slot: string, value: Buffer, isNew: boolean, isVolatile: boolean): KeyChange {
    const slots = this.slotsOf(shelf);
    let change = slots.get(slot);
    if (change) {
      this.bytes -= change.value?.length ?? 0;
      change.value = value;
    } else {
      change = { value, isNew, isVolatile, deadBytes: 0 };
      slots.set(slot, change);
      this.count++;
    }
    this.bytes += value.length;
    return change;
  }

  /** Returns whether the key may be on disk, in the log or on its own. */
  delete(shelf: string, slot: string, deadBytes: number): boolean {
    const slots = this.slotsOf(shelf);
    const change = slots.get(slot);
    if (change) {
      this.bytes -= change.value?.length ?? 0;
      this.count--;
      if (change.isNew) {
        slots.delete(slot);
        return !change.isVolatile;
      }
    }
    slots.set(slot, { value: undefined, isNew: false, isVolatile: false, deadBytes });
    this.deadBytes += deadBytes;
    this.count++;
    return true;
  }

  /** The newest change to a key, here or later. */
  latest(shelf: string, slot: string): KeyChange | undefined {
    return this.later?.latest(shelf, slot) ?? this.find(shelf, slot);
  }

  /** The newest values of the slots from `from` up to `to`, here or later. */
  between(shelf: string, from: string, to: string): Map<string, Buffer | undefined> {
    const values = new Map<string, Buffer | undefined>();
    for (let recent: Recent | undefined = this; recent; recent = recent.later) {
      recent.shelves.get(shelf)?.entries.forEach((change, slot) => {
        if (slot >= from && slot < to) values.set(slot, change.value);
      });
    }
    return values;
  }

  private slotsOf(shelf: string): BusyMap<string, KeyChange> {
    let slots = this.shelves.get(shelf);
    if (!slots) {
      slots = new BusyMap();
      this.shelves.set(shelf, slots);
    }
    return slots;
  }
}
