import { expect, test } from 'vitest';
import { simulate } from './simulation.ts';

// simulation.long.test.ts goes on from here.
const SEEDS = Array.from({ length: 30 }, (_, index) => index + 1);

// To see what a seed does: npm run simulate -- --seed N
test.each(SEEDS)('seed %i breaks no rule', async (seed) => {
  await expect(simulate(seed)).resolves.toBeDefined();
});

test('a seed does the same each time', async () => {
  const traces: string[][] = [[], []];
  // A temporary destination's name must be unguessable, so no seed decides it.
  const unnamed = (line: string) => line.replaceAll(/(?<=\/remote-temp-\w+\/)[\da-f-]{36}/g, 'NAME');
  for (const trace of traces) await simulate(3, (line) => trace.push(unnamed(line)));
  expect(traces[0].length).toBeGreaterThan(100);
  expect(traces[1]).toEqual(traces[0]);
});
