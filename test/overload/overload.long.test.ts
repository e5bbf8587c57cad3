import { expect, test } from 'vitest';
import { overload } from './overload.ts';

// Between them these press on the heap, the disk and a start with no byte free.
// To see what one does: npm run overload -- --seed N
const SEEDS = [5, 8, 20, 51, 76];

test.for(SEEDS)('seed %i does not take the broker down', async (seed, { signal }) => {
  const { framesAnswered } = await overload(seed, { signal });
  expect(framesAnswered).toBeGreaterThan(0);
});
