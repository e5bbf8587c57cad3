import fc from 'fast-check';
import { expect, test } from 'vitest';
import { visible } from '../../web-console/src/format.ts';
import { hexDump, jsonPieces, looksLikeJson } from '../../web-console/src/messages/body-formats.ts';

const laidOut = (json) =>
  jsonPieces(json)
    .map(({ text }) => text)
    .join('');

test('JSON is indented as JSON.stringify would indent it', () => {
  const property = fc.property(fc.jsonValue({ maxDepth: 6 }), fc.constantFrom('', '\t'), (value, indent) => {
    expect(laidOut(JSON.stringify(value, null, indent))).toBe(JSON.stringify(value, null, 2));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('JSON keeps its long numbers and repeated keys', () => {
  expect(laidOut('{"id":9007199254740993,"id":1.10}')).toBe('{\n  "id": 9007199254740993,\n  "id": 1.10\n}');
});

test('JSON that is cut short anywhere loses nothing but white space', () => {
  const json = '[{"a\\"":"b\\\\","c":[1,true,{}]},"d"]';
  for (let end = 1; end < json.length; end++) {
    expect(laidOut(json.slice(0, end)).replace(/\s/g, '')).toBe(json.slice(0, end));
  }
});

test('deep nesting does not make the layout grow by its square', () => {
  expect(laidOut('['.repeat(10_000)).length).toBeLessThan(500_000);
});

test.each([
  ['{"a":1}', false, true],
  ['{"a":1', false, false],
  ['{"a":1', true, true],
  ['[1, 2, ', true, true],
  ['[2024-01-01] started', true, false],
  ['42', false, false],
])('%s, cut short: %s, is JSON: %s', (text, truncated, expected) => {
  expect(looksLikeJson(text, truncated)).toBe(expected);
});

test('a hex dump lines up a short last row', () => {
  expect(hexDump(Buffer.from('0123456789abcdef\0\xffA', 'latin1')).split('\n')).toEqual([
    '0000  30 31 32 33 34 35 36 37 38 39 61 62 63 64 65 66  0123456789abcdef',
    '0010  00 ff 41                                         ..A',
  ]);
});

test('hidden characters are spelled out, and other scripts are not', () => {
  expect(visible('a\u202Eb\u001B\n订单 שלום 👩‍🚀')).toBe('a\\u202eb\\u001b\\u000a订单 שלום 👩‍🚀');
});
