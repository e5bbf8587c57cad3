import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileSelector, type Selector } from '../../src/selectors/selector.ts';
import { SelectorIndex } from '../../src/selectors/selector-index.ts';

const fieldsOf = (headers: Record<string, string | undefined>) => ({ header: (name: string) => headers[name] });

function indexOf(selectors: Selector[]) {
  const index = new SelectorIndex<Selector>();
  for (const selector of selectors) index.add(selector, selector.equalities);
  return index;
}

function candidates(index: SelectorIndex<Selector>, headers: Record<string, string | undefined>) {
  const found: Selector[] = [];
  index.forEachCandidate(fieldsOf(headers), (selector) => found.push(selector));
  return found;
}

test.each([
  (n: number) => `user = ${n}`,
  (n: number) => `'${n}' = "user"`,
  (n: number) => `region = 'eu' AND (total > 0 AND user IN (${n}, -${n}))`,
])('a message meets few of a thousand selectors: %#', (text) => {
  const selectors = Array.from({ length: 1000 }, (_, n) => compileSelector(text(n)));
  const found = candidates(indexOf(selectors), { region: 'eu', user: '700' });
  expect(found).toContain(selectors[700]);
  expect(found.length).toBeLessThan(3);
});

test('a message meets every selector that selects it, once, and none that has left', () => {
  const name = fc.constantFrom('a', 'b', 'JMSType', '"JMSType"', '-a');
  const number = fc.constantFrom('1', '1.0', '0', '9007199254740993', '1e18', 'b');
  const plain = name.filter((each) => each !== '-a');
  const test = fc.oneof(
    fc.tuple(name, fc.constantFrom('=', '=', '<>', '>'), number).map((parts) => parts.join(' ')),
    fc
      .tuple(plain, fc.constantFrom("= '1'", "IN ('1', 'x', 'x')", 'IN (1, -0)', 'NOT IN (1)'))
      .map((parts) => parts.join(' ')),
  );
  const text = fc
    .tuple(fc.constantFrom('', '', 'NOT'), test, fc.constantFrom('AND', 'AND', 'OR', 'AND NOT'), test)
    .map(([not, ...parts]) => `${not} (${parts.join(' ')})`);
  const value = fc.constantFrom(undefined, '1', '01', '-1', '0', 'x', '9007199254740993', '1000000000000000000');
  const headers = fc.record({ a: value, b: value, type: value, JMSType: value });
  const property = fc.property(fc.array(text, { minLength: 10 }), headers, (texts, sent) => {
    const selectors = texts.map(compileSelector);
    const index = indexOf(selectors);
    for (const left of selectors.splice(0, 3)) expect(index.delete(left)).toBe(true);
    const found = candidates(index, sent).map((selector) => selectors.indexOf(selector));
    const wanted = [...selectors.keys()].filter((at) => selectors[at].selects(fieldsOf(sent)));
    expect(found).toEqual(expect.arrayContaining(wanted));
    expect([found.includes(-1), new Set(found).size, index.size]).toEqual([false, found.length, selectors.length]);
  });
  fc.assert(property, { seed: 4, numRuns: 1000 });
});
