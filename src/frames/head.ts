import { Buffer } from 'node:buffer';

const ZERO = 48;

/** Text that writes itself as UTF-8. A string that is joined from pieces takes several times as long to encode. */
export interface Encodable {
  /** In bytes. */
  readonly length: number;
  /** Gives the index after it. */
  writeInto(into: Buffer, at: number): number;
}

/** The start of a frame or of a message's record: header lines, or a whole frame that has no payload. */
export type Head = string | Buffer | Encodable;

export function headBytes(head: Head): number {
  return typeof head === 'string' && head !== '' ? Buffer.byteLength(head) : head.length;
}

/** Gives the index after it. */
export function writeHead(head: Head, into: Buffer, at: number): number {
  if (typeof head === 'string') return head === '' ? at : at + into.write(head, at);
  return head instanceof Uint8Array ? writeBytes(head, into, at) : head.writeInto(into, at);
}

/** Bytes that many frames share, then a whole number or a few ASCII characters, and then some more of those. */
export class HeadWithValue implements Encodable {
  readonly length: number;

  constructor(
    private readonly start: Buffer,
    private readonly value: number | string,
    private readonly end: string,
  ) {
    this.length = start.length + (typeof value === 'string' ? value.length : countDigits(value)) + end.length;
  }

  writeInto(into: Buffer, at: number): number {
    const { value } = this;
    const valueAt = writeBytes(this.start, into, at);
    const endAt = typeof value === 'string' ? writeAscii(value, into, valueAt) : writeDigits(value, into, valueAt);
    return writeAscii(this.end, into, endAt);
  }
}

export function countDigits(number: number): number {
  let digits = 1;
  for (let limit = 10; number >= limit; limit *= 10) digits++;
  return digits;
}

// Each of these gives the index after what it wrote.

export function writeBytes(bytes: Uint8Array, into: Buffer, at: number): number {
  into.set(bytes, at);
  return at + bytes.length;
}

export function writeDigits(number: number, into: Buffer, at: number): number {
  const end = at + countDigits(number);
  for (let place = end - 1, left = number; place >= at; place--) {
    const rest = Math.floor(left / 10);
    into[place] = ZERO + (left - 10 * rest);
    left = rest;
  }
  return end;
}

/** For a few characters, a loop is faster than a call of `Buffer.write`. */
export function writeAscii(text: string, into: Buffer, at: number): number {
  for (let index = 0; index < text.length; index++) into[at + index] = text.charCodeAt(index);
  return at + text.length;
}
