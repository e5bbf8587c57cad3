import { quote, StompError } from '../runtime/errors.ts';
import { escapedValue, headerLine, unescaped } from './escapes.ts';
import type { Headers, Version } from './frame.ts';
import { type Head, HeadWithValue } from './head.ts';

export { escapedValue, headerLine, unescaped };

const COMMON_WORDS = ['SEND', 'ACK', 'id', 'destination', 'content-length', 'receipt', 'persistent', 'transaction'];

/** The same text, but a common word as a constant, which V8 compares by its address. */
export function asWord(text: string): string {
  for (const word of COMMON_WORDS) if (word === text) return word;
  return text;
}

export interface Header {
  readonly name: string;
  readonly value: string;
}

export type HeaderFields = Iterable<readonly [name: string, value: string | undefined]>;

/**
 * Reads a line that has no line end. With no version, its value is taken as it is: STOMP 1.2, "Value Encoding", says
 * that CONNECT is not escaped.
 */
export function readHeader(line: string, version: Version | undefined): Header {
  const colon = line.indexOf(':');
  if (colon <= 0) throw notAHeader(line);
  const name = asWord(line.slice(0, colon));
  const value = line.slice(colon + 1);
  if (version === '1.1' || version === '1.2')
    return line.includes('\\') ? { name: unescaped(name, version), value: unescaped(value, version) } : { name, value };
  // STOMP 1.2, "Value Encoding": 1.0's clients pad their headers, but 1.2's must never be trimmed.
  if (name.trim() === '') throw notAHeader(line);
  return { name: name.trim(), value: version ? value.trim() : value };
}

/** STOMP 1.2, "Repeated Header Entries": only the first is used. */
export function addHeader(headers: Headers, { name, value }: Header): void {
  if (!headers.has(name)) headers.set(name, value);
}

/** Reads lines that `writeHeaders` wrote, up to a blank one. */
export function readHeaders(text: string, version: Version): Map<string, string> {
  const headers = new Map<string, string>();
  for (let at = 0, end = text.indexOf('\n'); end > at; at = end + 1, end = text.indexOf('\n', at))
    addHeader(headers, readHeader(text.slice(at, end), version));
  return headers;
}

function notAHeader(line: string): StompError {
  return new StompError('bad-frame', `The line ${quote(line)} is not a header. Write name:value.`);
}

/** Header lines, without the blank one after them. */
export function writeHeaders(fields: HeaderFields, version: Version): string {
  let lines = '';
  for (const [name, value] of fields) if (value !== undefined) lines += headerLine(name, value, version);
  return lines;
}

/**
 * STOMP 1.2 header lines and the blank one, with some set or, where there is no value, removed. The others are copied
 * as they are, which is several times as fast as reading and writing them.
 */
export function withChanges(head: string, changes: Record<string, string | undefined>): string {
  const names = Object.keys(changes);
  let lines = '';
  let copied = 0;
  for (const name of names) if (changes[name] !== undefined) lines += headerLine(name, changes[name], '1.2');
  for (let at = 0, end = head.indexOf('\n'); end > at; at = end + 1, end = head.indexOf('\n', at)) {
    const length = head.indexOf(':', at) - at;
    if (!names.some((name) => name.length === length && head.startsWith(name, at))) continue;
    lines += head.slice(copied, at);
    copied = end + 1;
  }
  return lines + head.slice(copied);
}

/** A whole frame but for its closing NUL, which the link adds. */
export function writeFrame(
  command: string,
  fields: Record<string, string | undefined>,
  version: Version,
  body = '',
): string {
  return `${command}\n${writeHeaders(Object.entries(fields), version)}\n${body}`;
}

const UP_TO_RECEIPT_ID = Buffer.from('RECEIPT\nreceipt-id:');

/** As `writeFrame`. `moreLines` are escaped already. */
export function receiptFrame(id: string, version: Version, moreLines = ''): Head {
  const value = escapedValue(id, version);
  if (moreLines === '' && isShortAscii(value)) return new HeadWithValue(UP_TO_RECEIPT_ID, value, '\n\n');
  return `RECEIPT\nreceipt-id:${value}\n${moreLines}\n`;
}

// V8 copies a slice that is this short, so it keeps no other text alive.
function isShortAscii(text: string): boolean {
  if (text.length > 12) return false;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > 127) return false;
  return true;
}
