import { expect, test } from 'vitest';
import { sign } from '../access/support.ts';
import { expectAllGivenBack, withQuota } from '../support/quotas.ts';
import { ADMIN, JOBS, KIB } from '../support/world.ts';
import { basic, operate, problem } from './support.ts';

test.each([
  ['framesPerSecond', { framesPerSecond: 1 }, 6, {}],
  ['bytesPerSecond', { bytesPerSecond: KIB }, 3, {}],
  ['messageBytes', { messageBytes: KIB }, 0, {}],
  ['memoryBytes', { memoryBytes: KIB }, 0, {}],
  ['schedules', { schedules: 2 }, 2, { AMQ_SCHEDULED_DELAY: 60_000 }],
])('a POST past %s gets 429, which a metric counts', async (field, quota, passing, query) => {
  const { world, api } = await operate(withQuota(quota));
  const headers = { Authorization: `Bearer ${await sign({ sub: 'ann' })}` };
  const publish = () => api.post('messages', { destination: JOBS, ...query }, { headers, body: 'x'.repeat(2 * KIB) });
  for (let n = 0; n < passing; n++) await publish();
  const before = world.engine.connections.context.users.exceeded[field];
  await expect(publish()).rejects.toMatchObject(problem(429, 'quota-exceeded', field));
  const metrics = await (await api.open('GET', '/metrics', {}, { headers: basic(ADMIN) })).text();
  expect(metrics).toContain(`hoofbeat_quota_exceeded_total{field="${field}"} ${before + 1}\n`);
  await expectAllGivenBack(world);
});
