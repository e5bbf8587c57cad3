import { quote, StompError } from '../runtime/errors.ts';

export type Version = '1.0' | '1.1' | '1.2';

export type Headers = Map<string, string>;

export interface Frame {
  command: string;
  headers: Headers;
  /** May be a view of a much larger buffer: keep it through `detached`. */
  body: Buffer;
}

export const NO_BYTES: Buffer = Buffer.alloc(0);

/** The same bytes, in a buffer that does not keep a socket's whole read alive. */
export function detached(bytes: Buffer): Buffer {
  return bytes.length * 2 >= bytes.buffer.byteLength ? bytes : Buffer.from(bytes);
}

export function requiredHeader(frame: Frame, name: string): string {
  const value = frame.headers.get(name);
  if (value) return value;
  throw new StompError('missing-header', `${frame.command} needs a ${name} header. Add one.`);
}

export function badHeader(name: string, value: string, wanted: string): StompError {
  return new StompError('bad-header', `The ${name} header is ${quote(value)}. It must be ${wanted}.`);
}

export function wholeNumber(name: string, value: string, least = 0): number {
  const number = /^\s*[-+]?\d{1,19}\s*$/.test(value) ? Number(value) : Number.NaN;
  if (number >= least) return number;
  throw badHeader(name, value, least === -Infinity ? 'a whole number' : `a whole number, ${least} or more`);
}

export function numberHeader(headers: Headers, name: string): number | undefined {
  const value = headers.get(name);
  return value === undefined ? undefined : wholeNumber(name, value);
}

/** Python writes `True`, so case is ignored. */
export function truth(name: string, value: string): boolean {
  const word = value.trim().toLowerCase();
  if (word === 'true' || word === 'false') return word === 'true';
  throw badHeader(name, value, 'true or false');
}

export function flagHeader(headers: Headers, name: string): boolean | undefined {
  const value = headers.get(name);
  return value === undefined ? undefined : truth(name, value);
}
