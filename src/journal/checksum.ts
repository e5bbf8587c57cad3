import { crc32 } from 'node:zlib';

// LevelDB does not verify what it reads, so each value ends in a checksum of itself and its key.
export const CHECKSUM_BYTES = 4;

/** Where the checksum of a value under `key` starts from. */
export const checksumOfKey = (key: string): number => crc32(key);

/** Takes in the next part of a value. */
export function checksumAfter(earlier: number, part: Buffer): number {
  // zlib answers 0 for an empty buffer that has no memory behind it, whatever the starting value.
  return part.length === 0 ? earlier : crc32(part, earlier);
}

const checksum = (key: string, value: Buffer): number => checksumAfter(checksumOfKey(key), value);

/** `stored` is just large enough. */
export function sealed(
  key: string,
  value: Buffer,
  stored: Buffer = Buffer.allocUnsafe(value.length + CHECKSUM_BYTES),
): Buffer {
  stored.set(value);
  stored.writeUInt32LE(checksum(key, value), value.length);
  return stored;
}

/** Seals the first `length` bytes of `buffer`, which has room after them, without copying. */
export function sealedInPlace(key: string, buffer: Buffer, length: number): Buffer {
  buffer.writeUInt32LE(checksum(key, buffer.subarray(0, length)), length);
  return buffer.subarray(0, length + CHECKSUM_BYTES);
}

/** The value, or undefined if it is damaged. */
export function unsealed(key: string, stored: Buffer): Buffer | undefined {
  const length = stored.length - CHECKSUM_BYTES;
  if (length < 0) return undefined;
  const value = stored.subarray(0, length);
  return stored.readUInt32LE(length) === checksum(key, value) ? value : undefined;
}
