import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { scratchFolder } from '../journal/support.ts';
import { JOBS, numbered } from '../support/world.ts';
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

test("the manual's alert on age fires for queues that are behind, and for no others", async () => {
  const { world, api } = await operate();
  const scrape = async () => (await api.open('GET', '/metrics')).text();
  const work = (queue: string, fields = {}) => world.consumer(`/queue/${queue}`, { 'prefetch-count': 1, ...fields });
  await bury(world, JOBS, ['dead']);
  for (const queue of ['long-job', 'retry-waits', 'retry-due', 'retry-stuck', 'unselected'])
    await world.send(`/queue/${queue}`, 'job');
  for (const queue of ['behind', 'no-worker']) await world.send(`/queue/${queue}`, ['a', 'b']);
  await world.send('/queue/group', ['a', 'b'], { JMSXGroupID: 'g' });
  await world.send('/queue/behind-many', numbered(1501));
  for (const queue of ['long-job', 'behind', 'group']) await work(queue);
  await work('behind-many', { 'prefetch-count': 1500 });
  await work('unselected', { selector: 'JMSPriority = 9' });
  for (const [queue, delay] of Object.entries({ 'retry-waits': 3_600_000, 'retry-due': 350_000, 'retry-stuck': 0 })) {
    const worker = await work(queue);
    await worker.nack(await worker.receive(), { delay });
    await worker.disconnect();
  }
  await scrape();
  await world.advance(360_000);
  await world.send('/queue/long-job,/queue/retry-waits', 'just sent');

  const samples = [...(await scrape()).matchAll(/^(hoofbeat_queue_\S+) (\S+)$/gm)];
  const [, expr] = /^\| `(.*)` \| A queue is behind/m.exec(readFileSync('docs/metrics.md', 'utf8'));
  const behind = ['behind', 'behind-many', 'no-worker', 'retry-stuck', 'unselected'];
  const expected = behind.map((queue) => ({ labels: `{queue="/queue/${queue}"}`, value: 1 }));
  const rulesTest = {
    input_series: samples.map(([, series, values]) => ({ series, values })),
    promql_expr_test: [{ expr: `count by (queue) (${expr})`, eval_time: '0m', exp_samples: expected }],
  };
  const file = join(scratchFolder(), 'alerts.json');
  writeFileSync(file, JSON.stringify({ tests: [{ interval: '1m', ...rulesTest }] }));
  const { error, stderr, stdout, status } = spawnSync('promtool', ['test', 'rules', file], { encoding: 'utf8' });
  expect({ error, status }, stdout + stderr).toEqual({ error: undefined, status: 0 });
});
