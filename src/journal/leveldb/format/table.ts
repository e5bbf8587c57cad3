import { isSound } from '../../checksum.ts';
import type { Damage } from '../../damage.ts';
import { END } from '../../keys.ts';
import {
  ByteReader,
  byKeyThenNewest,
  CRC_START,
  crcWith,
  ifWellFormed,
  KEY_TRAILER_BYTES,
  type KeyVersion,
  levelChecksum,
  masked,
  trustedVersions,
  VersionKind,
} from './encoding.ts';
import type { Table } from './manifest.ts';

// A table is data blocks, a filter, a block that points to the filter, an index, and a footer that points to those two
// (LevelDB's doc/table_format.md). Each block is followed by its compression (1), which is off here, and a checksum
// (4).
const FOOTER_BYTES = 48;
const MAGIC = 0xdb4775248b80fb57n;
const BLOCK_TRAILER_BYTES = 5;

/** One block of a table. Its versions are decoded only if they are asked for. */
export interface Block {
  bytes: number;
  versions(): KeyVersion[];
  damage?: Damage;
}

interface BlockHandle {
  at: number;
  length: number;
}

const readHandle = (reader: ByteReader): BlockHandle => ({ at: reader.varint(), length: reader.varint() });
const contentOf = (file: Buffer, { at, length }: BlockHandle): Buffer => file.subarray(at, at + length);

function hasRightChecksum(file: Buffer, { at, length }: BlockHandle): boolean {
  if (length < 0 || at + length + BLOCK_TRAILER_BYTES > file.length) return false;
  return levelChecksum(file.subarray(at, at + length + 1)) === file.readUInt32LE(at + length + 1);
}

/** Checks a table against the checksums that LevelDB writes and never reads, and gives every block that can be read. */
export function* tableBlocks(file: Buffer, { name, keys = ['', END] }: Table): Generator<Block> {
  const index = ifWellFormed(() => readIndex(file));
  if (!index) {
    const what = file.length === 0 ? `${name} is missing or empty` : `${name} is cut off, or its index is damaged`;
    yield { bytes: 0, versions: () => [], damage: { what, isFatal: true } };
    return yield* blocksWithoutIndex(file);
  }
  let first = keys[0];
  for (const { handle, last } of index.blocks) {
    const content = contentOf(file, handle);
    // The last key in an index is rounded up, and may lie well past the table's.
    const range: [string, string] = [first, handle === index.blocks.at(-1)?.handle ? keys[1] : last];
    if (hasRightChecksum(file, handle)) {
      // A compaction copies damage into a block whose checksum is right.
      const versions = (): KeyVersion[] =>
        ifWellFormed(() => blockVersions(content)) ?? damagedBlockVersions(content, range).versions;
      yield { bytes: handle.length, versions };
    } else {
      const { versions, isDamageInValues } = damagedBlockVersions(content, range);
      const what = `bytes ${handle.at} to ${handle.at + handle.length} of ${name} fail their checksum`;
      yield { bytes: handle.length, versions: () => versions, damage: { what, isFatal: !isDamageInValues } };
    }
    first = last;
  }
  if (!index.isFilterSound) {
    const what = `the filter of ${name} fails its checksum, which loses nothing but can hide records from the broker`;
    yield { bytes: 0, versions: () => [], damage: { what, isFatal: true } };
  }
}

function readIndex(
  file: Buffer,
): { blocks: { handle: BlockHandle; last: string }[]; isFilterSound: boolean } | undefined {
  if (file.readBigUInt64LE(file.length - 8) !== MAGIC) return undefined;
  const footer = new ByteReader(file.subarray(-FOOTER_BYTES));
  const [pointer, index] = [readHandle(footer), readHandle(footer)];
  if (!hasRightChecksum(file, index)) return undefined;
  const blocks = blockVersions(contentOf(file, index), true).map(({ key, value }) => ({
    handle: readHandle(new ByteReader(value as Buffer)),
    last: key,
  }));
  const final = blocks.at(-1)?.handle;
  const filterAt = final ? final.at + final.length + BLOCK_TRAILER_BYTES : 0;
  const filter = { at: filterAt, length: pointer.at - BLOCK_TRAILER_BYTES - filterAt };
  return { blocks, isFilterSound: hasRightChecksum(file, pointer) && hasRightChecksum(file, filter) };
}

