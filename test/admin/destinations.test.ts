import { describe, expect, test } from 'vitest';
import { DLQ, JOBS, NEWS, numbered, taken, workThrough } from '../support/world.ts';
import { bury, operate, pick, problem } from './support.ts';

const DURABLE = { 'activemq.subscriptionName': 'digest' };

describe('the list', () => {
  test('counts each message in one state', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, numbered(6));
    const worker = await world.consumer(JOBS, { 'activemq.prefetchSize': 2 });
    await worker.nack(await worker.receive());
    await worker.ack(await worker.receive());
    const counts = { ready: 2, inFlight: 2, delayed: 1, consumers: 1, enqueued: 6, dequeued: 1 };
    expect(await api.get('destinations')).toMatchObject({ items: [{ name: JOBS, ...counts }], next: null, total: 1 });
  });

  test('tells the kinds apart, and filters by them', async () => {
    const { world, api } = await operate();
    await bury(world, JOBS, ['a']);
    const client = await world.connect({ login: 'ann', 'client-id': 'till' });
    for (const name of [JOBS, NEWS, '/user/queue/mail', '/temp-queue/replies']) await client.subscribe(name);
    await client.subscribe(NEWS, { ...DURABLE, id: 'durable' });
    expect((await api.all('destinations')).map(({ name, kind }) => [name, kind])).toEqual([
      ['/durable/ann/till/digest', 'subscription'],
      [DLQ, 'dead-letter'],
      [JOBS, 'queue'],
      [expect.stringMatching(/^\/remote-temp-queue\//), 'temporary'],
      [NEWS, 'topic'],
      ['/user/ann/queue/mail', 'inbox'],
    ]);
    expect(pick('name', await api.all('destinations', { kind: 'topic' }))).toEqual([NEWS]);
  });

  test('is paged by name or by depth, and searched as plain text', async () => {
    const { world, api } = await operate();
    const names = numbered(200).map((number) => `/queue/q.${number.padStart(3, '0')}`);
    await world.send([...names].reverse().join(), 'x');
    await world.send(`${names[150]},${names[7]},/queue/qX1`, 'x');
    await world.send(names[150], 'x');
    const list = async (query) => pick('name', await api.all('destinations', { limit: 30, search: 'Q.', ...query }));
    expect(await list({})).toEqual(names);
    expect(await list({ search: 'q.1' })).toEqual(names.slice(100));
    expect(await list({ sort: 'depth' })).toEqual([...new Set([names[150], names[7], ...names])]);
  });

  test('skips and repeats nothing when destinations come and go between pages', async () => {
    const { world, api } = await operate();
    await world.send('b,c,d,e', 'x');
    const { next } = await api.get('destinations', { limit: 2 });
    await api.delete('destination', { destination: 'c' });
    await world.send('a', 'x');
    expect(pick('name', (await api.get('destinations', { after: next })).items)).toEqual(['/queue/d', '/queue/e']);
  });
});

test("the oldest message's age looks at every priority, and follows consumers", async () => {
  const { world, api } = await operate();
  const age = async () => (await api.get('destination', { destination: JOBS })).oldestAgeMs;
  await world.send(JOBS, 'low', { priority: 1, name: 'low' });
  await world.advance(60_000);
  await world.send(JOBS, ['high', 'high'], { priority: 9 });
  await world.advance(5000);
  expect(await age()).toBe(65_000);
  await world.drain(JOBS, { selector: "name = 'low'" });
  expect(await age()).toBe(5000);
  await workThrough(await world.consumer(JOBS));
  expect(await age()).toBeNull();
});

test('rates are of the last seconds, with no earlier request needed', async () => {
  const { world, api } = await operate();
  await world.consumer(NEWS, { ack: 'auto' });
  await world.send(JOBS, numbered(500));
  for (let second = 0; second < 20; second++) {
    await world.send(`${JOBS},${NEWS}`, numbered(7));
    await world.advance(1000);
  }
  expect(await api.all('destinations')).toMatchObject([
    { enqueueRate: 7, dequeueRate: 0 },
    { enqueueRate: 7, dequeueRate: 7 },
  ]);
  await world.advance(10_000);
  expect(pick('enqueueRate', await api.all('destinations'))).toEqual([0, 0]);
});

