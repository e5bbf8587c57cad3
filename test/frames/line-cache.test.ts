import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Decoder } from '../../src/frames/decoder.ts';
import { LineCache } from '../../src/frames/line-cache.ts';

function cache() {
  const lines = new LineCache();
  const viewOf = (bytes: Buffer) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return {
    read(line: string, before = '') {
      const bytes = Buffer.from(`${before}${line}\n`);
      return lines.read(bytes, viewOf(bytes), before.length, bytes.length);
    },
    expected: (text: string, limit = text.length) => lines.expected(viewOf(Buffer.from(text)), 0, limit)?.text,
    beginFrame: () => lines.beginFrame(),
  };
}

test('a line is decoded twice, and then remembered wherever it lies', () => {
  const { read } = cache();
  const lines = ['', 'a', 'ab', 'abc'].map((before) => read('größe:12', before));
  expect(lines.map(({ text }) => text)).toEqual(Array(4).fill('größe:12'));
  expect(new Set(lines).size).toBe(2);
});

test('lines that are nearly the same are told apart', () => {
  const { read, expected, beginFrame } = cache();
  const line = fc.string({ unit: fc.constantFrom('a', 'b'), maxLength: 14, size: 'max' });
  const lookUp = (text: string) => {
    beginFrame();
    return expected(`${text}\n${'a'.repeat(20)}`) ?? read(text).text;
  };
  const property = fc.property(line, (one) => [1, 2, 3].every(() => lookUp(one) === one));
  fc.assert(property, { seed: 1, numRuns: 10_000 });
});

test('a line is expected where it came before, even after one that never repeats, but only if it is whole', () => {
  const { read, expected, beginFrame } = cache();
  for (const receipt of [1, 2]) {
    beginFrame();
    for (const line of ['SEND', `receipt:${receipt}`, 'size:12']) read(line);
  }
  beginFrame();
  expect([expected('size:12\n'), expected('SEND\n'), expected('receipt:3\n')]).toEqual([undefined, 'SEND', undefined]);
  expect([expected('size:12\n', 7), expected('size:123\n'), expected('size:12\n')]).toEqual([
    undefined,
    undefined,
    'size:12',
  ]);
});

test("one version's reading of a line is not given to another", () => {
  const valueIn = (version: '1.0' | '1.2' | undefined) => {
    const decoder = new Decoder({ maxFrameBytes: 100, maxHeaderBytes: 100 });
    decoder.version = version;
    decoder.push(Buffer.from('SEND\nnote: a\\cb\n\n\0'.repeat(3)));
    return [1, 2, 3].map(() => decoder.next()?.headers.get('note'))[2];
  };
  expect([valueIn('1.2'), valueIn('1.0'), valueIn(undefined)]).toEqual([' a:b', 'a\\cb', ' a\\cb']);
});
