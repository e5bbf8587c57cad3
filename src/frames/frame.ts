import { quote, StompError } from '../runtime/errors.ts';
import type { Headers } from './header-list.ts';

export { VERSIONS, type Version } from './escapes.ts';

export type { Headers };

export interface Frame {
  command: string;
  headers: Headers;
  /** May be a view of a much larger buffer: copy it with `detached` before keeping it. */
  body: Buffer;
  /** In bytes, without the closing NUL. */
  size: number;
}

const ZERO = 48;

export const NO_BYTES: Buffer = Buffer.alloc(0);

/** The same bytes, in a buffer that does not keep a socket's whole read or a pooled slab alive. */
export function detached(bytes: Buffer): Buffer {
  if (bytes.length * 1.25 >= bytes.buffer.byteLength) return bytes;
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return copy;
}

/** The same text. A slice of a string would keep all of that string alive. */
export function detachedText(text: string): string {
  // V8 copies the joined string in order to slice it, so the result refers only to that copy.
  return ` ${text}`.slice(1);
}

export function requiredHeader(frame: Frame, name: string): string {
  const value = frame.headers.get(name);
  if (value) return value;
  throw new StompError('missing-header', `${frame.command} needs the header ${name}. Add it.`);
}

export function badHeader(name: string, value: string, wanted: string): StompError {
  return new StompError('bad-header', `The ${name} header is ${quote(value)}. It must be ${wanted}.`);
}

export function wholeNumber(name: string, value: string, least = 0): number {
  const number = plainDigits(value) ?? (/^\s*[-+]?\d{1,19}\s*$/.test(value) ? Number(value) : Number.NaN);
  if (number >= least) return number;
  throw badHeader(name, value, least === -Infinity ? 'a whole number' : `a whole number, ${least} or more`);
}

/** The number that is written as 1 to 15 digits, or undefined. It is faster than a regular expression. */
export function plainDigits(text: string, from = 0): number | undefined {
  if (text.length === from || text.length > from + 15) return undefined;
  let number = 0;
  for (let at = from; at < text.length; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit < 0 || digit > 9) return undefined;
    number = number * 10 + digit;
  }
  return number;
}

export function numberHeader(headers: Headers, name: string): number | undefined {
  const value = headers.get(name);
  return value === undefined ? undefined : wholeNumber(name, value);
}

/** Python writes `True`, so case is ignored. */
export function parseBoolean(name: string, value: string): boolean {
  if (value === 'true' || value === 'false') return value === 'true';
  const word = value.trim().toLowerCase();
  if (word === 'true' || word === 'false') return word === 'true';
  throw badHeader(name, value, 'true or false');
}

export function flagHeader(headers: Headers, name: string): boolean | undefined {
  const value = headers.get(name);
  return value === undefined ? undefined : parseBoolean(name, value);
}

/** Perl's clients write `persistent:1`. */
export function parsePersistent(value: string): boolean {
  return value === '1' || (value !== '0' && parseBoolean('persistent', value));
}
