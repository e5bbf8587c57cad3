import { isSound } from '../damage.ts';
import { readPointer } from './pointer.ts';

/** One version of a key, as LevelDB keeps it. The highest sequence wins. */
export interface Item {
  key: string;
  sequence: number;
  /** Undefined deletes the key. */
  value: Buffer | undefined;
}

export const ItemKind = { deletion: 0, value: 1 } as const;

export const byKey = (a: Item, b: Item): number => (a.key === b.key ? b.sequence - a.sequence : a.key < b.key ? -1 : 1);

/** Reads LevelDB's encodings in turn. Throws a RangeError past the end. */
export class Cursor {
  constructor(
    private readonly source: Buffer,
    private at = 0,
  ) {}

  get isDone(): boolean {
    return this.at >= this.source.length;
  }

  varint(): number {
    let number = 0;
    for (let scale = 1; scale < 2 ** 64; scale *= 128) {
      const byte = this.source.readUInt8(this.at++);
      number += (byte & 127) * scale;
      if (byte < 128) return number;
    }
    throw new RangeError('A number is too long.');
  }

  bytes(length = this.varint()): Buffer {
    return this.source.subarray(this.skip(length), this.at);
  }

  text(length = this.varint()): string {
    return this.source.toString('latin1', this.skip(length), this.at);
  }

  private skip(length: number): number {
    this.at += length;
    if (this.at > this.source.length) throw new RangeError('A length goes past the end.');
    return this.at - length;
  }
}

/** What `read` gives, or undefined if it meets bytes that are not well formed. */
export function ifWellFormed<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/**
 * What can be believed of bytes that fail LevelDB's checksum. If they are well formed and one of our own checksums
 * fails too, then that value is where the damage lies, and the rest stands. Otherwise it may lie in a key or a deletion,
 * and only values that vouch for themselves are kept: a message that comes twice is better than one deleted by mistake.
 */
export function sift(items: Item[], isWellFormed: boolean): { items: Item[]; isInValues: boolean } {
  const vouched = items.filter(({ key, value }) => value && (isSound(key, value) || readPointer(value)));
  const isInValues = isWellFormed && items.filter(({ value }) => value).length > vouched.length;
  return { items: isInValues ? items : vouched, isInValues };
}
