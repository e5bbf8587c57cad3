import { expect, test } from 'vitest';
import { durable } from '../support/quotas.ts';
import { JOBS, KIB, NEWS, numbered, refused, World } from '../support/world.ts';

const LATER = { AMQ_SCHEDULED_DELAY: 5000 };
const FULL = refused('destination-full');

async function makeDurables(world: World, count: number) {
  const client = await world.connect({ 'client-id': 'page' });
  for (const name of numbered(count)) client.post('SUBSCRIBE', { destination: NEWS, ...durable(name) });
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
