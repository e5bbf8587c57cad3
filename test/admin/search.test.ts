import { describe, expect, test, vi } from 'vitest';
import { PAGE_BUDGET, READ_LIMIT } from '../../src/admin/paging.ts';
import { decide, prepare } from '../sessions/two-phase-support.ts';
import { DLQ, JOBS, LITTLE_MEMORY, NEWS, numbered } from '../support/world.ts';
import { bury, operate, pick, problem } from './support.ts';

const LATER = { AMQ_SCHEDULED_DELAY: 600_000 };

/** Makes each page's time run out after one read. */
function hurry(world) {
  let uptime = world.clock.uptime();
  vi.spyOn(world.clock, 'uptime').mockImplementation(() => (uptime += PAGE_BUDGET.ms + 1));
}

describe('the search for a message', () => {
  test('covers schedules, queues, dead letters, inboxes and durable subscriptions, whatever the size of a page', async () => {
    const { world, api } = await operate();
    const wanted = { 'correlation-id': 'c7' };
    await (await world.consumer(NEWS, { 'activemq.subscriptionName': 'digest' }, { 'client-id': 'till' })).disconnect();
    await bury(world, '/queue/failing', ['dead'], 'no stock', wanted);
    await world.send(JOBS, ['held', 'ready'], wanted);
    await world.send(JOBS, 'other', { 'correlation-id': 'c77' });
    await world.send(JOBS, ['soon', 'later'], { ...wanted, ...LATER });
    await world.send(NEWS, 'missed', wanted);
    await world.send('/user/ann/queue/mail', 'mail', wanted);
    await world.consumer(JOBS, { 'prefetch-count': 1 });

    for (const limit of [1, 2, 3, 100]) {
      const pages = await api.pages('search', { text: 'c7', limit });
      expect(pages).toHaveLength(Math.ceil(7 / limit));
      expect(pages.flat()).toMatchObject([
        { body: 'soon', kind: 'scheduled', destination: JOBS, dueAt: expect.any(Number) },
        { body: 'later', kind: 'scheduled' },
        { body: 'missed', kind: 'subscription', destination: '/durable//till/digest' },
        { body: 'dead', kind: 'dead-letter', destination: DLQ },
        { body: 'held', kind: 'queue', destination: JOBS, state: 'in-flight' },
        { body: 'ready', state: 'ready' },
        { body: 'mail', kind: 'inbox' },
      ]);
    }
  });

  test("finds a prepared transaction's sends, also by its xid, and in their queue once it is committed", async () => {
    const { world, api } = await operate();
    const wanted = { order: '17' };
    await world.send(JOBS, 'ready', wanted);
    await prepare(await world.connect(), 'x1', [JOBS, 'a', wanted], [JOBS, 'other'], [NEWS, 'b', wanted]);
    await prepare(await world.connect(), 'x2', [JOBS, 'c', wanted]);
    const [first] = await api.all('prepared');
    for (const limit of [1, 2, 100]) {
      expect(await api.all('search', { text: 'order:17', limit })).toMatchObject([
        { body: 'a', kind: 'prepared', destination: JOBS, id: first.id, xid: 'x1', index: 0, headers: wanted },
        { body: 'b', kind: 'prepared', destination: NEWS, index: 2 },
        { body: 'c', kind: 'prepared', xid: 'x2' },
        { body: 'ready', kind: 'queue' },
      ]);
    }
    expect(pick('body', await api.all('search', { text: 'x1' }))).toEqual(['a', 'other', 'b']);

    const { next } = await api.get('search', { text: '17', limit: 2 });
    await decide(world, 'commit', 'x2');
    expect((await api.get('search', { text: '17', after: next })).items).toMatchObject([
      { body: 'ready' },
      { body: 'c', kind: 'queue' },
    ]);
  });

  test('takes a whole id, a whole value, or one named header', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, 'a', { order: '17' });
    await world.send(JOBS, 'b', { invoice: '17', 'correlation-id': 'order:17' });
    await world.send(JOBS, 'c', LATER);
    const found = async (text: string) => pick('body', await api.all('search', { text }));
    const [[message], [schedule]] = [await api.all('messages', { destination: JOBS }), await api.all('scheduled')];

    expect(await found(message.id)).toEqual(['a']);
    expect(await found(schedule.id)).toContain('c');
    expect(await found('17')).toEqual(['a', 'b']);
    expect(await found('invoice: 17')).toEqual(['b']);
    expect(await found('order=17')).toEqual(['a']);
    expect(await found('order:17')).toEqual(['a', 'b']);
    expect(await found('correlation-id:order:17')).toEqual(['b']);
    for (const text of ['order', 'ORDER=17', 'order=1', 'constructor:', '.*']) expect(await found(text)).toEqual([]);
  });

  test('goes on where its time ran out, and looks at each message once', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, numbered(1500), LATER);
    await world.send(JOBS, 'scheduled', { ...LATER, order: 'x' });
    await world.send(JOBS, numbered(2500));
    await world.send(`${JOBS},/queue/jobs 2,/queue/马`, 'queued', { order: 'x' });
    hurry(world);

    const pages = [await api.get('search', { text: 'x' })];
    while (pages.at(-1).next) pages.push(await api.get('search', { text: 'x', after: pages.at(-1).next }));
    const examined = pick('examined', pages);
    expect(pick('destination', pick('items', pages).flat())).toEqual([JOBS, JOBS, '/queue/jobs 2', '/queue/马']);
    expect(Math.max(...examined)).toBeLessThanOrEqual(2 * READ_LIMIT.count);
    expect(examined.reduce((sum, count) => sum + count)).toBe(1501 + 2503);
  });

  test('finds each of many queues once, although they are packed and unpacked as it goes', async () => {
    const { world, api } = await operate(LITTLE_MEMORY);
    const names = numbered(1200).map((number) => `/queue/q${(Number(number) * 7919) % 1200}`);
    const client = await world.connect();
    for (const name of names) await client.send(name, '', { order: 'x' });
    await world.advance(2000);
    expect(world.core.queues.packed.totals.queues).toBeGreaterThan(1000);

    expect(pick('destination', await api.all('search', { text: 'x', limit: 700 }))).toEqual(names.toSorted());
    await world.advance(2000);
    expect(world.core.queues.packed.totals.queues).toBeGreaterThan(1000);
  });

  test.each([{}, { text: '' }, { text: 'x', after: 'Ly8v' }, { text: 'x', after: 'eCAvcXVldWUvam9icw' }])(
    'refuses %j',
    async (query) => {
      const { world, api } = await operate();
      await world.send(JOBS, 'a');
      await expect(api.get('search', query)).rejects.toMatchObject(problem(400, 'bad-request'));
    },
  );
});

