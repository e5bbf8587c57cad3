import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAddress } from '../../src/names/address.ts';
import { PatternTree } from '../../src/names/pattern-tree.ts';

const anyPattern = fc
  .tuple(
    fc.constantFrom('/queue/', '/topic/'),
    fc.array(fc.constantFrom('a', 'b', '*'), { maxLength: 2 }),
    fc.constantFrom('a', 'b', '*', '>'),
  )
  .map(([prefix, start, last]) => parseAddress(prefix + [...start, last].join('.')));

test('finds each pattern that covers an address, once, after any additions and deletions', () => {
  const entries = fc.array(fc.record({ pattern: anyPattern, isDeleted: fc.boolean() }), { size: 'medium' });
  const check = fc.property(entries, anyPattern, (filed, sought) => {
    const tree = new PatternTree<number>();
    for (const [n, { pattern }] of filed.entries()) tree.add(pattern, n);
    for (const [n, { pattern, isDeleted }] of filed.entries()) if (isDeleted) tree.delete(pattern, n);
    const covering = [...filed.keys()].filter((n) => !filed[n].isDeleted && filed[n].pattern.covers(sought));
    expect(tree.find(sought).sort((a, b) => a - b)).toEqual(covering);
  });
  fc.assert(check, { seed: 11, numRuns: 300 });
});

test('keeps nothing of a deleted pattern', () => {
  const tree = new PatternTree<number>();
  tree.add(parseAddress('/topic/orders.*.eu'), 1);
  tree.delete(parseAddress('/topic/orders.*.eu'), 1);
  expect(tree).toEqual({ root: { children: new Map() } });
});
