import { describe, expect, test } from 'vitest';
import { JOBS, KIB, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const DURABLE = { durable: true, 'auto-delete': false };

test('at maxConnections one that has not logged in makes way, and each close frees a place', async () => {
  const world = await World.open({ limits: { maxConnections: 2 } });
  const first = await world.connect();
  const stranger = world.dial();
  await world.connect();
  expect(await stranger.refusal()).toMatchObject(refused('too-many-connections'));
  await expect(world.connect()).rejects.toMatchObject(refused('too-many-connections', 'limits.maxConnections'));
  await first.disconnect();
  await world.connect();
});

describe('maxDestinations', () => {
  const TOO_MANY = refused('too-many-destinations', 'limits.maxDestinations');

  async function full() {
    const world = await World.open({ limits: { maxDestinations: 2 } });
    await world.send('a,b', 'kept');
    return world;
  }

  test.each<[string, (world: World) => Promise<unknown>]>([
    ['a SEND', (world) => world.send('a,c', 'more')],
    ['a SUBSCRIBE', (world) => world.consumer('c')],
    ['a durable subscription', (world) => world.consumer(NEWS, DURABLE)],
    ['an inbox', (world) => world.send('/user/ann/queue/c', 'more')],
    ['a temporary queue', (world) => world.send('a', 'more', { 'reply-to': '/temp-queue/c' })],
  ])('refuses one more for %s, also after a crash, and serves those there are', async (_, add) => {
    const world = await full();
    await expect(add(world)).rejects.toMatchObject(TOO_MANY);
    await world.crash();
    await expect(add(world)).rejects.toMatchObject(TOO_MANY);
    await world.send('a', 'fits');
    expect(await world.waiting('a')).toEqual(['kept', 'fits']);
  });

  test('does not count those that are empty and unused', async () => {
    const world = await World.open({ limits: { maxDestinations: 2 } });
    for (const n of numbered(5)) {
      await world.send(`/queue/${n},/topic/${n}`, 'passing');
      expect(await world.drain(`/queue/${n},/topic/${n}`)).toHaveLength(1);
      await (await world.consumer('/temp-queue/mine')).disconnect();
      await world.advance(10_000);
    }
  });

  test('does not stop a dead letter', async () => {
    const world = await full();
    const worker = await world.consumer('a');
    await worker.nack(await worker.receive(), { requeue: false });
    expect(await world.waiting('ActiveMQ.DLQ')).toEqual(['kept']);
  });
});

test('maxSubscriptions holds for each connection', async () => {
  const world = await World.open({ limits: { maxSubscriptions: 2 } });
  const [client, other] = [await world.consumer('a'), await world.consumer('a')];
  await client.subscribe('b');
  await client.unsubscribe('a');
  await client.subscribe(NEWS);
  await expect(client.subscribe('d')).rejects.toMatchObject(refused('too-many-subscriptions', 'maxSubscriptions'));
  await other.subscribe('d');
});

test('maxTransactions holds for those open on each connection', async () => {
  const world = await World.open({ limits: { maxTransactions: 2 } });
  const [client, other] = [await world.connect(), await world.connect()];
  await client.commit(await client.begin());
  await client.abort(await client.begin());
  for (const each of [client, client, other]) await each.begin();
  await expect(client.begin()).rejects.toMatchObject(refused('too-many-transactions', 'limits.maxTransactions'));
});

describe('maxTransactionBytes', () => {
  const TOO_LARGE = refused('transaction-too-large', 'limits.maxTransactionBytes');
  const open = () => World.open({ limits: { maxTransactionBytes: 100 * KIB } });

  test("counts a connection's open transactions together", async () => {
    const world = await open();
    const client = await world.connect();
    for (const end of ['commit', 'abort'] as const) {
      const tx = await client.begin();
      await client.send(JOBS, end.padEnd(60 * KIB), tx);
      await client[end](tx);
    }
    await client.send(JOBS, 'x'.repeat(60 * KIB), await client.begin());
    await expect(client.send(JOBS, 'x'.repeat(60 * KIB), await client.begin())).rejects.toMatchObject(TOO_LARGE);
    expect(await world.waiting(JOBS)).toHaveLength(1);
  });

  test('counts messages that have no body', async () => {
    const client = await (await open()).connect();
    await expect(client.sendAll(JOBS, Array(5000).fill(''), await client.begin())).rejects.toMatchObject(TOO_LARGE);
  });

  test('counts each part of a composite', async () => {
    const client = await (await open()).connect();
    const sent = client.sendAll(numbered(1000).join(), Array(5).fill(''), await client.begin());
    await expect(sent).rejects.toMatchObject(TOO_LARGE);
  });
});

describe.each([
  ['maxMessages', { maxMessages: 2 }],
  ['maxBytes', { maxBytes: 25 * KIB }],
])('%s', (name, policy) => {
  const FULL = refused('destination-full', name);
  const bodies = (count: number) => numbered(count, 10 * KIB);

  test.each([true, false])('refuses the send that is too much (persistent:%s)', async (persistent) => {
    const world = await World.with(policy);
    await expect(world.send(JOBS, bodies(3), { persistent })).rejects.toMatchObject(FULL);
    expect(await world.waiting(JOBS)).toEqual(bodies(2));
  });

  test('counts what is in flight or waiting for a retry, across a crash, until it is acknowledged', async () => {
    const world = await World.with(policy);
    await world.send(JOBS, bodies(2));
    const worker = await world.consumer(JOBS);
    await worker.nack(await worker.receive(), { delay: 60_000 });
    await expect(world.send(JOBS, bodies(1))).rejects.toMatchObject(FULL);
    await world.crash();
    await expect(world.send(JOBS, bodies(1))).rejects.toMatchObject(FULL);
    await world.drain(JOBS);
    await world.send(JOBS, bodies(1));
  });

  test('counts what other senders have on its way to the disk', async () => {
    const world = await World.with(policy);
    const senders = [await world.connect(), await world.connect(), await world.connect()];
    world.disk.writes.hold();
    for (const sender of senders) sender.post('SEND', { destination: JOBS }, bodies(1)[0]);
    await world.settle();
    world.disk.writes.release();
    expect(await world.waiting(JOBS)).toHaveLength(2);
  });

  test('lets a transaction send as much as it acknowledges', async () => {
    const world = await World.with(policy);
    await world.send(JOBS, bodies(2));
    const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
    const tx = await worker.begin();
    await worker.ack(await worker.receive(), tx);
    await worker.send(JOBS, 'again'.padEnd(10 * KIB), tx);
    await worker.commit(tx);
    await worker.disconnect();
    expect((await world.waiting(JOBS)).map((body) => body.trim())).toEqual(['1', 'again']);
  });

  test('counts all of a transaction', async () => {
    const world = await World.with(policy);
    const client = await world.connect();
    const tx = await client.begin();
    for (const body of bodies(3)) client.post('SEND', { destination: JOBS, ...tx }, body);
    await expect(client.commit(tx)).rejects.toMatchObject(FULL);
    expect(await world.waiting(JOBS)).toEqual([]);
  });

  test('on a topic holds for its durable subscriptions', async () => {
    const world = await World.with(policy);
    await world.send(NEWS, bodies(5));
    await world.drain(NEWS, DURABLE);
    await expect(world.send(NEWS, bodies(3))).rejects.toMatchObject(FULL);
    expect(taken(await world.consumer(NEWS, DURABLE))).toEqual(bodies(2));
  });
});
