import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { attempts, DLQ, JOBS, KIB, NEWS, numbered, refused, taken, valuesOf, World } from '../support/world.ts';

describe.each(['/queue/', '/topic/'])('a wildcard under %s', (prefix) => {
  const NAMES = ['a', 'a.b', 'a.b.c', 'a.x.c', 'ab', 'b.b', 'a/b'];

  test.each([
    ['a.*', ['a.b']],
    ['a.>', ['a', 'a.b', 'a.b.c', 'a.x.c']],
    ['a.*.c', ['a.b.c', 'a.x.c']],
    ['*.b.>', ['a.b', 'a.b.c', 'b.b']],
    ['*', ['a', 'ab', 'a/b']],
    ['a*', []],
    ['>', NAMES],
  ])('%s takes %j, each under its own name, until it is unsubscribed', async (pattern, names) => {
    const world = await World.open();
    const reader = await world.consumer(prefix + pattern, { ack: 'auto' });
    for (const name of NAMES) await world.send(`/queue/${name},/topic/${name}`, name);
    await reader.unsubscribe(prefix + pattern);
    for (const name of NAMES) await world.send(prefix + name, name);
    expect(valuesOf('destination', reader.inbox)).toEqual(names.map((name) => prefix + name));
  });
});

describe('a wildcard over queues', () => {
  test('finds those that were there before it, even after a crash', async () => {
    const world = await World.open();
    for (const name of ['a.1', 'a.2', 'b.1']) await world.send(name, name);
    await world.crash();
    expect(bodies(await world.drain('/queue/a.*')).sort()).toEqual(['a.1', 'a.2']);
  });

  test('takes turns with plain subscribers', async () => {
    const world = await World.open();
    const workers = [await world.consumer('/queue/*'), await world.consumer(JOBS)];
    await world.send(JOBS, numbered(4));
    expect(workers.map(({ inbox }) => inbox.length)).toEqual([2, 2]);
  });

  test('has one prefetch for all, and lets no queue starve another', async () => {
    const world = await World.open();
    for (const name of ['a', 'b']) await world.send(name, Array(100).fill(name));
    const worker = await world.consumer('/queue/*', { 'prefetch-count': 1 });
    for (let n = 0; n < 19; n++) await worker.ack(worker.inbox[n]);
    expect(worker.inbox).toHaveLength(20);
    expect(new Set(taken(worker))).toEqual(new Set(['a', 'b']));
  });

  test('a cumulative ACK reaches across its queues, and a return goes to the right one', async () => {
    const world = await World.open();
    const worker = await world.consumer('/queue/*', { ack: 'client' });
    for (const name of ['a', 'b', 'c']) await world.send(name, name);
    await worker.ack(worker.inbox[1]);
    await worker.disconnect();
    expect(await Promise.all(['a', 'b', 'c'].map((name) => world.waiting(name)))).toEqual([[], [], ['c']]);
  });
});