test('one destination shows the policy in force and its consumers', async () => {
  const { world, api } = await operate({ destinations: [{ match: JOBS, redelivery: { maximumRedeliveries: 2 } }] });
  await world.send(JOBS, 'a', { n: 1 });
  await world.consumer(JOBS, { id: 'mine', selector: 'n > 0', 'prefetch-count': 5 }, { login: 'ann' });
  expect(await api.get('destination', { destination: 'jobs' })).toMatchObject({
    policy: {
      redelivery: { maximumRedeliveries: 2, initialRedeliveryDelay: 1000 },
      deadLetter: { strategy: 'shared' },
    },
    subscribers: [{ user: 'ann', subscription: 'mine', selector: 'n > 0', prefetch: 5, inFlight: 1 }],
  });
  await expect(api.get('destination', { destination: 'jbos' })).rejects.toMatchObject(problem(404, 'not-found'));
});

test('a pause holds from before the first message, through a crash, until it is lifted', async () => {
  const { world, api } = await operate();
  await api.post('pause', { destination: JOBS });
  await world.crash();
  await world.advance(5000);
  const worker = await world.consumer(JOBS);
  await world.send(JOBS, 'a');
  expect(taken(worker)).toEqual([]);
  await api.post('resume', { destination: JOBS });
  expect((await worker.receive()).body).toBe('a');
});

test('deleting a queue tells its consumers, and its messages stay gone', async () => {
  const { world, api } = await operate();
  await world.send(JOBS, numbered(3000));
  const worker = await world.consumer(JOBS);
  await api.delete('destination', { destination: JOBS });
  expect((await worker.refusal()).code).toBe('destination-deleted');
  await world.crash();
  expect(await world.drain(JOBS)).toEqual([]);
});

test('a durable subscription is listed, browsed and deleted by its name', async () => {
  const { world, api } = await operate();
  await (await world.consumer(NEWS, { ...DURABLE, selector: 'n = 1' }, { 'client-id': 'a/b' })).disconnect();
  await world.send(NEWS, 'missed', { n: 1 });
  const [subscription] = await api.all('subscriptions');
  const owner = { topic: NEWS, subscriptionName: 'digest', clientId: 'a/b', user: null, selector: 'n = 1' };
  expect(subscription).toMatchObject({ ...owner, ready: 1 });
  const where = { destination: subscription.name };
  expect(pick('body', await api.all('messages', where))).toEqual(['missed']);
  await api.delete('destination', where);
  expect(await api.all('subscriptions')).toEqual([]);
  await expect(api.post('pause', where)).rejects.toMatchObject(problem(404, 'not-found'));
});

test.each([NEWS, '/queue/a.>', '/queue/a,/queue/b', '/user/queue/mail'])('%s is not one queue', async (destination) => {
  const { api } = await operate();
  for (const route of ['pause', 'purge', 'replay'])
    await expect(api.post(route, { destination })).rejects.toMatchObject(problem(400, 'bad-destination'));
  expect(await api.all('destinations')).toEqual([]);
});

describe('connections', () => {
  test('are listed with what they hold, once they have logged in', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, ['a', 'b']);
    world.dial();
    await (await world.consumer(JOBS, {}, { login: 'ann', 'client-id': 'till' })).begin();
    const held = { subscriptions: 1, destinations: [JOBS], inFlight: 2, transactions: 1 };
    expect(await api.all('connections')).toMatchObject([{ user: 'ann', clientId: 'till', transport: 'tcp', ...held }]);
    expect(await api.all('connections', { search: 'TIL' })).toHaveLength(1);
    expect(await api.all('connections', { user: 'an' })).toEqual([]);
  });

  test("closing a user's spends no retry, and leaves the others", async () => {
    const { world, api } = await operate();
    await world.send(JOBS, 'a');
    const anns = [await world.consumer(JOBS, {}, { login: 'ann' }), await world.connect({ login: 'ann' })];
    const bob = await world.consumer(JOBS, {}, { login: 'bob' });
    expect(await api.all('users', { limit: 1 })).toMatchObject([
      { name: 'ann', connections: 2 },
      { name: 'bob', connections: 1 },
    ]);
    expect(await api.delete('connections', { user: 'ann' })).toEqual({ closed: 2 });
    for (const ann of anns) expect((await ann.refusal()).code).toBe('closed-by-operator');
    expect((await bob.receive()).headers).toMatchObject({ JMSXDeliveryCount: '1', redelivered: 'true' });

    const [{ id }] = await api.all('connections');
    expect(await api.delete(`connections/${id}`)).toEqual({ closed: 1 });
    await expect(api.delete(`connections/${id}`)).rejects.toMatchObject(problem(404, 'not-found'));
  });

  test('cannot all be closed by leaving the user out', async () => {
    const { api } = await operate();
    await expect(api.delete('connections')).rejects.toMatchObject(problem(400, 'bad-request', '"user"'));
  });
});
