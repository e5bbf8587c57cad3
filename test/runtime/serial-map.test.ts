import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeNumber } from '../../src/journal/keys.ts';
import { SerialMap } from '../../src/runtime/serial-map.ts';

const run = fc.record({
  isDeletion: fc.boolean(),
  from: fc.oneof(fc.nat(300), fc.constantFrom(2 ** 24 - 50, 2 ** 40)),
  step: fc.constantFrom(1, 1, 3, 16, 63, 2 ** 24),
  count: fc.nat(600),
});

test.each<[string, (number: number) => number | string]>([
  ['numbers', (number) => number],
  ['encoded numbers', encodeNumber],
  ['any text', (number) => `${number}`],
])('with %s for keys, it holds what a Map would as it grows and shrinks', (_, keyOf) => {
  const property = fc.property(fc.array(run, { maxLength: 8 }), (runs) => {
    const [map, model] = [new SerialMap<number | string, number>(), new Map()];
    const emptying = runs.map((one) => ({ ...one, isDeletion: true }));
    for (const [value, { isDeletion, from, step, count }] of [...runs, ...emptying].entries()) {
      const keys = Array.from({ length: count }, (_, n) => keyOf(from + n * step));
      for (const key of keys) for (const one of [map, model]) isDeletion ? one.delete(key) : one.set(key, value);
      const wrong = [...map].filter(([key, held]) => model.get(key) !== held || map.get(key) !== held);
      expect([map.size, [...map].length, wrong]).toEqual([model.size, model.size, []]);
      expect(keys.filter((key) => map.get(key) !== model.get(key))).toEqual([]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});
