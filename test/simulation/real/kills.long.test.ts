import { expect, test } from 'vitest';
import { killUnderLoad } from './kills.ts';

test('after kill -9 under load, every confirmed message is there, and every transaction whole or absent', async () => {
  const { faults, confirmedTransactions } = await killUnderLoad(4, 1);
  expect(faults).toEqual([]);
  expect(confirmedTransactions).toBeGreaterThan(0);
});
