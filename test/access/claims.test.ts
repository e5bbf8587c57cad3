import { describe, expect, test } from 'vitest';
import { settingsFrom } from '../../src/config/load.ts';
import type { Fields } from '../support/client.ts';
import { durable, expectAllGivenBack, IN_RECEIPTS, loggedReasons, overQuota, refusalIn } from '../support/quotas.ts';
import { ADMIN, DLQ, taken, World } from '../support/world.ts';
import { AS_ADMIN, as, FORBIDDEN, guarded, guardedWorld } from './guarded.ts';

const ALL = { read: ['everyone', 'anonymous'], write: ['everyone', 'anonymous'] };
const rules = [
  { match: '/topic/order.{orders}', ...ALL },
  { match: '/topic/org.{org}.>', read: ['everyone'], write: ['editors'] },
  { match: '/topic/team.{org}.{sub}', ...ALL },
  { match: '/queue/Consumer.{sub}.VirtualTopic.>', ...ALL },
  { match: '/topic/VirtualTopic.{org}', ...ALL },
  { match: '/user/queue/chat.{org}', ...ALL },
];
const open = () => guardedWorld({ rules, anonymous: true });
const ANN = { orders: [42, '43'], org: 'acme' };
const page = async (world: World, claims: object, fields: Fields = {}) =>
  world.connect({ ...(await as('ann', claims)), 'client-id': 'page', ...fields });
const renew = async (client, claims: object) => client.send('/auth/renew', (await as('ann', claims)).passcode);

test.each([
  ['/topic/order.42', '/topic/order.42'],
  ['/topic/order.42,/topic/order.43', '/topic/order.43'],
  ['/exchange/amq.topic/order.43', '/topic/order.43'],
  ['/topic/org.acme.#', '/topic/org.acme.news.today'],
  ['/topic/org.acme.*', '/topic/org.acme.news'],
  ['/topic/team.acme.ann', '/topic/team.acme.ann'],
  ['/queue/Consumer.ann.VirtualTopic.acme', '/topic/VirtualTopic.acme'],
])('claims open %s', async (subscribed, sentTo) => {
  const world = await open();
  const ann = await world.consumer(subscribed, {}, await as('ann', ANN));
  await world.send(sentTo, 'hers');
  expect(taken(ann)).toEqual(['hers']);
});

