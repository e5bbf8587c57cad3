import { crc32 } from 'node:zlib';
import { CHECKSUM_BYTES } from '../checksum.ts';
import { NUMBER_BYTES } from '../keys.ts';

/** Where a value lies in a value file. LevelDB has this under its key. */
export interface Pointer {
  file: number;
  at: number;
  bytes: number;
}

// It is its three numbers and their checksum, which tells it from a value of that size. The value's own covers the key.
const FIELD_BYTES = 3 * NUMBER_BYTES;

export function writePointer({ file, at, bytes }: Pointer): Buffer {
  const stored = Buffer.allocUnsafe(FIELD_BYTES + CHECKSUM_BYTES);
  stored.writeUIntLE(file, 0, NUMBER_BYTES);
  stored.writeUIntLE(at, NUMBER_BYTES, NUMBER_BYTES);
  stored.writeUIntLE(bytes, 2 * NUMBER_BYTES, NUMBER_BYTES);
  stored.writeUInt32LE(crc32(stored.subarray(0, FIELD_BYTES)), FIELD_BYTES);
  return stored;
}

/** Undefined for a value that LevelDB holds itself. */
export function readPointer(stored: Buffer): Pointer | undefined {
  if (stored.length !== FIELD_BYTES + CHECKSUM_BYTES) return undefined;
  if (stored.readUInt32LE(FIELD_BYTES) !== crc32(stored.subarray(0, FIELD_BYTES))) return undefined;
  return {
    file: stored.readUIntLE(0, NUMBER_BYTES),
    at: stored.readUIntLE(NUMBER_BYTES, NUMBER_BYTES),
    bytes: stored.readUIntLE(2 * NUMBER_BYTES, NUMBER_BYTES),
  };
}
