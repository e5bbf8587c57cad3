import { decodeNumber, encodeNumber, NUMBER_BYTES } from '../../journal/keys.ts';

// The suffix of a message's key is its priority and then its number, so that keys sort in the order of delivery.

export function suffixOf(priority: number, number: number): string {
  return String.fromCharCode(9 - priority) + encodeNumber(number);
}

/** The highest number that sorts before the place at which a page ended, which may be just after a suffix. */
export function numberBefore(next: string): number {
  return decodeNumber(next, 1) - (next.length > 1 + NUMBER_BYTES ? 0 : 1);
}

// A position is a suffix in hexadecimal. Outside the core it is opaque: it is only checked for its format and handed back.

/** The position of a message. */
export const POSITION_FORMAT = /^0[0-9][0-9a-f]{12}$/;
/** Where a page starts: at a message, or just after one. */
export const PAGE_START_FORMAT = /^(?:[0-9a-f]{2}){7,8}$/;

export const positionOf = (suffix: string): string => Buffer.from(suffix, 'latin1').toString('hex');
export const suffixAt = (position: string): string => Buffer.from(position, 'hex').toString('latin1');
