// A key is a shelf and then a slot on it, both strings of bytes. Numbers are big-endian, so that keys sort by them.

export const NUMBER_BYTES = 6;
export const LARGEST_NUMBER = 2 ** 48 - 1;
export const SHELF_BYTES = 1 + NUMBER_BYTES;

/** Sorts after every slot and every key. */
export const END = '\xff\xff\xff\xff\xff\xff\xff\xff';

export function numberSlot(number: number): string {
  const high = Math.floor(number / 2 ** 32);
  const low = number >>> 0;
  return String.fromCharCode(high >>> 8, high & 255, low >>> 24, (low >>> 16) & 255, (low >>> 8) & 255, low & 255);
}

export function numberAt(key: string, start = 0): number {
  let number = 0;
  for (let at = start; at < start + NUMBER_BYTES; at++) number = number * 256 + key.charCodeAt(at);
  return number;
}

const shelf = (letter: string, id = 0): string => letter + numberSlot(id);

/** Every shelf of the store. The bulky ones come first, so that the busy small ones do not lie between them. */
export const Shelf = {
  bodies: shelf('B'),
  messagesOf: (queueId: number): string => shelf('M', queueId),
  schedules: shelf('S'),
  usersDeadLetters: shelf('d'),
  holders: shelf('h'),
  idempotencyKeys: shelf('i'),
  packedNames: shelf('n'),
  packedQueues: shelf('p'),
  queues: shelf('q'),
  tallies: shelf('r'),
  timers: shelf('t'),
  usage: shelf('u'),
  log: shelf('w'),
  state: shelf('x'),
} as const;

export const STATE_KEY = `${Shelf.state}state`;

/** Holds the format version as plain digits, with no checksum, so that every version can read it. */
export const FORMAT_KEY = `${Shelf.state}format`;
export const FORMAT_VERSION = 3;

/** A key as an operator can read it. */
export function printableKey(key: string): string {
  return `${key[0]}:${Buffer.from(key.slice(1), 'latin1').toString('hex')}`;
}
