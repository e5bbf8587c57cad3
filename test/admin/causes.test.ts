import { expect, test } from 'vitest';
import { CauseTally, shapeOf } from '../../src/admin/causes.ts';
import { DLQ, NEWS } from '../support/world.ts';
import { bury, operate, pick } from './support.ts';

const destination = DLQ;

test.each([
  ['Order #17 not found.', 'Order #<*> not found.'],
  ['No user 3f2504e0-4f89-11d3-9a0c-0305e82c3301', 'No user <*>'],
  ['No commit deadbeef or 12345678 or cus_9s6XKzkNRiz8i3', 'No commit <*> or <*> or <*>'],
  ['ann.lee+shop@example.com owes 1,024.50', '<*> owes <*>'],
  ['connect ECONNREFUSED 10.0.0.7:5432', 'connect ECONNREFUSED <*>:<*>'],
  ['订单17未找到', '订单<*>未找到'],
  ["S3 is down (reading 'id')", "S3 is down (reading 'id')"],
])('the shape of "%s" is "%s"', (cause, shape) => {
  expect([shapeOf(cause), shapeOf(shape)]).toEqual([shape, shape]);
});

test('a tally of very many causes stays bounded, and keeps the large groups', () => {
  const tally = new CauseTally();
  const add = (cause: string) =>
    tally.add({ origin: '', subscription: '', shape: cause, cause, count: 1, oldest: 0, newest: 0 });
  for (let number = 0; number < 50_000; number++) add(number % 100 === 0 ? 'SMTP down' : `rare ${number}`);
  expect(tally.size).toBeLessThanOrEqual(20_000);
  expect([tally.total, tally.isExact, tally.largestFirst()[0]]).toMatchObject([50_000, false, { count: 500 }]);
});

test("causes of one shape are one group, and a group's cause chooses just that group", async () => {
  const { world, api } = await operate();
  await bury(world, '/queue/a', ['1'], 'Order #17 not found');
  await bury(world, '/queue/a', ['2', '3'], 'Order #18 not found');
  await bury(world, '/queue/a', ['4', '5'], 'HTTP 503');
  const groups = await api.all('dead-letters', { destination });
  expect(groups).toMatchObject([
    { count: 3, cause: expect.stringContaining('Order #<*> not found') },
    { count: 2, cause: expect.stringContaining('HTTP 503'), shape: expect.stringContaining('HTTP <*>') },
  ]);
  const chosen = async (filter) => pick('body', await api.all('messages', { destination, ...filter }));
  expect(await chosen({ cause: groups[0].cause })).toEqual(['1', '2', '3']);
  expect(await chosen({ cause: groups[0].cause.replace('#<*>', '#17') })).toEqual(['1']);
  expect(await chosen({ search: 'order #18' })).toEqual(['2', '3']);
  expect(await api.all('dead-letters', { destination, search: 'http' })).toEqual([groups[1]]);
});

test('the dead letters of two durable subscriptions to one topic are told apart', async () => {
  const { world, api } = await operate();
  for (const name of ['audit', 'mail']) {
    const client = await world.connect({ 'client-id': name });
    await client.subscribe(NEWS, { ack: 'client', 'activemq.subscriptionName': 'feed' });
    await world.send(NEWS, name);
    await client.nack(await client.receive(), { requeue: false, reason: 'broken' });
    await client.disconnect();
  }
  const [audit, mail] = ['/durable//audit/feed', '/durable//mail/feed'];
  expect(await api.all('dead-letters', { destination })).toMatchObject([
    { origin: NEWS, subscription: audit, count: 1 },
    { origin: NEWS, subscription: mail, count: 1 },
  ]);
  expect(await api.get('count', { destination, origin: NEWS })).toMatchObject({ count: 2 });
  expect(await api.get('count', { destination, search: 'AUDIT' })).toMatchObject({ count: 1 });
  await api.post('replay', { destination, subscription: mail });
  expect(await world.waiting(DLQ)).toEqual(['audit']);
});
