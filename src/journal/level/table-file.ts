import { type Damage, isSound } from '../damage.ts';
import { END } from '../keys.ts';
import { blockItems, damagedBlockItems } from './block.ts';
import { CRC_START, crcWith, levelChecksum, masked } from './crc32c.ts';
import { Cursor, type Item, ifWellFormed } from './items.ts';
import type { Table } from './manifest.ts';

// A table is blocks of items, a filter, a block that points to the filter, an index, and a footer that points to those
// two. Each block is followed by its compression (1), which we never use, and a checksum (4).
const FOOTER_BYTES = 48;
const MAGIC = 0xdb4775248b80fb57n;
const SEAL_BYTES = 5;

/** A stretch of a table. Its items are decoded only if they are asked for. */
export interface Block {
  bytes: number;
  items(): Item[];
  damage?: Damage;
}

interface Place {
  at: number;
  length: number;
}

const placeAt = (cursor: Cursor): Place => ({ at: cursor.varint(), length: cursor.varint() });
const contentOf = (file: Buffer, { at, length }: Place): Buffer => file.subarray(at, at + length);

function isSealed(file: Buffer, { at, length }: Place): boolean {
  if (length < 0 || at + length + SEAL_BYTES > file.length) return false;
  return levelChecksum(file.subarray(at, at + length + 1)) === file.readUInt32LE(at + length + 1);
}

/** Checks a table against the checksums that LevelDB writes and never reads. Gives all that can be believed of it. */
export function* tableBlocks(file: Buffer, { name, keys = ['', END] }: Table): Generator<Block> {
  const index = ifWellFormed(() => readIndex(file));
  if (!index) {
    const what = file.length === 0 ? `${name} is missing or empty` : `${name} is cut off, or its index is damaged`;
    yield { bytes: 0, items: () => [], damage: { what, isFatal: true } };
    return yield* blocksWithoutIndex(file);
  }
  let first = keys[0];
  for (const { place, last } of index.blocks) {
    const content = contentOf(file, place);
    // The last key in an index is rounded up, and may lie well past the table's.
    const range: [string, string] = [first, place === index.blocks.at(-1)?.place ? keys[1] : last];
    if (isSealed(file, place)) {
      // A compaction copies damage into a block whose checksum is right.
      const items = (): Item[] => ifWellFormed(() => blockItems(content)) ?? damagedBlockItems(content, range).items;
      yield { bytes: place.length, items };
    } else {
      const { items, isInValues } = damagedBlockItems(content, range);
      const what = `bytes ${place.at} to ${place.at + place.length} of ${name} fail their checksum`;
      yield { bytes: place.length, items: () => items, damage: { what, isFatal: !isInValues } };
    }
    first = last;
  }
  if (!index.isFilterSound) {
    const what = `the filter of ${name} fails its checksum, which loses nothing but can hide records from the broker`;
    yield { bytes: 0, items: () => [], damage: { what, isFatal: true } };
  }
}

function readIndex(file: Buffer): { blocks: { place: Place; last: string }[]; isFilterSound: boolean } | undefined {
  if (file.readBigUInt64LE(file.length - 8) !== MAGIC) return undefined;
  const footer = new Cursor(file.subarray(-FOOTER_BYTES));
  const [pointer, index] = [placeAt(footer), placeAt(footer)];
  if (!isSealed(file, index)) return undefined;
  const blocks = blockItems(contentOf(file, index), true).map(({ key, value }) => ({
    place: placeAt(new Cursor(value as Buffer)),
    last: key,
  }));
  const final = blocks.at(-1)?.place;
  const filterAt = final ? final.at + final.length + SEAL_BYTES : 0;
  const filter = { at: filterAt, length: pointer.at - SEAL_BYTES - filterAt };
  return { blocks, isFilterSound: isSealed(file, pointer) && isSealed(file, filter) };
}

/** A block ends where the next four bytes are the checksum of all since the last one. */
function* blocksWithoutIndex(file: Buffer): Generator<Block> {
  let crc = CRC_START;
  for (let start = 0, at = 0; at + SEAL_BYTES <= file.length; at++) {
    crc = crcWith(crc, file[at] as number);
    if (file[at] !== 0 || masked(crc) !== file.readUInt32LE(at + 1)) continue;
    const items = ifWellFormed(() => blockItems(file.subarray(start, at))) ?? [];
    // The filter and the index are found this way too, but hold no values of ours.
    const isOurs = items.every(({ value }) => !value) || items.some(({ key, value }) => value && isSound(key, value));
    if (isOurs) yield { bytes: at - start, items: () => items };
    start = at + SEAL_BYTES;
    at = start - 1;
    crc = CRC_START;
  }
}
