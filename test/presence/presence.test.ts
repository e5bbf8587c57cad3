import { describe, expect, test } from 'vitest';
import { AS_ADMIN, as, FORBIDDEN, guarded, guardedWorld } from '../access/guarded.ts';
import { loadYaml } from '../config/files.ts';
import type { Fields } from '../support/client.ts';
import { declined, durable, expectAllGivenBack, IN_RECEIPTS, overQuota, visit } from '../support/quotas.ts';
import { KIB, MIB, numbered, refused, taken, World } from '../support/world.ts';
import { CHAT, chatConfig, chatWorld, GATHER, GRACE, reports, snapshot, WHO } from './support.ts';

async function page(world: World, user: string | undefined, destination = CHAT, fields: Fields = {}) {
  const client = await (user ? visit(world, user) : world.connect());
  await client.subscribe(destination, fields);
  return client;
}

/** A watcher that has had its snapshot. */
async function watcher(world: World, user = 'eve') {
  const client = await page(world, user, WHO);
  await client.receive();
  return client;
}

describe('members', () => {
  test('the first message lists everyone, and a user is there until their last tab has gone', async () => {
    const world = await chatWorld();
    const tabs = [await page(world, 'ann'), await page(world, 'ann'), await page(world, 'bob')];
    const eve = await page(world, 'eve', WHO);
    expect(eve.frames.map(({ command }) => command)).toEqual(['CONNECTED', 'RECEIPT', 'MESSAGE']);
    expect(eve.inbox[0].headers).toMatchObject({ destination: WHO, 'content-type': 'application/json' });
    expect(reports(eve)).toEqual([snapshot(['ann', 'bob'])]);
    await tabs[0].disconnect();
    await world.advance(2 * GRACE);
    await tabs[1].unsubscribe(CHAT);
    await world.advance(GRACE + GATHER - 1);
    expect(reports(eve)).toEqual([]);
    await world.advance(1);
    expect(reports(eve)).toEqual([{ joined: [], left: ['ann'], count: 1 }]);
  });

  test.each(['ann', undefined])('a reload of the page of %s is no event', async (user) => {
    const world = await chatWorld();
    const before = await page(world, user);
    const eve = await watcher(world);
    before.socket.destroy();
    await world.advance(GRACE - 1);
    await page(world, user);
    await world.advance(2 * GRACE);
    expect(reports(eve)).toEqual([]);
  });

  test('changes come together, and a visit that ends in time is left out', async () => {
    const world = await chatWorld({ presence: 'names', presenceGrace: 0 });
    const [ann, bob] = [await page(world, 'ann'), await page(world, 'bob')];
    const eve = await watcher(world);
    await ann.disconnect();
    await bob.disconnect();
    await (await page(world, 'cy')).disconnect();
    for (const user of ['bob', 'di "é', 'ed']) await page(world, user);
    await world.advance(GATHER);
    expect(reports(eve)).toEqual([{ joined: ['di "é', 'ed'], left: ['ann'], count: 3 }]);
  });

  test('a watcher that comes between changes gets each of them once', async () => {
    const world = await chatWorld();
    await watcher(world);
    await page(world, 'ann');
    const late = await page(world, 'eve', WHO);
    await world.advance(GATHER);
    await page(world, 'bob');
    await world.advance(GATHER);
    expect(reports(late)).toEqual([snapshot(['ann']), { joined: ['bob'], left: [], count: 2 }]);
  });

  test('names count, in a composite or an alias too, and wildcards and browsers do not', async () => {
    const world = await chatWorld();
    await page(world, 'wild', '/topic/chat.*');
    await page(world, 'browser', CHAT, { browser: true });
    await page(world, 'other', '/topic/chat.b');
    await page(world, 'alias', '/exchange/amq.topic/chat.a');
    const both = await page(world, 'both', `/queue/q,${CHAT},${WHO}`);
    expect(reports(both)).toEqual([snapshot(['alias', 'both'])]);
    await world.send(CHAT, ['one', 'two']);
    expect(taken(both)).toEqual(['one', 'two']);
  });

  test('a composite with presence catches up on its topic, and a presence id is no position', async () => {
    const world = await chatWorld({ presence: 'names', history: { messages: 10 } });
    const { position } = (await (await visit(world, 'ann')).subscribe(CHAT)).headers;
    await world.send(CHAT, 'missed');
    const bob = await visit(world, 'bob');
    const receipt = await bob.subscribe(`${CHAT},${WHO}`, { 'last-message-id': position });
    const messages = await bob.receiveMany(2);
    const [past, who] = [CHAT, WHO].map((name) => messages.find(({ headers }) => headers.destination === name));
    expect([receipt.headers.recovered, past?.body]).toEqual(['true', 'missed']);
    expect(reports({ inbox: [who] })).toEqual([snapshot(['ann', 'bob'])]);
    const again = await bob.subscribe(CHAT, { 'last-message-id': who?.headers['message-id'] });
    expect(again.headers.recovered).toBe('false');
  });

  test('a durable subscriber is there while it is attached', async () => {
    const world = await chatWorld();
    const ann = await page(world, 'ann', CHAT, durable('d'));
    const eve = await page(world, 'eve', WHO);
    await ann.disconnect();
    await world.advance(GRACE + GATHER);
    expect(reports(eve)).toEqual([snapshot(['ann']), { joined: [], left: ['ann'], count: 0 }]);
  });
});