test('durable subscriptions are found by name, client id, user or topic', async () => {
  const { world, api } = await operate();
  await world.consumer(NEWS, { 'activemq.subscriptionName': 'daily/100%' }, { 'client-id': 'till/7', login: 'ann' });
  await world.consumer('/topic/sport', { 'activemq.subscriptionName': 'scores' }, { 'client-id': 'board' });
  for (const search of ['Y/100%', 'till/7', 'ANN', 'news'])
    expect(await api.get('subscriptions', { search })).toMatchObject({ total: 1, items: [{ topic: NEWS }] });
});

test('scheduled messages are found by part of any of their destinations', async () => {
  const { world, api } = await operate();
  for (const name of [JOBS, '/queue/mail', `${NEWS},/queue/old-jobs`]) await world.send(name, 'x', LATER);
  const pages = await api.pages('scheduled', { search: 'JOB', limit: 1 });
  expect(pages).toMatchObject([[{ destination: JOBS }], [{ destination: `${NEWS},/queue/old-jobs` }]]);
});

test('users are found by part of a name', async () => {
  const { world, api } = await operate();
  for (const login of ['ann', 'bob', 'joanna', 'ann']) await world.connect({ login });
  expect(await api.all('users', { search: 'AN' })).toMatchObject([{ name: 'ann', connections: 2 }, { name: 'joanna' }]);
});