/** A block ends where the next four bytes are the checksum of all since the last one. */
function* blocksWithoutIndex(file: Buffer): Generator<Block> {
  let crc = CRC_START;
  for (let start = 0, at = 0; at + BLOCK_TRAILER_BYTES <= file.length; at++) {
    crc = crcWith(crc, file[at] as number);
    if (file[at] !== 0 || masked(crc) !== file.readUInt32LE(at + 1)) continue;
    const versions = ifWellFormed(() => blockVersions(file.subarray(start, at))) ?? [];
    // The filter and the index are found this way too, but hold no values of ours.
    const isOurs =
      versions.every(({ value }) => !value) || versions.some(({ key, value }) => value && isSound(key, value));
    if (isOurs) yield { bytes: at - start, versions: () => versions };
    start = at + BLOCK_TRAILER_BYTES;
    at = start - 1;
    crc = CRC_START;
  }
}

// A block of a table is key versions, then the offsets of those that share no prefix with the one before (4 each), then
// the count of offsets. A version is three lengths (shared key, own key, value), the rest of its key, and its value.
const OFFSET_BYTES = 4;
// Far more than a block of our size has, so a larger count is itself the damage.
const MOST_RESTARTS = 1024;

const restartCount = (block: Buffer): number => block.readUInt32LE(block.length - OFFSET_BYTES);

/**
 * Throws a RangeError if the block is not well formed. In an index, even a deleted key has a value: its block's handle.
 */
function blockVersions(block: Buffer, isIndex = false): KeyVersion[] {
  const end = block.length - OFFSET_BYTES * (restartCount(block) + 1);
  if (end < 0) throw new RangeError('A block has more offsets than bytes.');
  return readVersions(block.subarray(0, end), [], isIndex);
}

/**
 * The versions that can be trusted in a block that fails its checksum, in order. Its keys should lie from `first` to
 * `last`.
 */
function damagedBlockVersions(block: Buffer, [first, last]: [string, string]): ReturnType<typeof trustedVersions> {
  const versions = ifWellFormed(() => blockVersions(block));
  const isInPlace = (version: KeyVersion, index: number, all: KeyVersion[]): boolean =>
    version.key >= first &&
    version.key <= last &&
    (index === 0 || byKeyThenNewest(all[index - 1] as KeyVersion, version) < 0);
  if (versions?.every(isInPlace)) {
    const trusted = trustedVersions(versions, true);
    if (trusted.isDamageInValues) return trusted;
  }

  // A damaged length makes all that follows unreadable, so reading begins again at each of the block's restart offsets.
  const found: KeyVersion[] = [];
  const starts = [0, ...(ifWellFormed(() => restartsOf(block)) ?? [])];
  starts.forEach((start, index) => {
    ifWellFormed(() => readVersions(block.subarray(start, starts[index + 1]), found));
  });
  return trustedVersions(found.sort(byKeyThenNewest), false);
}

function restartsOf(block: Buffer): number[] {
  const count = restartCount(block);
  if (count > MOST_RESTARTS) return [];
  const at = block.length - OFFSET_BYTES * (count + 1);
  return Array.from({ length: count }, (_, index) => block.readUInt32LE(at + index * OFFSET_BYTES));
}

function readVersions(bytes: Buffer, into: KeyVersion[], isIndex = false): KeyVersion[] {
  let whole = '';
  for (const reader = new ByteReader(bytes); !reader.isDone; ) {
    const [shared, own, length] = [reader.varint(), reader.varint(), reader.varint()];
    if (shared > whole.length) throw new RangeError('A key shares more than there is.');
    whole = whole.slice(0, shared) + reader.text(own);
    const end = whole.length - KEY_TRAILER_BYTES;
    const kind = whole.charCodeAt(end);
    if (end < 0 || kind > VersionKind.value) throw new RangeError('A key has no kind.');
    let sequence = 0;
    for (let at = whole.length - 1; at > end; at--) sequence = sequence * 256 + whole.charCodeAt(at);
    const value = reader.bytes(length);
    into.push({ key: whole.slice(0, end), sequence, value: isIndex || kind === VersionKind.value ? value : undefined });
  }
  return into;
}
