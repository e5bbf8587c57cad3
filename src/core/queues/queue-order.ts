import { decodeNumber, encodeNumber, NUMBER_BYTES } from '../../journal/keys.ts';

// The suffix of a message's key is its priority and then its number, so that keys sort in the order of delivery.

export function suffixOf(priority: number, number: number): string {
  return String.fromCharCode(9 - priority) + encodeNumber(number);
}

/** The highest number that sorts before the place at which a page ended, which may be just after a suffix. */
export function numberBefore(next: string): number {
  return decodeNumber(next, 1) - (next.length > 1 + NUMBER_BYTES ? 0 : 1);
}
