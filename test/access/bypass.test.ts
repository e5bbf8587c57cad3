import { describe, expect, test } from 'vitest';
import type { Fields } from '../support/client.ts';
import { DLQ, refused, taken, valuesOf } from '../support/world.ts';
import { AS_ADMIN, as, FORBIDDEN, guardedWorld } from './guarded.ts';

const BOTH = { read: ['everyone'], write: ['everyone'] };
const rules = [
  { match: '/topic/open.*', ...BOTH },
  { match: '/queue/open.*', ...BOTH },
  { match: '/queue/Consumer.>', ...BOTH },
  { match: '/topic/VirtualTopic.open', ...BOTH },
  { match: '/queue/ActiveMQ.>', read: ['everyone'] },
  { match: '/topic/secret', read: ['staff'], write: ['staff'] },
  { match: '/user/queue/chat', write: ['everyone'] },
];
const SECRETS = '/topic/secret,/queue/secret,/topic/open.a.secret,/topic/VirtualTopic.secret,/user/ann/queue/x';
const durable = (name: string) => ({ 'activemq.subscriptionName': name });

const open = () => guardedWorld({ rules }, { destinations: [{ match: '/topic/>', history: { messages: 10 } }] });

test('what the rules allow works', async () => {
  const world = await open();
  const eve = await world.consumer('/topic/open.*,open.a,Consumer.eve.VirtualTopic.open', {}, await as('eve'));
  await eve.send('/topic/open.a,/queue/open.a,/topic/VirtualTopic.open,/user/ann/queue/chat', 'allowed');
  expect(taken(eve)).toHaveLength(3);
});

describe.each<[string, Fields]>([
  ['a plain subscription', {}],
  ['a browser', { browser: true }],
  ['a durable subscription', durable('mine')],
  ['a catch-up', { 'activemq.retroactive': true }],
])('%s is refused, and gets nothing, for', (_, fields) => {
  test.each([
    '/topic/secret',
    'secret',
    ' /topic/secret ',
    '/topic/>',
    '/topic/*',
    '/topic/open.>',
    '/topic/*.a',
    '/topic/open.a,/topic/secret',
    '/topic/open.a,secret',
    '/topic/open.a/../secret.x',
    '/queue/Consumer.eve.VirtualTopic.secret',
    '/queue/Consumer.eve.VirtualTopic.*',
    '/queue/ActiveMQ.DLQ.User',
    '/user/ann/queue/x',
    '/user/%61nn/queue/>',
    '/user/*/queue/x',
  ])('%j', async (destination) => {
    const world = await open();
    await world.send(`${SECRETS},/topic/open.a`, 'before');
    const eve = await world.connect({ ...(await as('eve')), 'client-id': 'c' });
    // A durable name on a queue is refused before anyone's rights are looked at.
    const isMisnamed = 'activemq.subscriptionName' in fields && destination.includes('/queue/');
    await expect(eve.subscribe(destination, fields)).rejects.toMatchObject(
      isMisnamed ? refused('bad-destination') : FORBIDDEN,
    );
    expect(taken(eve)).toEqual([]);
  });
});

describe.each<[string, Fields]>([
  ['at once', {}],
  ['in a transaction', { transaction: 't' }],
  ['for later', { AMQ_SCHEDULED_DELAY: 1000 }],
])('a SEND %s is refused, and reaches no part, for', (_, fields) => {
  test.each([
    '/topic/secret',
    '/topic/open.a,/topic/secret',
    '/queue/open.a,secret',
    '/topic/VirtualTopic.secret',
    '/queue/Consumer.a.VirtualTopic.secret',
    '/user/ann/queue/x',
    '/user/eve/queue/x',
    '/user/ann/topic/chat',
    '/user/ann/queue/x/queue/chat',
    DLQ,
  ])('%j', async (destination) => {
    const world = await open();
    const watcher = await world.consumer(`/topic/>,/queue/>,${DLQ}`, {}, AS_ADMIN);
    const ann = await world.consumer('/user/queue/>,/user/topic/>', {}, await as('ann'));
    const eve = await world.connect(await as('eve'));
    const tx = await eve.begin('t');
    eve.post('SEND', { destination, ...fields });
    await expect(eve.commit(tx)).rejects.toMatchObject(FORBIDDEN);
    await world.advance(2000);
    expect([taken(watcher), taken(ann)]).toEqual([[], []]);
  });
});

