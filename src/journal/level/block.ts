import { byKey, Cursor, type Item, ItemKind, ifWellFormed, sift } from './items.ts';

// A block of a table is items, the offsets of those that share no prefix with the one before (4 each), and their count.
// An item is three lengths (shared key, own key, value), the rest of its key, and its value.
const OFFSET_BYTES = 4;
// Far more than a block of our size has, so a larger count is itself the damage.
const MOST_RESTARTS = 1024;

/** A key in a table ends in its kind (1) and sequence (7). */
export const TRAILER_BYTES = 8;

const restartCount = (block: Buffer): number => block.readUInt32LE(block.length - OFFSET_BYTES);

/** Throws a RangeError if the block is not well formed. In an index, even a deleted key has a value: its block's place. */
export function blockItems(block: Buffer, isIndex = false): Item[] {
  const end = block.length - OFFSET_BYTES * (restartCount(block) + 1);
  if (end < 0) throw new RangeError('A block has more offsets than bytes.');
  return readItems(block.subarray(0, end), [], isIndex);
}

/** What can be believed of a block that fails its checksum, in order. Its keys should lie from `first` to `last`. */
export function damagedBlockItems(block: Buffer, [first, last]: [string, string]): ReturnType<typeof sift> {
  const items = ifWellFormed(() => blockItems(block));
  const isInPlace = (item: Item, index: number, all: Item[]): boolean =>
    item.key >= first && item.key <= last && (index === 0 || byKey(all[index - 1] as Item, item) < 0);
  if (items?.every(isInPlace)) {
    const sifted = sift(items, true);
    if (sifted.isInValues) return sifted;
  }

  // A wrong length derails the reading, which can begin again at each offset.
  const found: Item[] = [];
  const starts = [0, ...(ifWellFormed(() => restartsOf(block)) ?? [])];
  starts.forEach((start, index) => {
    ifWellFormed(() => readItems(block.subarray(start, starts[index + 1]), found));
  });
  return sift(found.sort(byKey), false);
}

function restartsOf(block: Buffer): number[] {
  const count = restartCount(block);
  if (count > MOST_RESTARTS) return [];
  const at = block.length - OFFSET_BYTES * (count + 1);
  return Array.from({ length: count }, (_, index) => block.readUInt32LE(at + index * OFFSET_BYTES));
}

function readItems(bytes: Buffer, into: Item[], isIndex = false): Item[] {
  let whole = '';
  for (const cursor = new Cursor(bytes); !cursor.isDone; ) {
    const [shared, own, length] = [cursor.varint(), cursor.varint(), cursor.varint()];
    if (shared > whole.length) throw new RangeError('A key shares more than there is.');
    whole = whole.slice(0, shared) + cursor.text(own);
    const end = whole.length - TRAILER_BYTES;
    const kind = whole.charCodeAt(end);
    if (end < 0 || kind > ItemKind.value) throw new RangeError('A key has no kind.');
    let sequence = 0;
    for (let at = whole.length - 1; at > end; at--) sequence = sequence * 256 + whole.charCodeAt(at);
    const value = cursor.bytes(length);
    into.push({ key: whole.slice(0, end), sequence, value: isIndex || kind === ItemKind.value ? value : undefined });
  }
  return into;
}
