import { quote, StompError } from '../runtime/errors.ts';
import { headerLine, unescaped } from './escapes.ts';
import type { Headers, Version } from './frame.ts';

const CR = 13;

const USUAL_WORDS = ['SEND', 'ACK', 'id', 'destination', 'content-length', 'receipt', 'persistent', 'transaction'];
const keyOf = (text: string, from: number, to: number): number => (text.charCodeAt(from) + 8 * (to - from)) & 127;
const WORD_BY_KEY = Array.from({ length: 128 }, (_, key) =>
  USUAL_WORDS.find((word) => keyOf(word, 0, word.length) === key),
);

/** The same as `slice`, but the usual words come as constants, whose hashes are known. */
export function wordAt(text: string, from: number, to: number): string {
  const word = WORD_BY_KEY[keyOf(text, from, to)];
  if (word?.length !== to - from) return text.slice(from, to);
  for (let at = 0; at < word.length; at++) {
    if (word.charCodeAt(at) !== text.charCodeAt(from + at)) return text.slice(from, to);
  }
  return word;
}

export type HeaderFields = Iterable<readonly [name: string, value: string | undefined]>;

/** Where the line that ends at `lineFeed` stops, without its CR. */
export function lineEnd(text: string, lineFeed: number): number {
  return text.charCodeAt(lineFeed - 1) === CR ? lineFeed - 1 : lineFeed;
}

/**
 * Reads the lines from `start` to the blank one that ends `text`. Of repeated headers the first wins.
 * With no version, as in CONNECT, values are taken as they are.
 */
export function readHeaders(
  text: string,
  start: number,
  version: Version | undefined,
  into: Headers = new Map(),
): Headers {
  const hasEscapes = text.includes('\\');
  for (let at = start, lineFeed = text.indexOf('\n', at); lineFeed < text.length - 1; ) {
    const end = lineEnd(text, lineFeed);
    const colon = text.indexOf(':', at);
    if (colon <= at || colon > end) throw notAHeader(text.slice(at, end));
    let name = wordAt(text, at, colon);
    let value = text.slice(colon + 1, end);
    if (version === '1.0' || version === undefined) {
      name = name.trim();
      if (name === '') throw notAHeader(text.slice(at, end));
      if (version) value = value.trim();
    } else if (hasEscapes) {
      name = unescaped(name, version);
      value = unescaped(value, version);
    }
    if (!into.has(name)) into.set(name, value);
    at = lineFeed + 1;
    lineFeed = text.indexOf('\n', at);
  }
  return into;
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
