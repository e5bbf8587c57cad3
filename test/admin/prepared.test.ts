import { expect, test } from 'vitest';
import { AT_ONCE, decide, INVOICES, prepare, prepareJob } from '../sessions/two-phase-support.ts';
import { bodies } from '../support/client.ts';
import { attempts, JOBS, NEWS } from '../support/world.ts';
import { operate, pick, problem } from './support.ts';

test('the list, the overview and the metrics show prepared transactions with their age', async () => {
  const { world, api } = await operate();
  await world.send(JOBS, 'order');
  await prepareJob(world, 'old');
  await world.advance(5000);
  await prepare(await world.connect(), 'new', [NEWS, 'a'], [NEWS, 'b']);
  await world.advance(2000);
  expect(await api.pages('prepared', { limit: 1 })).toMatchObject([
    [{ xid: 'old', user: null, ageMs: 7000, sends: 1, acknowledgements: 1, destinations: [JOBS, INVOICES] }],
    [{ xid: 'new', ageMs: 2000, sends: 2, acknowledgements: 0, destinations: [NEWS] }],
  ]);
  expect((await api.get('overview')).totals).toMatchObject({ prepared: 2, ready: 0, inFlight: 1 });
  const metrics = await (await api.open('GET', '/metrics')).text();
  expect(metrics).toContain('\nhoofbeat_prepared_transactions 2\n');
  expect(metrics).toContain('\nhoofbeat_prepared_oldest_age_seconds 7\n');
});

test("an admin's decision is the outcome that the application hears, and is logged", async () => {
  const { world, api } = await operate({ destinations: [{ match: JOBS, ...AT_ONCE }] });
  await world.send(JOBS, ['one', 'two']);
  for (const xid of ['x1', 'x2']) await (await prepareJob(world, xid)).disconnect();
  const [first, second] = pick('id', await api.all('prepared'));
  await api.post(`prepared/${first}/commit`);
  await api.post(`prepared/${second}/rollback`);
  await expect(api.post(`prepared/${first}/rollback`)).rejects.toMatchObject(problem(404, 'not-found', 'decided'));
  expect([await decide(world, 'rollback', 'x1'), await decide(world, 'commit', 'x2')]).toEqual([
    'committed',
    'rolled-back',
  ]);
  expect([bodies(await world.drain(INVOICES)), attempts(await world.drain(JOBS))]).toEqual([['for one'], ['two 2*']]);
  expect(world.log.lines.filter(({ xid }) => xid)).toMatchObject([
    { outcome: 'committed' },
    { outcome: 'rolled-back' },
  ]);
});

test('what is prepared is not purged, and its queues are not deleted until it is decided', async () => {
  const { world, api } = await operate({ destinations: [{ match: JOBS, ...AT_ONCE }] });
  await world.send(JOBS, ['held', 'waiting']);
  await (await prepareJob(world, 'x1')).disconnect();
  await world.restart();
  expect(await api.post('purge', { destination: JOBS })).toMatchObject({ affected: 1 });
  for (const destination of [JOBS, INVOICES]) {
    await expect(api.delete('destination', { destination })).rejects.toMatchObject(
      problem(409, 'destination-prepared'),
    );
  }
  await decide(world, 'rollback', 'x1');
  expect(await world.waiting(JOBS)).toEqual(['held']);
  await api.delete('destination', { destination: JOBS });
});
