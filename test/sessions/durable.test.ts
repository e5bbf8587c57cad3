import { describe, expect, test } from 'vitest';
import { bodies, type Fields } from '../support/client.ts';
import { attempts, DLQ, JOBS, KIB, NEWS, numbered, refused, taken, valuesOf, World } from '../support/world.ts';

const MINE = { id: 'mine', 'activemq.subscriptionName': 'mine' };
const PHONE = { 'client-id': 'phone' };

describe.each<[string, Fields, Fields]>([
  ['ActiveMQ', MINE, PHONE],
  ['Artemis', { id: 'mine', 'durable-subscription-name': 'mine' }, PHONE],
  ['RabbitMQ', { id: 'mine', durable: true, 'auto-delete': false }, {}],
])("in %s's spelling, a durable subscription", (_, naming, login) => {
  const attach = (world: World) => world.consumer(NEWS, naming, login);

  test('collects from its receipt on, across a crash, and keeps what is persistent', async () => {
    const world = await World.open();
    await world.send(NEWS, 'too early');
    await attach(world);
    await world.crash();
    await world.send(NEWS, ['a', 'b']);
    await world.send(NEWS, 'passing', { persistent: false });
    await world.crash();
    const { inbox } = await attach(world);
    expect([bodies(inbox), valuesOf('destination', inbox)]).toEqual([
      ['a', 'b'],
      [NEWS, NEWS],
    ]);
  });

  test('outlasts a plain UNSUBSCRIBE, and any time unused', async () => {
    const world = await World.open();
    await (await attach(world)).unsubscribe('mine');
    await world.advance(120_000);
    await world.send(NEWS, 'news');
    expect(taken(await attach(world))).toEqual(['news']);
  });

  test.each([true, false])('is deleted for good by an UNSUBSCRIBE with its name (attached: %s)', async (isAttached) => {
    const world = await World.open();
    const holder = await attach(world);
    await world.send(NEWS, numbered(10, KIB));
    if (!isAttached) await holder.disconnect();
    await (isAttached ? holder : await world.connect(login)).unsubscribe('mine', naming);
    await world.crash();
    await world.send(NEWS, numbered(10, KIB));
    expect(await world.storedBytes()).toBeLessThan(KIB);
    expect(taken(await attach(world))).toEqual([]);
  });
});