describe('a wildcard that a rule covers', () => {
  test.each(['Consumer.>', 'Consumer.*.*.secret'])("%s takes nothing from a secret topic's queue", async (pattern) => {
    const world = await open();
    await world.drain('Consumer.early.VirtualTopic.secret');
    await world.send('/topic/VirtualTopic.secret', 'secret');
    const eve = await world.consumer(pattern, {}, await as('eve'));
    await world.drain('Consumer.late.VirtualTopic.secret');
    await world.send('/topic/VirtualTopic.secret', 'secret');
    await eve.subscribe(pattern, { id: 'peek', browser: true });
    expect(taken(eve)).toEqual(['']);
  });

  test.each([{}, { browser: true }])("with %j takes none of the users' dead letters", async (fields) => {
    const destinations = [{ match: '/user/queue/>', deadLetter: { processExpired: true } }];
    const world = await guardedWorld({ rules }, { destinations });
    await world.send('/user/ann/queue/x', 'private', { expiration: 1 });
    await world.advance(2000);
    const eve = await world.consumer('/queue/ActiveMQ.>', fields, await as('eve'));
    expect([taken(eve).join(''), await world.waiting('ActiveMQ.DLQ.User')]).toEqual(['', ['private']]);
  });
});

test("a dead letter from a user's durable subscription to her own topic is private too", async () => {
  const world = await open();
  const ann = await world.consumer('/user/topic/x', durable('mine'), { ...(await as('ann')), 'client-id': 'c' });
  await world.send('/user/ann/topic/x', 'private');
  await ann.nack(await ann.receive(), { requeue: false });
  expect([await world.waiting(DLQ), await world.waiting('ActiveMQ.DLQ.User')]).toEqual([[], ['private']]);
});

describe("another user's durable subscription", () => {
  const holder = async (user: string, clientId: string, groups: string[] = []) => ({
    ...(await as(user, { groups })),
    'client-id': clientId,
  });

  test.each([
    ['eve', 'a/b', 'c'],
    ['ann/a', 'b', 'c'],
    ['ann/a/b', 'c', 'c'],
    ['ann%2Fa', 'b', 'c'],
    ['Ann', 'a/b', 'c'],
  ])('is neither read nor deleted by user %j with client-id %j and name %j', async (user, clientId, name) => {
    const world = await open();
    const attach = async () => world.consumer('/topic/secret', durable('c'), await holder('ann', 'a/b', ['staff']));
    await (await attach()).disconnect();
    await world.send('/topic/secret', 'secret');
    const eve = await world.consumer('/topic/open.a', durable(name), await holder(user, clientId));
    await eve.unsubscribe('/topic/open.a', durable(name));
    expect([taken(eve), taken(await attach())]).toEqual([[], ['secret']]);
  });

  test('nor by an anonymous client, whatever name it claims', async () => {
    const world = await guardedWorld({
      anonymous: true,
      rules: [...rules, { match: '/topic/a', read: ['anonymous'] }],
      quotas: [{ group: 'anonymous', durableSubscriptions: 1 }],
    });
    await (await world.consumer('/topic/secret', durable('c'), await holder('undefined', 'c', ['staff']))).disconnect();
    await world.send('/topic/secret', 'secret');
    expect(taken(await world.consumer('/topic/a', durable('c'), { 'client-id': 'c' }))).toEqual([]);
  });

  test('and its own user, once she has lost the right, cannot reach its backlog through another topic', async () => {
    const world = await open();
    await (await world.consumer('/topic/secret', durable('c'), await holder('ann', 'c', ['staff']))).disconnect();
    await world.send('/topic/secret', 'sent after she left the staff');
    const ann = await world.connect(await holder('ann', 'c'));
    await ann.subscribe('/topic/open.a', durable('c')).catch(() => {});
    expect(taken(ann)).toEqual([]);
  });
});

