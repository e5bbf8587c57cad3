import { spawnSync } from 'node:child_process';
import { expect, test, vi } from 'vitest';
import { JOBS } from '../support/world.ts';
import { bury, operate } from './support.ts';

// promtool is in Debian's prometheus package.
test.each(['serving', 'standby'] as const)('the metrics of a %s broker pass promtool', async (state) => {
  const { world, broker, api } = await operate();
  vi.spyOn(world.core.journal.disk, 'freeBytes', 'get').mockReturnValue(2 ** 40);
  await api.open('GET', '/metrics');
  await bury(world, JOBS, ['dead']);
  broker.state = state;
  const input = await (await api.open('GET', '/metrics')).text();
  expect(input).toContain(`hoofbeat_state{state="${state}"} 1`);

  const { error, stderr, status } = spawnSync('promtool', ['check', 'metrics'], { input, encoding: 'utf8' });
  expect({ error, stderr, status }).toEqual({ error: undefined, stderr: '', status: 0 });
});
