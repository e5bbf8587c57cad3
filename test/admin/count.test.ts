import { describe, expect, test, vi } from 'vitest';
import { countAll } from '../../src/admin/counting.ts';
import { decide, prepare } from '../sessions/two-phase-support.ts';
import { DLQ, JOBS, NEWS, numbered } from '../support/world.ts';
import { bury, operate, pick, problem } from './support.ts';

const destination = JOBS;

describe('an action that is given a count', () => {
  test.each([
    ['purge', {}],
    ['purge', { selector: 'n = 1' }],
    ['move', { selector: 'n = 1' }],
  ])('leaves what came later, even at a higher priority: %s %o', async (action, filter) => {
    const { world, api } = await operate();
    await world.send(JOBS, ['a', 'b', 'c'], { n: 1 });
    const { count, asOf } = await api.get('count', { destination, ...filter });
    await world.send(JOBS, 'urgent', { n: 1, priority: 9 });
    await world.send(JOBS, 'late', { n: 1 });
    const to = action === 'move' ? 'parked' : undefined;
    const { affected } = await api.post(action, { destination, ...filter, to, asOf });
    expect([count, affected, await world.waiting(JOBS)]).toEqual([3, 3, ['urgent', 'late']]);
  });

  test('leaves an old message that has become a dead letter since, even one that is named', async () => {
    const { world, api } = await operate();
    await world.send('/queue/old', 'old');
    await bury(world, JOBS, ['counted']);
    const { asOf } = await api.get('count', { destination: DLQ });
    await api.post('move', { destination: '/queue/old', to: DLQ });
    const position = pick('position', await api.all('messages', { destination: DLQ }));
    expect(await api.post('purge', { destination: DLQ, position, asOf })).toMatchObject({ affected: 1 });
    expect(await world.waiting(DLQ)).toEqual(['old']);
  });

  test('leaves what was scheduled or prepared before the count, and arrives after it', async () => {
    const { world, api } = await operate();
    const client = await world.connect();
    await world.send(JOBS, 'scheduled', { AMQ_SCHEDULED_DELAY: 1000 });
    await prepare(client, 'x1', [JOBS, 'prepared']);
    await world.send(JOBS, 'counted');
    const { count, asOf } = await api.get('count', { destination });
    await decide(world, 'commit', 'x1');
    await world.advance(1000);
    await api.post('purge', { destination, asOf });
    expect([count, await world.waiting(JOBS)]).toEqual([1, ['prepared', 'scheduled']]);
  });

  test('takes no more than `max`, over several steps', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, numbered(2100));
    expect(await api.post('purge', { destination, max: 0 })).toMatchObject({ state: 'done', affected: 0 });
    expect(await api.post('purge', { destination, max: 2098 })).toMatchObject({ state: 'done', affected: 2098 });
    expect(await world.waiting(JOBS)).toEqual(['2098', '2099']);
  });

  test('is refused after a restart', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, 'a');
    const { asOf } = await api.get('count', { destination });
    await world.restart();
    await expect(api.post('purge', { destination, asOf })).rejects.toMatchObject(problem(409, 'count-outdated'));
    expect(await world.waiting(JOBS)).toEqual(['a']);
  });

  test('does not delete a queue that has grown', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, ['a', 'b']);
    const deleting = api.delete('destination', { destination, max: 1 });
    await expect(deleting).rejects.toMatchObject(problem(409, 'count-outdated', 'holds 2'));
    await api.delete('destination', { destination, max: 2 });
    expect(await api.all('destinations')).toEqual([]);
  });

  test('purges only that much of a history', async () => {
    const { world, api } = await operate({ destinations: [{ match: NEWS, history: { messages: 10 } }] });
    await world.send(NEWS, ['a', 'b']);
    const { count, asOf } = await api.get('history/count', { destination: NEWS });
    await world.send(NEWS, 'late');
    await api.delete('history', { destination: NEWS, asOf });
    expect([count, pick('body', await api.all('history', { destination: NEWS }))]).toEqual([2, ['late']]);
  });

  test("spares a user's later connections", async () => {
    const { world, api } = await operate();
    await world.connect({ login: 'ann' });
    const [{ latest }] = await api.all('users');
    await world.advance(5);
    await world.connect({ login: 'ann' });
    expect(await api.delete('connections', { user: 'ann', until: latest })).toEqual({ closed: 1 });
    expect(await api.all('users')).toMatchObject([{ connections: 1, since: latest + 5 }]);
  });
});

test('a count in several stretches leaves out what arrives meanwhile, and tells what consumers hold', async () => {
  const { world, api } = await operate();
  await world.send(JOBS, numbered(2500), { n: 1 });
  await (await world.consumer(JOBS, { ack: 'client', 'activemq.prefetchSize': 2 })).receiveMany(2);
  let uptime = world.clock.uptime();
  const ask = vi.fn(async (from) => {
    const slow = vi.spyOn(world.clock, 'uptime').mockImplementation(() => (uptime += 2000));
    const stretch = await api.get('count', { destination, selector: 'n = 1', ...from });
    slow.mockRestore();
    await world.send(JOBS, 'late', { n: 1 });
    return stretch;
  });
  expect(await countAll(ask, () => {})).toMatchObject({ count: 2500, inFlight: 2 });
  expect(ask.mock.calls.length).toBeGreaterThan(2);
});

test.each(['', ' '])('the blank selector %j does not choose the whole queue', async (selector) => {
  const { world, api } = await operate();
  await world.send(JOBS, 'a');
  await expect(api.get('count', { destination, selector })).rejects.toMatchObject(problem(400, 'bad-selector'));
  await expect(api.post('purge', { destination, selector })).rejects.toMatchObject(problem(400, 'bad-selector'));
  expect(await world.waiting(JOBS)).toEqual(['a']);
});

test('a job that is started twice under one id runs once', async () => {
  const { world, api } = await operate();
  const job = 'chosen-by-the-caller';
  await world.send(JOBS, 'a');
  const first = await api.post('purge', { destination, job });
  await world.send(JOBS, 'b');
  expect([await api.post('purge', { destination, job }), await api.get(`jobs/${job}`)]).toEqual([first, first]);
  await expect(api.post('replay', { destination, job })).rejects.toMatchObject(problem(400, 'bad-request'));
  expect(await world.waiting(JOBS)).toEqual(['b']);
});