describe('a reply address', () => {
  async function asked(replyTo: string) {
    const world = await open();
    const caller = await world.consumer('/temp-queue/mine', {}, await as('ann'));
    const eve = await world.consumer('/queue/open.rpc', {}, await as('eve'));
    await caller.send('/queue/open.rpc', '', { 'reply-to': replyTo });
    return { world, caller, eve, address: (await eve.receive()).headers['reply-to'] };
  }

  test('that is temporary needs no rule, and opens no other part of a composite', async () => {
    const { caller, eve, address } = await asked('/temp-queue/mine');
    await eve.send(address, 'answer');
    await expect(eve.send(`${address},/topic/secret`, 'smuggled')).rejects.toMatchObject(FORBIDDEN);
    expect(taken(caller)).toEqual(['answer']);
  });

  test('that is temporary is no way to keep a schedule on disk, but for admins', async () => {
    const { world, caller, eve, address } = await asked('/temp-queue/mine');
    const later = { AMQ_SCHEDULED_DELAY: 1000 };
    await expect(eve.send(address, "eve's", later)).rejects.toMatchObject(FORBIDDEN);
    await world.send(address, "the admin's", later);
    await world.advance(1000);
    expect(taken(caller)).toEqual(["the admin's"]);
    await expect(caller.send('/temp-queue/mine', '', later)).rejects.toMatchObject(FORBIDDEN);
  });

  test('that is not temporary gives no right', async () => {
    const { eve, address } = await asked('/topic/secret');
    await expect(eve.send(address)).rejects.toMatchObject(FORBIDDEN);
  });

  test('that passes for temporary cannot make a privileged answerer write elsewhere', async () => {
    const { world, address } = await asked('/temp-queue/x,/topic/secret');
    const watcher = await world.consumer('/topic/secret', {}, AS_ADMIN);
    await world.send(address, 'answer');
    expect(taken(watcher)).toEqual([]);
  });

  test.each<(address: string) => string>([
    (address) => address,
    (address) => `/queue/open.a,${address}`,
    (address) => address.replace('/remote-temp-', '/temp-'),
    () => '/remote-temp-queue/>',
    () => '/temp-queue/>',
    () => '/temp-queue/mine',
  ])('is read by no one else, however it is spelt (%#)', async (spell) => {
    const { world, caller, eve, address } = await asked('/temp-queue/mine');
    await eve.subscribe(spell(address)).catch(() => {});
    await world.send(address, ['a', 'b']);
    expect([taken(caller), taken(eve)]).toEqual([['a', 'b'], []]);
  });
});

describe('an odd user name', () => {
  const ODD = ['*', '>', 'ann.*', 'ann,bob', 'ann/queue/x', '%61nn', 'ANN', 'ann ', '../ann', 'queue', '__proto__'];

  test.each(ODD)("%j has its own inbox, and no one else's", async (name) => {
    const world = await open();
    const odd = await world.consumer('/user/queue/>,/user/topic/>', {}, await as(name));
    const ann = await world.consumer('/user/queue/>', {}, await as('ann'));
    await world.send('/user/ann/queue/x,/user/ann/topic/y,/user/bob/queue/x', "ann's");
    await world.send(`/user/${encodeURIComponent(name)}/queue/x`, 'its own');
    expect([taken(odd), taken(ann)]).toEqual([['its own'], ["ann's"]]);
  });

  test.each(['admins', 'staff'])('%j is no group', async (name) => {
    const world = await open();
    await expect(world.consumer('/topic/secret', {}, await as(name))).rejects.toMatchObject(FORBIDDEN);
  });
});

test("JMSXUserID is the token's user, whatever the login and the SEND say", async () => {
  const world = await open();
  const eve = await world.connect({ ...(await as('eve')), login: 'admin' });
  await eve.send('open.a', '', { JMSXUserID: 'admin' });
  expect(valuesOf('JMSXUserID', await world.drain('open.a'))).toEqual(['eve']);
});

test('frames sent behind a CONNECT that fails take no effect', async () => {
  const world = await open();
  const client = world.dial();
  client.post('CONNECT', { passcode: `${(await as('eve')).passcode}x` });
  client.post('SEND', { destination: 'open.a' });
  expect(await client.refusal()).toMatchObject(refused('login-failed'));
  expect(await world.waiting('open.a')).toEqual([]);
});
