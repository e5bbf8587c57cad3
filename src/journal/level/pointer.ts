import { CHECKSUM_BYTES, checksum } from '../checksum.ts';
import { NUMBER_BYTES } from '../keys.ts';

/** Where a value lies in a value file. LevelDB has this under its key. */
export interface Pointer {
  file: number;
  at: number;
  bytes: number;
}

// It is its three numbers and a checksum. That is inverted, so nothing can pass both as a pointer and as a value.
const FIELD_BYTES = 3 * NUMBER_BYTES;

export function writePointer(key: string, { file, at, bytes }: Pointer): Buffer {
  const stored = Buffer.allocUnsafe(FIELD_BYTES + CHECKSUM_BYTES);
  stored.writeUIntLE(file, 0, NUMBER_BYTES);
  stored.writeUIntLE(at, NUMBER_BYTES, NUMBER_BYTES);
  stored.writeUIntLE(bytes, 2 * NUMBER_BYTES, NUMBER_BYTES);
  stored.writeInt32LE(~checksum(key, stored.subarray(0, FIELD_BYTES)), FIELD_BYTES);
  return stored;
}

/** Undefined for a value that LevelDB holds itself. */
export function readPointer(key: string, stored: Buffer): Pointer | undefined {
  if (stored.length !== FIELD_BYTES + CHECKSUM_BYTES) return undefined;
  if (stored.readInt32LE(FIELD_BYTES) !== ~checksum(key, stored.subarray(0, FIELD_BYTES))) return undefined;
  return {
    file: stored.readUIntLE(0, NUMBER_BYTES),
    at: stored.readUIntLE(NUMBER_BYTES, NUMBER_BYTES),
    bytes: stored.readUIntLE(2 * NUMBER_BYTES, NUMBER_BYTES),
  };
}
