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
