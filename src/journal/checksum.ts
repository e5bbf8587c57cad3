import { crc32 } from 'node:zlib';
import { FORMAT_KEY } from './keys.ts';

// LevelDB does not verify what it reads, so each value ends in a checksum of itself and its key.
export const CHECKSUM_BYTES = 4;

/** The starting value for the checksum of a value under `key`. */
export const checksumOfKey = (key: string): number => crc32(key);

/** Extends a checksum over the next part of a value. */
export function updateChecksum(earlier: number, part: Buffer): number {
  // zlib answers 0 for an empty buffer that has no memory behind it, whatever the starting value.
  return part.length === 0 ? earlier : crc32(part, earlier);
}

const checksum = (key: string, value: Buffer): number => updateChecksum(checksumOfKey(key), value);

/** The value followed by its checksum. It is written into `stored`, which must have exactly that length. */
export function withChecksum(
  key: string,
  value: Buffer,
  stored: Buffer = Buffer.allocUnsafe(value.length + CHECKSUM_BYTES),
): Buffer {
  stored.set(value);
  stored.writeUInt32LE(checksum(key, value), value.length);
  return stored;
}

/** Appends a checksum to the first `length` bytes of `buffer`, which has room after them, without copying. */
export function addChecksumInPlace(key: string, buffer: Buffer, length: number): Buffer {
  buffer.writeUInt32LE(checksum(key, buffer.subarray(0, length)), length);
  return buffer.subarray(0, length + CHECKSUM_BYTES);
}

/** The value, or undefined if it is damaged. */
export function withoutChecksum(key: string, stored: Buffer): Buffer | undefined {
  const length = stored.length - CHECKSUM_BYTES;
  if (length < 0) return undefined;
  const value = stored.subarray(0, length);
  return stored.readUInt32LE(length) === checksum(key, value) ? value : undefined;
}

/** Whether a stored entry passes its checksum. The format version has none. */
export function isSound(key: string, stored: Buffer): boolean {
  return key === FORMAT_KEY || withoutChecksum(key, stored) !== undefined;
}
