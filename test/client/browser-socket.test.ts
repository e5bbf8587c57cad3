import { expect, onTestFinished, test, vi } from 'vitest';
import { whenGathered } from '../../src/client/browser-socket.ts';
import { until } from './support.ts';

test('a quiet page writes within its task, and a busy one in a later task, in order', async () => {
  const now = vi.spyOn(performance, 'now').mockReturnValue(1000);
  onTestFinished(() => now.mockRestore());
  const written: string[] = [];
  for (const name of ['quiet', 'busy', 'busier']) whenGathered(() => written.push(name));
  await undefined;
  expect(written).toEqual(['quiet']);
  await until(() => written.length === 3);
  now.mockReturnValue(2000);
  whenGathered(() => written.push('quiet again'));
  await undefined;
  expect(written).toEqual(['quiet', 'busy', 'busier', 'quiet again']);
});
