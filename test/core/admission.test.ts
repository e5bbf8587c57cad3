import { expect, test } from 'vitest';
import { durable, loggedReasons, overQuota, visit, worldWithQuota } from '../support/quotas.ts';
import { JOBS, KIB, MIB, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const LATER = { AMQ_SCHEDULED_DELAY: 5000 };
const FULL = refused('destination-full');

async function makeDurables(world: World, count: number, destination = NEWS) {
  const client = await world.connect({ 'client-id': 'page' });
  for (const name of numbered(count)) client.post('SUBSCRIBE', { destination, ...durable(name) });
  await client.disconnect();
}

const depths = ({ core }: World) => Array.from(core.queues.byName.values(), ({ counts }) => counts.messages);

test('a small body is stored once, however many subscriptions hold it', async () => {
  const world = await World.open();
  await makeDurables(world, 50);
  const before = await world.storedBytes();
  await world.send(NEWS, 'x'.repeat(4000));
  expect((await world.storedBytes()) - before).toBeLessThan(4000 + 50 * 600);
  expect(depths(world)).toEqual(Array(50).fill(1));
});

test('a commit whose copies are too many is refused, and changes nothing', async () => {
  const world = await World.open({ limits: { maxTransactionBytes: 64 * KIB } });
  await makeDurables(world, 50);
  const client = await world.connect();
  const tx = await client.begin();
  await client.send(NEWS, 'keyed', { ...tx, 'idempotency-key': 'k' });
  await client.sendAll(NEWS, numbered(5), tx);
  await expect(client.commit(tx)).rejects.toMatchObject(refused('transaction-too-large', 'a copy for each'));
  expect(depths(world)).toEqual(Array(50).fill(0));
  await world.send(NEWS, 'keyed', { 'idempotency-key': 'k' });
  expect(depths(world)).toEqual(Array(50).fill(1));
});

test('schedules that fall due together are released in bounded steps', async () => {
  const world = await World.open();
  await makeDurables(world, 100);
  await world.send(NEWS, numbered(60), LATER);
  await world.advance(4999);
  const steps = [];
  const { journal } = world.core;
  const save = journal.beforeWrite;
  journal.beforeWrite = () => {
    steps.push(depths(world)[0]);
    save();
  };
  await world.advance(1);
  expect(steps.at(-1)).toBe(60);
  expect(Math.max(...steps.map((depth, n) => depth - (steps[n - 1] ?? 0)))).toBeLessThan(30);
});

test.each([{ maxMessages: 2 }, { maxBytes: 25 * KIB }])(
  'scheduled messages count towards %j, across a crash, until cancelled',
  async (policy) => {
    const world = await World.with(policy);
    const body = 'x'.repeat(10 * KIB);
    await world.send(JOBS, [body, body], LATER);
    await world.crash();
    for (const fields of [{}, LATER]) await expect(world.send(JOBS, body, fields)).rejects.toMatchObject(FULL);
    const { schedules } = world.core;
    await schedules.cancel((await schedules.page(0, { count: 1, bytes: 1 })).schedules[0].id);
    await world.send(JOBS, body);
    await world.advance(5000);
    expect(await world.drain(JOBS)).toHaveLength(2);
    await world.send(JOBS, [body, body]);
  },
);

test("a topic's scheduled messages count in its limited subscriptions", async () => {
  const world = await World.with({ maxMessages: 2 });
  await makeDurables(world, 2);
  await world.send(NEWS, numbered(2), LATER);
  await expect(world.send(NEWS, 'third')).rejects.toMatchObject(FULL);
  await world.advance(5000);
  expect(depths(world)).toEqual([2, 2]);
});

test('a queue that is deleted and made again is not credited with the schedules of the old one', async () => {
  const world = await World.with({ maxMessages: 2 });
  await world.send(JOBS, 'old', LATER);
  const { queues } = world.core;
  queues.delete(queues.find(JOBS));
  await world.send(JOBS, 'new', { AMQ_SCHEDULED_DELAY: 60_000 });
  await world.advance(5000);
  expect(await world.waiting(JOBS)).toEqual(['old']);
  await expect(world.send(JOBS, 'third')).rejects.toMatchObject(FULL);
});

const topics = (count: number) =>
  numbered(count)
    .map((n) => `/topic/news.${n}`)
    .join();
const TOO_LARGE = refused('transaction-too-large');

test.each([
  ['headers', { note: 'x'.repeat(2 * KIB) }],
  ['idempotency key', { 'idempotency-key': 'k'.repeat(KIB) }],
  ['cancellation', { note: 'x'.repeat(2 * KIB), 'schedule-key': 'k', 'schedule-cancel': true }],
])('a composite counts its %s once for each name, though nothing holds its messages', async (_, fields) => {
  const world = await World.open({ limits: { maxTransactionBytes: 64 * KIB } });
  const client = await world.connect();
  await client.send(topics(10), '', { ...(await client.begin()), ...fields });
  await expect(client.send(topics(40), '', { ...(await client.begin()), ...fields })).rejects.toMatchObject(TOO_LARGE);
});

test("a composite's parts share its body, also on topics that store nothing", async () => {
  const world = await World.open({ limits: { maxTransactionBytes: 64 * KIB } });
  const bodies = new Set();
  world.core.taps.add((_, { largeBody }) => bodies.add(largeBody));
  const page = await world.consumer('/topic/news.*');
  await world.send(topics(40), 'x'.repeat(4000));
  expect([...bodies]).toEqual([Buffer.from('x'.repeat(4000))]);
  expect(taken(page)).toEqual(Array(40).fill('x'.repeat(4000)));
});

test('each part of a composite counts its own copies', async () => {
  const world = await World.open({ limits: { maxTransactionBytes: 64 * KIB } });
  await makeDurables(world, 20, '/topic/news.*');
  await world.send(topics(2), '');
  await expect(world.send(topics(10), '')).rejects.toMatchObject(TOO_LARGE);
  expect(depths(world)).toEqual(Array(20).fill(2));
});

test("what a visitor's composites repeat must fit its quota of memory", async () => {
  const world = await worldWithQuota({ memoryBytes: 100 * KIB });
  const page = await visit(world);
  await page.send(topics(10), 'x'.repeat(10 * KIB));
  await expect(page.send(topics(12), 'x'.repeat(10 * KIB))).rejects.toMatchObject(overQuota('memoryBytes'));
});

test('long idempotency keys are told apart by all of their text', async () => {
  const world = await World.open();
  for (const end of 'aba') await world.send(JOBS, end, { 'idempotency-key': 'k'.repeat(20 * KIB) + end });
  expect(await world.waiting(JOBS)).toEqual(['a', 'b']);
});

test('a commit with very many deliveries fits in memory, and what follows it stays behind it', async () => {
  const world = await World.open({ limits: { memoryBytes: 32 * MIB } });
  const pages = await Promise.all(numbered(200).map(() => world.connect()));
  for (const page of pages) {
    for (const id of numbered(5)) page.post('SUBSCRIBE', { id, destination: NEWS });
    await page.sync();
    // Reading so many frames would only make the test slow.
    page.socket.removeAllListeners('data').resume();
  }
  const reader = await world.consumer(NEWS, { ack: 'auto' });
  const client = await world.connect();
  const tx = await client.begin();
  await client.sendAll(NEWS, numbered(450), tx);
  client.post('COMMIT', tx);
  await client.send(NEWS, 'after');
  await reader.sync();
  expect(taken(reader)).toEqual([...numbered(450), 'after']);
  expect(loggedReasons(world)).toEqual([]);
});