describe('the lists', () => {
  test('anonymous clients add to the count, and see only that', async () => {
    const world = await chatWorld();
    await page(world, 'ann');
    const stranger = await page(world, undefined);
    await stranger.subscribe(CHAT, { id: 'again' });
    const [eve, anonymous] = [await page(world, 'eve', WHO), await page(world, undefined, WHO)];
    await stranger.disconnect();
    await world.advance(GRACE + GATHER);
    expect(reports(eve)).toEqual([snapshot(['ann'], 2), { joined: [], left: [], count: 1 }]);
    expect(reports(anonymous)).toEqual([{ snapshot: 'true', count: 2 }, { count: 1 }]);
  });

  test('presence: count shows no names, nor that one user took the place of another', async () => {
    const world = await chatWorld({ presence: 'count', presenceGrace: 0 });
    const ann = await page(world, 'ann');
    const eve = await page(world, 'eve', WHO);
    await ann.disconnect();
    await page(world, 'bob');
    await world.advance(GATHER);
    expect(reports(eve)).toEqual([{ snapshot: 'true', count: 1 }]);
  });

  test('they are left out above 1,000, and a new snapshot follows', async () => {
    const world = await World.with({ presence: 'names', presenceGrace: 0 });
    const names = numbered(1000);
    for (const login of names) {
      const client = world.dial();
      client.post('CONNECT', { 'accept-version': '1.2', login });
      client.post('SUBSCRIBE', { id: 0, destination: CHAT });
    }
    const eve = await (await world.webSocket()).logIn({ login: 'eve' });
    await eve.subscribe(WHO);
    const extra = await world.consumer(CHAT, {}, { login: 'extra' });
    await world.advance(GATHER);
    await extra.disconnect();
    await world.advance(GATHER);
    expect(reports(eve)).toEqual([snapshot(names), { count: 1001 }, snapshot(names)]);
  });

  test('a watcher that acknowledges gets them within its prefetch', async () => {
    const world = await chatWorld();
    const eve = await page(world, 'eve', WHO, { ack: 'client', 'activemq.prefetchSize': 1 });
    const first = await eve.receive();
    await page(world, 'ann');
    await world.advance(GATHER);
    expect(eve.inbox).toEqual([]);
    await eve.ack(first);
    expect(reports(eve)).toEqual([{ joined: ['ann'], left: [], count: 1 }]);
  });
});