describe('a composite', () => {
  test('SEND reaches each part once, under its own name', async () => {
    const world = await World.open();
    const reader = await world.consumer(NEWS);
    await world.send(`${JOBS}, ${NEWS},audit,jobs,/queue/audit`, 'all');
    const got = [...reader.inbox, ...(await world.drain(JOBS)), ...(await world.drain('audit'))];
    expect(valuesOf('destination', got)).toEqual([NEWS, JOBS, '/queue/audit']);
  });

  test('SUBSCRIBE takes from each part, and one copy where parts overlap', async () => {
    const world = await World.open();
    const reader = await world.consumer(`${JOBS},${NEWS},/topic/*`, { id: 'both' });
    for (const destination of [JOBS, NEWS]) await world.send(destination, destination);
    expect(valuesOf('subscription', reader.inbox)).toEqual(['both', 'both']);
    expect(taken(reader)).toEqual([JOBS, NEWS]);
  });

  test('SEND that one part refuses reaches none', async () => {
    const world = await World.with({ maxMessages: 1 });
    const reader = await world.consumer(`a,${NEWS}`);
    await world.send('full', 'there first');
    await expect(world.send(`a,${NEWS},full`, 'all')).rejects.toMatchObject(refused('destination-full'));
    await world.send('a', 'its room is free');
    expect(taken(reader)).toEqual(['its room is free']);
  });

  test.each([
    ['forget', []],
    ['keep', ['all']],
  ] as const)('SEND is one write, so a crash that makes the disk %s it leaves %j in each', async (unflushed, left) => {
    const world = await World.open();
    const sender = await world.connect();
    await world.advance(10_000);
    world.disk.writes.hold();
    sender.post('SEND', { destination: 'a,b', receipt: 1 }, 'all');
    await world.settle();
    await world.crash(unflushed);
    expect([await world.waiting('a'), await world.waiting('b')]).toEqual([left, left]);
  });

  test('stores a large body once, for as long as any part needs it', async () => {
    const world = await World.open();
    const body = 'x'.repeat(100 * KIB);
    await world.send(
      numbered(20)
        .map((n) => `q.${n}`)
        .join(),
      body,
    );
    await world.send('last,q.0', body);
    expect(await world.storedBytes()).toBeLessThan(300 * KIB);
    expect(await world.drain('q.*')).toHaveLength(21);
    await world.restart();
    const worker = await world.consumer('last');
    await worker.nack(await worker.receive(), { requeue: false });
    await world.crash();
    expect(bodies(await world.drain(DLQ))).toEqual([body]);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });
});

describe('a virtual topic', () => {
  const TOPIC = '/topic/VirtualTopic.orders.eu';
  const [BILLING, MAIL] = ['billing', 'mail'].map((name) => `/queue/Consumer.${name}.VirtualTopic.orders.eu`);

  test('is copied to each queue that has been subscribed to, and is still a topic', async () => {
    const world = await World.open();
    await world.send(TOPIC, 'too early');
    await world.drain(BILLING);
    const reader = await world.consumer(TOPIC);
    await world.send(TOPIC, 'order');
    await world.send('/topic/VirtualTopic.orders', 'another topic');
    expect([taken(reader), await world.waiting(MAIL)]).toEqual([['order'], []]);
    expect(await world.drain(BILLING)).toMatchObject([{ body: 'order', headers: { destination: BILLING } }]);
  });

  test('its queues are remembered while empty and unused, and across a crash', async () => {
    const world = await World.open();
    await world.consumer(BILLING);
    await world.crash();
    await world.advance(120_000);
    await world.send(TOPIC, 'order');
    await world.crash();
    expect(await world.waiting(BILLING)).toEqual(['order']);
  });

  test('each queue shares out, retries and dead-letters its own copies', async () => {
    const world = await World.open();
    const [one, two, mail] = [await world.consumer(BILLING), await world.consumer(BILLING), await world.consumer(MAIL)];
    await world.send(TOPIC, ['a', 'b']);
    expect([one, two, mail].map(({ inbox }) => inbox.length)).toEqual([1, 1, 2]);
    await mail.nack(await mail.receive(), { delay: 0 });
    await mail.nack(await mail.receive(), { requeue: false });
    expect(attempts(mail.inbox)).toEqual(['a 2*']);
    expect(await world.drain(DLQ)).toMatchObject([{ body: 'b', headers: { 'original-destination': MAIL } }]);
  });

  test('in a transaction, it is copied at the COMMIT', async () => {
    const world = await World.open();
    const sender = await world.connect();
    const tx = await sender.begin();
    await sender.send(TOPIC, 'order', tx);
    const late = await world.consumer(BILLING);
    expect(taken(late)).toEqual([]);
    await sender.commit(tx);
    expect(taken(late)).toEqual(['order']);
  });

  test('any other topic is copied to no queue', async () => {
    const world = await World.open();
    const reader = await world.consumer('/queue/Consumer.billing.news');
    await world.send(NEWS, 'news');
    expect(taken(reader)).toEqual([]);
  });
});

test('a wildcard takes from a queue once a reload stops it being a dead-letter queue', async () => {
  const world = await World.with({ deadLetter: { queue: 'parked' } });
  await world.send('/queue/parked', 'waiting');
  const worker = await world.consumer('/queue/>');
  expect(worker.inbox).toEqual([]);
  await world.reload({});
  expect(worker.inbox).toMatchObject([{ body: 'waiting' }]);
});