describe('a durable subscription', () => {
  const attach = (world: World, fields: Fields = {}, topic = NEWS) =>
    world.consumer(topic, { ...MINE, ...fields }, PHONE);
  const leave = async (...given: Parameters<typeof attach>) => (await attach(...given)).disconnect();

  test('is known by user, client-id and name, whatever the id', async () => {
    const world = await World.open();
    await leave(world);
    await world.send(NEWS, 'news');
    const others = [
      await world.consumer(NEWS, MINE, { ...PHONE, login: 'bob' }),
      await world.consumer(NEWS, MINE, { 'client-id': 'tablet' }),
      await attach(world, { 'activemq.subscriptionName': 'other' }),
    ];
    expect(others.map(taken)).toEqual([[], [], []]);
    expect(taken(await attach(world, { id: 'another' }))).toEqual(['news']);
  });

  test('durable:true alone makes none', async () => {
    const world = await World.open();
    await world.drain(NEWS, { durable: true });
    await world.send(NEWS, 'news');
    expect(await world.drain(NEWS, { durable: true })).toEqual([]);
  });

  test('is shared by its holders', async () => {
    const world = await World.open();
    const holders = [await attach(world), await attach(world)];
    await world.send(NEWS, numbered(4));
    expect(holders.map((holder) => taken(holder).join()).sort()).toEqual(['0,2', '1,3']);
  });

  test('when one holder deletes it, the others are told', async () => {
    const world = await World.open();
    const [one, other] = [await attach(world), await attach(world)];
    await one.unsubscribe('mine', MINE);
    expect(await other.refusal()).toMatchObject(refused('destination-deleted'));
    expect(one.isClosed).toBe(false);
  });

  test('can be deleted and made again in one breath, and starts empty', async () => {
    const world = await World.open();
    const holder = await attach(world, { 'prefetch-count': 1 });
    await world.send(NEWS, ['held', 'waiting']);
    holder.post('UNSUBSCRIBE', MINE);
    holder.post('SUBSCRIBE', { ...MINE, destination: NEWS, ack: 'client' });
    await holder.send(NEWS, 'new');
    expect(taken(holder)).toEqual(['held', 'new']);
    await world.crash();
    expect(taken(await attach(world))).toEqual(['new']);
  });

  test('takes a new topic or selector from then on, and keeps its backlog', async () => {
    const world = await World.open();
    await leave(world, { selector: 'n = 1' });
    for (const n of [1, 2]) await world.send(NEWS, `old ${n}`, { n });
    await leave(world, { selector: 'n = 2' }, '/topic/sport.*');
    await world.crash();
    for (const n of [1, 2]) await world.send(`${NEWS},/topic/sport.polo`, `new ${n}`, { n });
    const { inbox } = await attach(world, { selector: 'n = 2' }, '/topic/sport.*');
    expect(bodies(inbox)).toEqual(['old 1', 'new 2']);
    expect(valuesOf('destination', inbox)).toEqual([NEWS, '/topic/sport.polo']);
  });

  test('may cover several topics, and gets one copy where they overlap', async () => {
    const world = await World.open();
    await leave(world, {}, '/topic/a.>,/topic/*.b');
    await world.crash();
    for (const name of ['a.a', 'a.b', 'b.b', 'c']) await world.send(`/topic/${name}`, name);
    expect(taken(await attach(world, {}, '/topic/a.>,/topic/*.b'))).toEqual(['a.a', 'a.b', 'b.b']);
  });

  test('with noLocal, leaves out what its holder sends', async () => {
    const world = await World.open();
    const holder = await attach(world, { 'activemq.noLocal': true });
    await holder.send(NEWS, 'mine');
    await world.send(NEWS, 'theirs');
    expect(taken(holder)).toEqual(['theirs']);
  });

  test("retries, expires and dead-letters its own copies, by its topic's policy", async () => {
    const world = await World.open({ destinations: [{ match: NEWS, redelivery: { maximumRedeliveries: 1 } }] });
    const [failing, fine] = [await attach(world), await attach(world, { 'activemq.subscriptionName': 'fine' })];
    await leave(world, { 'activemq.subscriptionName': 'away' });
    await world.send(NEWS, 'news', { expiration: 5000 });
    await fine.ack(await fine.receive());
    await failing.nack(await failing.receive());
    await world.advance(1000);
    expect([attempts(failing.inbox), taken(fine)]).toEqual([['news 2*'], []]);
    await failing.nack(await failing.receive());
    await world.advance(6000);
    expect(valuesOf('original-subscription', await world.drain(DLQ))).toEqual(['phone/mine', 'phone/away']);
  });

  test('takes part in transactions, on both sides', async () => {
    const world = await World.open();
    const holder = await attach(world);
    await world.send(NEWS, 'first');
    const tx = await holder.begin();
    await holder.ack(await holder.receive(), tx);
    await holder.send(NEWS, 'second', tx);
    expect(taken(holder)).toEqual([]);
    await holder.commit(tx);
    await world.crash();
    expect(taken(await attach(world))).toEqual(['second']);
  });

  test('gets a message only once it is on disk', async () => {
    const world = await World.open();
    const [holder, sender] = [await attach(world), await world.connect()];
    world.disk.writes.hold();
    sender.post('SEND', { destination: NEWS, receipt: 1 });
    await world.settle();
    expect([holder.inbox.length, sender.frames.length]).toEqual([0, 1]);
  });

  test('is out of reach of queue wildcards', async () => {
    const world = await World.open();
    await leave(world);
    await world.send(NEWS, 'news');
    expect(await world.drain('/queue/>,/topic/>')).toEqual([]);
  });

  test('many of them store one body, until the last has had it', async () => {
    const world = await World.open();
    const names = numbered(30).map((name) => ({ 'activemq.subscriptionName': name }));
    for (const name of names) await leave(world, name);
    await world.send(NEWS, 'x'.repeat(100 * KIB));
    expect(await world.storedBytes()).toBeLessThan(150 * KIB);
    for (const [n, name] of names.entries()) {
      const holder = await attach(world, name);
      expect(holder.inbox[0].bytes).toHaveLength(100 * KIB);
      await (n % 2 ? holder.ack(holder.inbox[0]) : holder.unsubscribe('mine', name));
      if (n % 10 === 0) await world.crash();
    }
    expect(await world.storedBytes()).toBeLessThan(20 * KIB);
  });
});