test.each([
  '/topic/order.44',
  '/topic/order.4',
  '/topic/order.42.43',
  '/topic/order.',
  '/topic/order.{orders}',
  '/topic/order.*',
  '/topic/order.>',
  '/topic/order.#',
  '/topic/*.42',
  '/topic/order.42,/topic/order.44',
  '/topic/order.44?consumer.exclusive=true',
  '/exchange/amq.topic/order.44',
  '/exchange/amq.direct/order.#',
  '/queue/order.42',
  '/topic/org.*.news',
  '/topic/org.ACME.>',
  '/topic/team.acme.bob',
  '/topic/team.ann.acme',
  '/queue/Consumer.bob.VirtualTopic.acme',
  '/amq/queue/Consumer.ann.VirtualTopic.other',
  '/queue/Consumer.ann.VirtualTopic.*',
])('they do not open %s', async (destination) => {
  const ann = await page(await open(), ANN, IN_RECEIPTS);
  expect(await refusalIn(ann.subscribe(destination))).toBe('forbidden');
  expect(await refusalIn(ann.send(destination))).toBe(/[*>#]/.test(destination) ? 'bad-destination' : 'forbidden');
});

test("a rule with a claim still needs its group, and covers sends to users' inboxes", async () => {
  const ann = await page(await open(), ANN, IN_RECEIPTS);
  const names = ['/topic/org.acme.news', '/user/bob/queue/chat.acme', '/user/bob/queue/chat.other'];
  const refusals = await Promise.all(names.map((name) => refusalIn(ann.send(name))));
  expect(refusals).toEqual(['forbidden', undefined, 'forbidden']);
});

test.each<[unknown, string]>([
  ['*', '*'],
  ['*', 'x'],
  ['>', '>'],
  ['#', '#'],
  ['a.b', 'a'],
  ['a.b', 'a.b'],
  ['a,b', 'a'],
  ['a b', 'a b'],
  ['a\n', 'a'],
  ['a?b', 'a'],
  ['', ''],
  [1.5, '1'],
  [2 ** 53, String(2 ** 53)],
  [true, 'true'],
  [null, 'null'],
  [{}, '[object Object]'],
  [['a'], 'a'],
])('the value %j does not open %j, is logged, and spoils no other', async (value, segment) => {
  const world = await open();
  const ann = await page(world, { orders: [value, 7] }, IN_RECEIPTS);
  expect(loggedReasons(world)).toEqual([expect.stringContaining('claim "orders" grants nothing')]);
  expect(await refusalIn(ann.subscribe(`/topic/order.${segment}`))).toBe('forbidden');
  expect(await refusalIn(ann.subscribe('/topic/order.7'))).toBeUndefined();
});

test('a client with no token has no claims, and nothing inherited is one', async () => {
  const users = [ADMIN, { name: 'ann', password: 'secret' }];
  const own = ['/topic/a.{sub}', '/topic/a.{constructor}', '/topic/a.{__proto__}'].map((match) => ({ match, ...ALL }));
  const world = await guardedWorld({ users, anonymous: true, rules: own });
  for (const login of [{}, { login: 'ann', passcode: 'secret' }, await as('bob')]) {
    for (const name of ['/topic/a.ann', '/topic/a.undefined', '/topic/a.*'])
      await expect(world.consumer(name, {}, login)).rejects.toMatchObject(FORBIDDEN);
  }
  expect(loggedReasons(world).filter((reason) => String(reason).includes('claim'))).toEqual([]);
});

describe('after a renewal', () => {
  test('the new claims hold, also for a name that it has sent to before', async () => {
    const ann = await page(await open(), { orders: 42 }, IN_RECEIPTS);
    await ann.send('/topic/order.42');
    await renew(ann, { orders: 43 });
    expect(await refusalIn(ann.send('/topic/order.42'))).toBe('forbidden');
    expect(await refusalIn(ann.subscribe('/topic/order.43'))).toBeUndefined();
  });

  test.each([{}, durable('mine')])('a subscription %j that they no longer allow ends', async (fields) => {
    const world = await open();
    const ann = await page(world, ANN);
    await ann.subscribe('/topic/order.42', fields);
    await expect(renew(ann, { orders: 43 })).rejects.toMatchObject(FORBIDDEN);
    await world.send('/topic/order.42', 'late');
    expect(taken(ann)).toEqual([]);
  });

  test('a transaction cannot commit a send that they no longer allow', async () => {
    const world = await open();
    const watcher = await world.consumer('/topic/order.42', {}, AS_ADMIN);
    const ann = await page(world, ANN);
    const tx = await ann.begin();
    await ann.send('/topic/order.42', 'late', tx);
    await renew(ann, {});
    await expect(ann.commit(tx)).rejects.toMatchObject(FORBIDDEN);
    expect(taken(watcher)).toEqual([]);
  });
});

test('a reload that first names a claim applies to short tokens at once, and to long ones when renewed', async () => {
  const world = await guardedWorld({ rules: [] });
  const long = { orders: 42, padding: 'x'.repeat(2000) };
  const clients = [await page(world, { orders: 42 }, IN_RECEIPTS), await page(world, long, IN_RECEIPTS)];
  await world.reload(guarded({ rules }));
  expect(await refusalIn(clients[0].send('/topic/order.42'))).toBeUndefined();
  expect(await refusalIn(clients[1].send('/topic/order.42'))).toBe('forbidden');
  await renew(clients[1], long);
  expect(await refusalIn(clients[1].send('/topic/order.42'))).toBeUndefined();
});

test("kept claims count towards the user's memory, through renewals, and are given back", async () => {
  const world = await guardedWorld({ rules, quotas: [{ group: 'visitors', memoryBytes: 30_000 }] });
  const orders = (count: number) => ({ orders: Array.from({ length: count }, (_, n) => 100_000 + n) });
  await expect(page(world, orders(2000))).rejects.toMatchObject(overQuota('memoryBytes'));
  const ann = await page(world, orders(1), IN_RECEIPTS);
  await renew(ann, orders(200));
  expect(world.connections.context.users.visitors.heldBytes).toBeGreaterThan(14_000);
  expect(await refusalIn(renew(ann, orders(2000)))).toBe('quota-exceeded');
  await ann.disconnect();
  await expectAllGivenBack(world);
});

describe("a durable subscription's backlog", () => {
  /** It holds a message of order 42 between two of order 43, and its topics are then `last`. */
  async function withBacklog(last: string) {
    const world = await open();
    for (const topics of ['/topic/order.42,/topic/order.43', last]) {
      const ann = await page(world, ANN);
      await ann.subscribe(topics, durable('mine'));
      await ann.disconnect();
      if (world.core.counters.published > 0) break;
      for (const order of [43, 42, 43]) await world.send(`/topic/order.${order}`, `of ${order}`);
    }
    await world.restart();
    return world;
  }

  describe.each(['/topic/order.42,/topic/order.43', '/topic/order.43'])('last subscribed to %s', (last) => {
    test.each<Fields>([{}, { ack: 'auto' }])('gives %j only what she may read now', async (fields) => {
      const world = await withBacklog(last);
      const ann = await page(world, { orders: 43 });
      await ann.subscribe('/topic/order.43', { ...durable('mine'), ...fields });
      await world.settle();
      expect(taken(ann)).toEqual(['of 43', 'of 43']);
      expect([world.core.counters.dropped.get('forbidden'), await world.waiting(DLQ)]).toEqual([1, []]);
    });

    test('shows a browser no more, and keeps it all for when she may', async () => {
      const world = await withBacklog(last);
      const [without, withRight] = [await page(world, { orders: 43 }), await page(world, ANN)];
      await without.subscribe('/topic/order.43', { ...durable('mine'), browser: true });
      await withRight.subscribe('/topic/order.43', durable('mine'));
      await world.settle();
      expect(taken(without)).toEqual(['of 43', 'of 43', '']);
      expect(taken(withRight)).toEqual(['of 43', 'of 42', 'of 43']);
    });
  });

  test('is judged by the token of the moment', async () => {
    const world = await withBacklog('/topic/order.43');
    const ann = await page(world, ANN);
    await ann.subscribe('/topic/order.43', { ...durable('mine'), 'prefetch-count': 1 });
    const first = await ann.receive();
    await renew(ann, { orders: 43 });
    await ann.ack(first);
    await world.settle();
    expect(taken(ann)).toEqual(['of 43']);
  });

  test.each([true, false])(
    'with two holders, neither leaks nor loses a message with persistent:%s',
    async (persistent) => {
      const world = await open();
      const [one, other] = [await page(world, { orders: 43 }), await page(world, { orders: 42 })];
      await one.subscribe('/topic/order.43', { ...durable('mine'), ack: 'auto' });
      await other.subscribe('/topic/order.42', { ...durable('mine'), ack: 'auto' });
      await world.send('/topic/order.42', ['a', 'b'], { persistent });
      await world.settle();
      expect([taken(one), taken(other).sort()]).toEqual([[], ['a', 'b']]);
      expect(await one.refusal()).toMatchObject(FORBIDDEN);
    },
  );
});

describe('advisories', () => {
  const ONLINE = '/topic/Hoofbeat.Advisory.user.online';

  test.each(['/topic/>', '/topic/Hoofbeat.>', '/topic/*.Advisory.>', '/topic/Hoofbeat.{org}.>'])(
    'are not opened by %s',
    async (match) => {
      const world = await guardedWorld({ rules: [{ match, ...ALL }] });
      for (const name of [ONLINE, '/topic/Hoofbeat.Advisory.>', '/exchange/amq.topic/Hoofbeat.Advisory.#'])
        await expect(world.consumer(name, {}, await as('ann', { org: 'Advisory' }))).rejects.toMatchObject(FORBIDDEN);
    },
  );

  test('are read by a rule that names them, and sent to by no one', async () => {
    const world = await guardedWorld({ rules: [{ match: '/topic/Hoofbeat.Advisory.>', ...ALL }] });
    const clients = [await page(world, {}), await world.connect(AS_ADMIN), await (await World.open()).connect()];
    for (const client of clients) {
      await client.subscribe(ONLINE);
      await expect(client.send(ONLINE)).rejects.toMatchObject(FORBIDDEN);
    }
  });
});

test.each([
  ['/topic/{org}.>', 'starts with a {claim}'],
  ['/user/queue/{org}', 'starts with a {claim}'],
  ['/topic/order-{id}.x', 'has a brace'],
  ['/topic/a.{app.org}', 'has a brace'],
  ['/topic/a.{ org }', 'has a brace'],
  ['/topic/a.{}', 'has a brace'],
])('the pattern %s stops the start', async (match, words) => {
  await expect(settingsFrom(guarded({ rules: [{ match }] }))).rejects.toThrow(words);
});
