import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileLike } from '../../src/selectors/like.ts';

/** The textbook table: which prefixes of the value each prefix of the pattern matches. */
function model(pattern, value) {
  const characters = [...value];
  let row = [true, ...characters.map(() => false)];
  for (const wanted of pattern) {
    const first = row.indexOf(true);
    const above = row;
    row = above.map((_, at) =>
      wanted === '%'
        ? first >= 0 && at >= first
        : at > 0 && above[at - 1] && (wanted === '_' || wanted === characters[at - 1]),
    );
  }
  return row.at(-1);
}

const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength, size: 'max' });

test.each([
  ['12%3', '12993', true],
  ['12%3', '1234', false],
  ['l_se', 'lose', true],
  ['l_se', 'loose', false],
  ['a.*', 'abc', false],
  ['ab%ba', 'aba', false],
  ['!_%', '_foo', true],
  ['!_%', 'bar', false],
  ['100!%', '100%', true],
  ['a!!b', 'a!b', true],
])('%s on %s is %s', (pattern, value, matches) => {
  expect(compileLike(pattern, '!').matches(value)).toBe(matches);
});

test('agrees with the model on short patterns', () => {
  const agrees = (pattern, value) => compileLike(pattern).matches(value) === model(pattern, value);
  fc.assert(fc.property(textOf('ab🐎%%_', 6), textOf('ab🐎\n', 6), agrees), { seed: 1, numRuns: 5000 });
});

test('agrees with the model on long pieces in long values', () => {
  const place = fc.nat(300);
  const agrees = (value, start, length, changes) => {
    const piece = [...value].slice(start, start + length);
    for (const [at, character] of changes) if (at < piece.length) piece[at] = character;
    const pattern = `%${piece.join('')}%`;
    return compileLike(pattern).matches(value) === model(pattern, value);
  };
  const changes = fc.array(fc.tuple(fc.nat(100), fc.constantFrom(...'___%b')));
  fc.assert(fc.property(textOf('aaab🐎', 500), place, fc.nat(100), changes, agrees), { seed: 1, numRuns: 400 });
});

test.each([
  ['many %', `${'%a'.repeat(8000)}%b%`],
  ['many _', `%${'a_'.repeat(8000)}b%`],
  ['a long piece', `%${'a'.repeat(8000)}b%`],
])('a pattern with %s, which would make a regular expression backtrack, ends on 64 KiB', (_, pattern) => {
  const { matches } = compileLike(pattern);
  expect(matches('a'.repeat(65_536))).toBe(false);
  expect(matches(`${'a'.repeat(65_535)}b`)).toBe(true);
});
