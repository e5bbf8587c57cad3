import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Decoder } from '../../src/frames/decoder.ts';
import { LineCache } from '../../src/frames/line-cache.ts';

function counted() {
  const reads: string[] = [];
  const cache = new LineCache((line) => (reads.push(line) ? line : ''));
  const lookUp = (line: string, before = '') => {
    const bytes = Buffer.from(`${before}${line}\n`);
    return cache.meaningOf(bytes, new DataView(bytes.buffer, bytes.byteOffset), before.length, bytes.length - 1);
  };
  return { reads, lookUp };
}

test('a line is read twice, and then remembered wherever it lies', () => {
  const { reads, lookUp } = counted();
  for (const before of ['', 'a', 'ab', 'abc']) expect(lookUp('größe:12', before)).toBe('größe:12');
  expect(reads).toHaveLength(2);
});

test('lines that are nearly the same are told apart', () => {
  const { lookUp } = counted();
  const line = fc.string({ unit: fc.constantFrom('a', 'b'), maxLength: 14, size: 'max' });
  const property = fc.property(line, (one) => [1, 2, 3].every(() => lookUp(one) === one));
  fc.assert(property, { seed: 1, numRuns: 10_000 });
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
