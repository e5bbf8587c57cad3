import { SerialMap } from '../runtime/serial-map.ts';

// About what the store adds to a value: its key, its checksum and a pointer.
const STORED_KEY_BYTES = 64;

export interface KeyChange {
  /** Undefined deletes the key. */
  value: Buffer | undefined;
  /** The store has no such key, so deleting it leaves nothing to write. */
  isNew: boolean;
  /** It is not in the log, and a crash forgets it. */
  isVolatile: boolean;
  /** For a deletion, about the size of the value that it turns into garbage on disk. */
  deadBytes: number;
}

/**
 * The changes since the last checkpoint. Most messages are acknowledged before the next one, cancel out here,
 * and never get a key of their own in the store.
 */
export class Memtable {
  readonly prefixes = new Map<string, SerialMap<string, KeyChange>>();
  count = 0;
  bytes = 0;
  /** What the deletions will free. Until they are saved, the store goes on copying that as it compacts. */
  deadBytes = 0;
  /**
   * The memtable that took over when a checkpoint began to save this one. A read follows this chain to see every change
   * made since the read began.
   */
  later: Memtable | undefined;

  /** About what these changes will take in the store. */
  get storedBytes(): number {
    return this.bytes + this.count * STORED_KEY_BYTES;
  }

  find(prefix: string, suffix: string): KeyChange | undefined {
    return this.prefixes.get(prefix)?.get(suffix);
  }

  /** `isNew` and `isVolatile` count only for a key that has no change here yet. */
  set(prefix: string, suffix: string, value: Buffer, isNew: boolean, isVolatile: boolean): KeyChange {
    const suffixes = this.suffixesOf(prefix);
    let change = suffixes.get(suffix);
    if (change) {
      this.bytes -= change.value?.length ?? 0;
      change.value = value;
    } else {
      change = { value, isNew, isVolatile, deadBytes: 0 };
      suffixes.add(suffix, change);
      this.count++;
    }
    this.bytes += value.length;
    return change;
  }

  /** Returns whether the key may be on disk, in the log or on its own. */
  delete(prefix: string, suffix: string, deadBytes: number): boolean {
    const suffixes = this.suffixesOf(prefix);
    const change = suffixes.get(suffix);
    if (change) {
      this.bytes -= change.value?.length ?? 0;
      this.count--;
      suffixes.delete(suffix);
      if (change.isNew) return !change.isVolatile;
    }
    suffixes.add(suffix, { value: undefined, isNew: false, isVolatile: false, deadBytes });
    this.deadBytes += deadBytes;
    this.count++;
    return true;
  }

  /** The newest change to a key, here or later. */
  latest(prefix: string, suffix: string): KeyChange | undefined {
    return this.later?.latest(prefix, suffix) ?? this.find(prefix, suffix);
  }

  /** The newest values of the suffixes from `from` up to `to`, here or later. */
  between(prefix: string, from: string, to: string): Map<string, Buffer | undefined> {
    const values = new Map<string, Buffer | undefined>();
    for (let memtable: Memtable | undefined = this; memtable; memtable = memtable.later) {
      memtable.prefixes.get(prefix)?.forEach((change, suffix) => {
        if (suffix >= from && suffix < to) values.set(suffix, change.value);
      });
    }
    return values;
  }

  private suffixesOf(prefix: string): SerialMap<string, KeyChange> {
    let suffixes = this.prefixes.get(prefix);
    if (!suffixes) {
      suffixes = new SerialMap();
      this.prefixes.set(prefix, suffixes);
    }
    return suffixes;
  }
}