describe('idleExpiry', () => {
  const VIRTUAL = '/queue/Consumer.A.VirtualTopic.x';

  describe.each<[string, string, string, Fields]>([
    ['a queue', JOBS, JOBS, {}],
    ['an inbox', '/user/queue/inbox', '/user/ann/queue/inbox', {}],
    ['a durable subscription', NEWS, NEWS, MINE],
    ["a virtual topic's queue", VIRTUAL, '/topic/VirtualTopic.x', {}],
  ])('on %s', (_, source, target, naming) => {
    const attach = (world: World) => world.consumer(source, naming, { ...PHONE, login: 'ann' });

    async function attached() {
      const world = await World.with({ idleExpiry: 60_000 });
      const holder = await attach(world);
      await world.send(target, 'kept'.padEnd(2 * KIB));
      return { world, holder };
    }

    test('counts only the time since its last consumer left', async () => {
      const { world, holder } = await attached();
      await world.advance(100_000);
      await holder.disconnect();
      await world.advance(59_000);
      await (await attach(world)).disconnect();
      await world.advance(59_000);
      expect((await attach(world)).inbox).toHaveLength(1);
    });

    test.each([false, true])('deletes it with its messages (a crash between: %s)', async (crashes) => {
      const { world, holder } = await attached();
      await holder.disconnect();
      if (crashes) await world.crash();
      await world.advance(60_000);
      expect(await world.storedBytes()).toBeLessThan(KIB);
      expect(taken(await attach(world))).toEqual([]);
    });

    test('spares one that was in use until a crash', async () => {
      const { world } = await attached();
      await world.advance(100_000);
      await world.crash();
      await world.advance(5000);
      expect((await attach(world)).inbox).toHaveLength(1);
    });
  });
});

describe.each<[string, (text: string) => [Fields, Fields]]>([
  ['user', (text) => [MINE, { ...PHONE, login: text }]],
  ['client-id', (text) => [MINE, { 'client-id': text }]],
  ['name', (text) => [{ ...MINE, 'activemq.subscriptionName': text }, PHONE]],
])("a durable subscription's %s", (_, naming) => {
  test('may have 1,024 characters of any kind, and its dead letters still move', async () => {
    const world = await World.open();
    const holder = await world.consumer(NEWS, ...naming('/折'.repeat(512)));
    await world.send(NEWS, 'bad');
    await holder.nack(await holder.receive(), { requeue: false });
    expect(await world.waiting(DLQ)).toEqual(['bad']);
  });

  test.each([1025, 30_000])('may not have %i', async (length) => {
    const world = await World.open();
    const attached = async () => {
      const holder = await world.consumer(NEWS, ...naming('/'.repeat(length)));
      await world.send(NEWS, 'bad');
      await holder.nack(await holder.receive(), { requeue: false });
    };
    await expect(attached()).rejects.toMatchObject(refused('bad-header', '1024 characters'));
  });
});

test('one that is deleted by name straight after its SUBSCRIBE ends with no error', async () => {
  const world = await World.open();
  const holder = await world.connect(PHONE);
  holder.post('SUBSCRIBE', { destination: NEWS, ...MINE, receipt: 'made' });
  await holder.confirm('UNSUBSCRIBE', { 'activemq.subscriptionName': 'mine' });
  await holder.sync();
  await world.send(NEWS, 'unheard');
  expect(taken(await world.consumer(NEWS, MINE, PHONE))).toEqual([]);
});

test('its receipt has a position, as for any topic', async () => {
  const client = await (await World.open()).connect({ 'client-id': 'shop' });
  const { headers } = await client.subscribe(NEWS, { 'activemq.subscriptionName': 'all' });
  expect(headers.position).toMatch(/^\w+-_-\d+$/);
});
