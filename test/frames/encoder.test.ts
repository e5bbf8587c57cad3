import fc from 'fast-check';
import { expect, test } from 'vitest';
import { detached, NO_BYTES, type Version } from '../../src/frames/frame.ts';
import { writeFrame, writeHeaders } from '../../src/frames/headers.ts';
import { Payload } from '../../src/frames/payload.ts';
import { decode } from '../support/wire.ts';

const SEEDED = { seed: 61614, numRuns: 300 };
const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), minLength: 1 });

test('in 1.2, any header reads back as it was', () => {
  const text = textOf('a', ':', '\\', '\n', '\r', ' ', 'n', 'c', '折');
  const check = fc.property(fc.dictionary(text, text), (headers) => {
    const { frame } = decode(Buffer.from(`${writeFrame('MESSAGE', headers, '1.2', 'body')}\0`), '1.2');
    expect(frame).toMatchObject({ command: 'MESSAGE', body: 'body' });
    expect({ ...frame?.headers }).toEqual({ ...headers });
  });
  fc.assert(check, SEEDED);
});

test.each<Version>(['1.0', '1.1', '1.2'])('in %s, no name or value can add a line or end the frame', (version) => {
  const text = textOf('a', ':', '\\', '\n', '\r', '\0');
  const check = fc.property(text, text, (name, value) => {
    const [line, ...rest] = writeHeaders([[name, value]], version).split(/[\n\r\0]/);
    expect(rest).toEqual(['']);
    expect(line.indexOf(':')).toBeGreaterThanOrEqual(name.length);
  });
  fc.assert(check, SEEDED);
});

test('1.0 leaves colons and backslashes in a value alone', () => {
  expect(writeHeaders([['url', 'http://a\\b']], '1.0')).toBe('url:http://a\\b\n');
  expect(writeHeaders([['url', 'http://a\\b']], '1.1')).toBe('url:http\\c//a\\\\b\n');
});

test('a header with no value is left out, and an empty one is not', () => {
  expect(writeFrame('RECEIPT', { a: undefined, b: '' }, '1.2')).toBe('RECEIPT\nb:\n\n');
});

test.each([
  ['with its headers', (head: string) => new Payload(Buffer.from(`${head}a\\cb`), head.length, NO_BYTES, true)],
  ['apart', (head: string) => new Payload(Buffer.from(head), head.length, Buffer.from('a\\cb'), true)],
])('a payload for an older version has new escapes and the same body, kept %s', (_, payloadOf) => {
  const payload = payloadOf('at:12\\c30\n\n');
  const { start, rest, size } = payload.in('1.0');
  expect(`${start}${rest}`).toBe('at:12:30\n\na\\cb');
  expect(size).toBe(start.length + rest.length);
  expect(payload.in('1.0')).toBe(payload.in('1.0'));
});

test('a small body does not keep a large read alive', () => {
  const read = Buffer.alloc(1 << 20, 'x');
  const body = detached(read.subarray(10, 20));
  expect(body.toString()).toBe('xxxxxxxxxx');
  expect(body.buffer).not.toBe(read.buffer);
});
