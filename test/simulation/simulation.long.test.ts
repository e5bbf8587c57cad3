import { expect, test } from 'vitest';
import { simulate } from './simulation.ts';

// These follow the seeds of simulation.test.ts.
const SEEDS = Array.from({ length: 170 }, (_, index) => index + 31);

test.each(SEEDS)('seed %i breaks no rule', async (seed) => {
  await expect(simulate(seed)).resolves.toBeDefined();
});
