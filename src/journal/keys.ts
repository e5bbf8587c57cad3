// A key is a fixed-length prefix, which says what kind of record it is, and then a suffix. Both are strings of bytes.
// Numbers are big-endian, so that keys sort by them.

export const NUMBER_BYTES = 6;
export const LARGEST_NUMBER = 2 ** 48 - 1;
export const PREFIX_BYTES = 1 + NUMBER_BYTES;

export type SplitKey = readonly [prefix: string, suffix: string];

/** Sorts after every suffix and every key. */
export const END = '\xff\xff\xff\xff\xff\xff\xff\xff';

export function encodeNumber(number: number): string {
  const high = Math.floor(number / 2 ** 32);
  const low = number >>> 0;
  return String.fromCharCode(high >>> 8, high & 255, low >>> 24, (low >>> 16) & 255, (low >>> 8) & 255, low & 255);
}

export function decodeNumber(key: string, start = 0): number {
  let number = 0;
  for (let at = start; at < start + NUMBER_BYTES; at++) number = number * 256 + key.charCodeAt(at);
  return number;
}

const prefix = (letter: string, id = 0): string => letter + encodeNumber(id);

/**
 * Every prefix of the store. Those with large values sort first, so that the small keys that change often lie together.
 * Each but `log` needs an entry in core/records/record-kinds.ts.
 */
export const KeyPrefix = {
  bodies: prefix('B'),
  messagesOf: (queueId: number): string => prefix('M', queueId),
  failures: prefix('N'),
  prepared: prefix('P'),
  schedules: prefix('S'),
  usersDeadLetters: prefix('d'),
  holders: prefix('h'),
  idempotencyKeys: prefix('i'),
  scheduleKeys: prefix('j'),
  historyNames: prefix('k'),
  histories: prefix('l'),
  historyTimers: prefix('m'),
  packedNames: prefix('n'),
  producers: prefix('o'),
  packedQueues: prefix('p'),
  queues: prefix('q'),
  counts: prefix('r'),
  timers: prefix('t'),
  usage: prefix('u'),
  recentDeliveries: prefix('v'),
  log: prefix('w'),
  state: prefix('x'),
} as const;

export const STATE_KEY = `${KeyPrefix.state}state`;

/** Is in the state from a restore until the next start. */
export const RESTORED_SUFFIX = 'restored';

/** Holds the format version as plain digits, with no checksum, so that every version can read it. */
export const FORMAT_KEY = `${KeyPrefix.state}format`;
export const FORMAT_VERSION = 3;

/** A key as an operator can read it. */
export function printableKey(key: string): string {
  return `${key[0]}:${Buffer.from(key.slice(1), 'latin1').toString('hex')}`;
}