describe('refusals', () => {
  test.each([
    ['/presence/chat.*', {}, 'has a wildcard'],
    ['/presence/>', {}, 'has a wildcard'],
    ['/presence/chat.#', {}, 'has a wildcard'],
    ['/presence/', {}, 'has no name'],
    ['/presence/news', {}, 'Set presence to names or count'],
    [WHO, durable('d'), 'A durable subscription cannot'],
  ])('SUBSCRIBE to %s with %j', async (name, fields, words) => {
    await expect(page(await chatWorld(), 'ann', name, fields)).rejects.toMatchObject(refused('bad-destination', words));
  });

  test('not even an admin may send there', async () => {
    const admin = await (await chatWorld()).connect({ ...AS_ADMIN, ...IN_RECEIPTS });
    expect(await admin.send(WHO)).toMatchObject(declined('forbidden'));
    expect(await admin.send(`${CHAT},${WHO}`)).toMatchObject(declined('forbidden'));
    expect(await admin.send(WHO, '', { 'destination-type': 'MULTICAST' })).toMatchObject(declined('forbidden'));
  });

  test('a rule or a policy for such a name is a mistake, since it would do nothing', async () => {
    await expect(loadYaml('destinations: [{ match: /presence/chat.a, presence: names }]')).rejects.toThrow(
      'Write /topic/NAME',
    );
  });

  test('the right to watch is the right to read the topic, and ends with it', async () => {
    const destinations = [{ match: '/topic/>', presence: 'names' as const }];
    const rules = [CHAT, '/queue/>'].map((match) => ({ match, read: ['everyone'] }));
    const world = await guardedWorld({ rules }, { destinations });
    const eve = await watcher(world);
    await expect((await world.connect(await as('eve'))).subscribe('/presence/chat.b')).rejects.toMatchObject(FORBIDDEN);
    await world.reload({ ...guarded({ rules: rules.slice(1) }), destinations });
    expect(await eve.refusal()).toMatchObject(FORBIDDEN);
  });

  test('a claim or the authorizer gives that right too, and the authorizer is asked about the topic', async () => {
    const asked: string[] = [];
    let allowed = CHAT;
    const url = async ({ destination }) => {
      asked.push(destination);
      return { allow: destination === allowed, ttl: 1000 };
    };
    const world = await guardedWorld(
      { rules: [{ match: '/topic/chat.{room}', read: ['everyone'] }], authorize: { match: ['/topic/>'], url } },
      { destinations: [{ match: '/topic/>', presence: 'names' }] },
    );
    const eve = await world.connect({ ...(await as('eve', { room: 'own' })), ...IN_RECEIPTS });
    await eve.subscribe(`/presence/chat.own,${WHO}`);
    expect(reports(eve)).toEqual([snapshot([]), snapshot([])]);
    expect(await eve.subscribe('/presence/chat.b')).toMatchObject(declined('forbidden'));
    expect(await eve.subscribe('/presence/Hoofbeat.Advisory.user.online')).toMatchObject(declined('forbidden'));
    expect(asked).toEqual([CHAT, '/topic/chat.b']);
    allowed = '';
    await world.advance(2000);
    expect(eve.frames.at(-1)?.headers.code).toBe('forbidden');
  });

  test('a queue that was stored under such a name can still be read', async () => {
    const world = await chatWorld();
    await world.send(`/queue/${WHO}`, 'old');
    await world.restart();
    await watcher(world);
    expect(await world.waiting(`/queue/${WHO}`)).toEqual(['old']);
  });
});

test('a reload turns it on for those who are there, changes what is shown, and turns it off', async () => {
  const world = await chatWorld({});
  const ann = await page(world, 'ann');
  await world.reload(chatConfig({ presence: 'count' }));
  const eve = await page(world, 'eve', WHO);
  for (const presence of ['names', 'names', 'count'] as const) {
    await world.reload(chatConfig({ presence }));
    await world.advance(GATHER);
  }
  expect(reports(eve)).toEqual([{ snapshot: 'true', count: 1 }, snapshot(['ann']), { count: 1 }]);
  await world.reload(chatConfig({ presence: 'off' }));
  expect(await eve.refusal()).toMatchObject({
    ...refused('bad-destination', 'no presence'),
    headers: { subscription: WHO },
  });
  await ann.disconnect();
  await expectAllGivenBack(world);
});

describe('memory', () => {
  test('what a user leaves behind counts in their quota until its grace ends', async () => {
    const world = await chatWorld(undefined, {}, { memoryBytes: 64 * KIB });
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    const visitRoom = async (room: string) => {
      const receipt = await ann.subscribe(`/topic/chat.${room}`, { id: 0 });
      await ann.unsubscribe('0');
      return receipt.headers.refused;
    };
    const answers = [];
    for (const room of numbered(50)) answers.push(await visitRoom(room));
    expect([answers[0], answers.at(-1)]).toEqual([undefined, 'quota-exceeded']);
    await world.advance(GRACE);
    expect(await visitRoom('next')).toBeUndefined();
    await ann.disconnect();
    await expectAllGivenBack(world);
  });

  test('each watched name counts as a subscription', async () => {
    const world = await chatWorld(undefined, {}, { subscriptions: 1 });
    await expect(page(world, 'ann', `${WHO},/presence/chat.b`)).rejects.toMatchObject(overQuota('subscriptions'));
  });

  test('when those who have gone take too much, the oldest leave early', async () => {
    const world = await chatWorld(undefined, { limits: { memoryBytes: MIB } });
    const eve = await watcher(world);
    const ann = await page(world, 'ann');
    await world.advance(GATHER);
    await ann.disconnect();
    await (
      await page(
        world,
        'bob',
        numbered(100)
          .map((room) => `/topic/chat.${room}`)
          .join(),
      )
    ).disconnect();
    await world.advance(GATHER);
    expect(reports(eve).at(-1)).toEqual({ joined: [], left: ['ann'], count: 0 });
    expect(world.core.memory.subscriptions.bytes).toBeLessThan(MIB / 16 + 8 * KIB);
  });
});
