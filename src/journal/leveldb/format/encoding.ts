import { isSound } from '../../checksum.ts';
import { readPointer } from '../value-file.ts';

/** One version of a key, as LevelDB keeps it. The version with the highest sequence number is the current one. */
export interface KeyVersion {
  key: string;
  sequence: number;
  /** Undefined deletes the key. */
  value: Buffer | undefined;
}

export const VersionKind = { deletion: 0, value: 1 } as const;

export const byKeyThenNewest = (a: KeyVersion, b: KeyVersion): number =>
  a.key === b.key ? b.sequence - a.sequence : a.key < b.key ? -1 : 1;

/** Reads LevelDB's encodings in turn. Throws a RangeError past the end. */
export class ByteReader {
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
 * Which versions to keep from bytes that fail LevelDB's checksum. If they are well formed and one of Hoofbeat's own
 * checksums fails too, the damage is in that value, and all are kept. Otherwise it may be in a key or a deletion, so
 * only values that pass their own checksums are kept: a repeated message is better than one deleted by mistake.
 */
export function trustedVersions(
  versions: KeyVersion[],
  isWellFormed: boolean,
): { versions: KeyVersion[]; isDamageInValues: boolean } {
  const withOwnChecksum = versions.filter(({ key, value }) => value && (isSound(key, value) || readPointer(value)));
  const isDamageInValues = isWellFormed && versions.filter(({ value }) => value).length > withOwnChecksum.length;
  return { versions: isDamageInValues ? versions : withOwnChecksum, isDamageInValues };
}

/** A key in a table ends in its kind (1) and sequence (7). */
export const KEY_TRAILER_BYTES = 8;

// LevelDB's checksum is CRC-32C, which zlib lacks. This takes eight bytes at a step, with a table for each.
const POLYNOMIAL = 0x82f63b78;
const MASK = 0xa282ead8;

const TABLES = new Int32Array(8 * 256);
for (let index = 0; index < TABLES.length; index++) {
  let crc = index < 256 ? index : (TABLES[index - 256] as number);
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
  TABLES[index] = crc;
}

const lookUp = (table: number, byte: number): number => TABLES[(table << 8) | (byte & 255)] as number;

export const CRC_START = -1;

export function crcWith(crc: number, byte: number): number {
  return (crc >>> 8) ^ lookUp(0, crc ^ byte);
}

/** A finished checksum as LevelDB stores it. */
export function masked(crc: number): number {
  return (((~crc >>> 15) | (~crc << 17)) + MASK) >>> 0;
}

export function levelChecksum(bytes: Buffer): number {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let crc = CRC_START;
  let at = 0;
  for (const last = bytes.length - 8; at <= last; at += 8) {
    const low = crc ^ words.getInt32(at, true);
    const high = words.getInt32(at + 4, true);
    crc = lookUp(7, low) ^ lookUp(6, low >>> 8) ^ lookUp(5, low >>> 16) ^ lookUp(4, low >>> 24);
    crc ^= lookUp(3, high) ^ lookUp(2, high >>> 8) ^ lookUp(1, high >>> 16) ^ lookUp(0, high >>> 24);
  }
  for (; at < bytes.length; at++) crc = crcWith(crc, bytes[at] as number);
  return masked(crc);
}
