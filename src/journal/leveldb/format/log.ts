import { ByteReader, ifWellFormed, type KeyVersion, levelChecksum, trustedVersions, VersionKind } from './encoding.ts';

// A log is blocks of fragments: checksum (4), length (2), kind (1), content. No fragment crosses into the next block
// (LevelDB's doc/log_format.md).
const BLOCK_BYTES = 32_768;
const HEAD_BYTES = 7;
const Fragment = { zeros: 0, whole: 1, first: 2, last: 4 } as const;
// The record of a write is its first sequence number (8), its count (4), and its key versions.
const WRITE_HEAD_BYTES = 12;

export interface LevelRecord {
  bytes: Buffer;
  isSound: boolean;
}

/** The records of a log or a manifest, damaged ones included. One that the end of the file cuts short is left out. */
export function* levelRecords(file: Buffer): Generator<LevelRecord> {
  let parts: Buffer[] = [];
  let isSound = true;
  const finish = (isWhole: boolean): LevelRecord => {
    const record = { bytes: Buffer.concat(parts), isSound: isSound && isWhole };
    parts = [];
    isSound = true;
    return record;
  };

  for (let at = 0; at + HEAD_BYTES <= file.length; ) {
    const blockEnd = at - (at % BLOCK_BYTES) + BLOCK_BYTES;
    const kind = file[at + 6];
    const statedEnd = at + HEAD_BYTES + file.readUInt16LE(at + 4);
    const end = kind === Fragment.zeros ? blockEnd : Math.min(statedEnd, blockEnd);
    if (statedEnd > file.length && statedEnd <= blockEnd) break;
    const isStart = kind === Fragment.whole || kind === Fragment.first;
    if (isStart && parts.length > 0) yield finish(false);
    isSound &&= end === statedEnd && (isStart || parts.length > 0);
    isSound &&= levelChecksum(file.subarray(at + 6, end)) === file.readUInt32LE(at);
    parts.push(file.subarray(at + HEAD_BYTES, end));
    if (kind === Fragment.whole || kind === Fragment.last) yield finish(true);
    at = blockEnd - end < HEAD_BYTES ? blockEnd : end;
  }
  if (!isSound) yield finish(false);
}

/** The sequence numbers that a sound write used. */
export function sequencesOf({ bytes }: LevelRecord): { first: number; last: number } {
  const first = bytes.readUIntLE(0, 6);
  return { first, last: first + bytes.readUInt32LE(8) - 1 };
}

/** The versions of a write that can be trusted. A write names each key once, so they can share one `sequence`. */
export function versionsOfWrite({ bytes, isSound }: LevelRecord, sequence: number): KeyVersion[] {
  const versions: KeyVersion[] = [];
  const isWellFormed = ifWellFormed(() => {
    for (const reader = new ByteReader(bytes, WRITE_HEAD_BYTES); !reader.isDone; ) {
      const kind = reader.varint();
      if (kind > VersionKind.value) return false;
      versions.push({ key: reader.text(), sequence, value: kind === VersionKind.value ? reader.bytes() : undefined });
    }
    return versions.length === bytes.readUInt32LE(8);
  });
  return isSound ? versions : trustedVersions(versions, isWellFormed === true).versions;
}
