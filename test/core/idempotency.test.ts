import { describe, expect, test } from 'vitest';
import { encode } from '../support/wire.ts';
import { JOBS, KIB, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const KEY = { 'idempotency-key': 'order-1' };

describe('a repeat is confirmed and dropped', () => {
  test.each([
    [JOBS, KEY],
    [JOBS, { _AMQ_DUPL_ID: 'order-1' }],
    [JOBS, { ...KEY, persistent: false }],
    [JOBS, { 'idempotency-key': '键'.repeat(5000) }],
    [NEWS, KEY],
  ])('on %s, even once the first is consumed (%#)', async (destination, fields) => {
    const world = await World.open();
    const reader = await world.consumer(destination, { ack: 'auto' });
    await world.send(destination, ['first', 'in the same breath'], fields);
    await world.advance(60_000);
    await world.send(destination, 'later', fields);
    await world.send(destination, 'another', { 'idempotency-key': 'order-2' });
    expect(taken(reader)).toEqual(['first', 'another']);
  });

  test.each([
    [{}, 600_000],
    [{ dedupWindow: 20_000 }, 20_000],
  ])('with %j for %i from the first, across a crash', async (policy, windowMs) => {
    const world = await World.with(policy);
    await world.send(JOBS, 'first', KEY);
    await world.crash('forget', windowMs - 1);
    await world.send(JOBS, 'repeat', KEY);
    await world.advance(2);
    await world.send(JOBS, 'new', KEY);
    await world.advance(10_000);
    await world.send(JOBS, 'its repeat', KEY);
    expect(await world.waiting(JOBS)).toEqual(['first', 'new']);
  });

  test('but not before the first is on disk', async () => {
    const world = await World.open();
    const senders = [await world.connect(), await world.connect()];
    world.disk.writes.hold();
    for (const sender of senders) sender.post('SEND', { destination: JOBS, receipt: 1, ...KEY }, 'job');
    await world.settle();
    expect(senders.map(({ frames }) => frames.length)).toEqual([1, 1]);
    world.disk.writes.release();
    for (const sender of senders) await sender.receipt('1');
    expect(await world.waiting(JOBS)).toEqual(['job']);
  });

  test('even by a queue that the first has filled', async () => {
    const world = await World.with({ maxMessages: 1 });
    await world.send(JOBS, ['first', 'repeat'], KEY);
    expect(await world.waiting(JOBS)).toEqual(['first']);
  });

  test('on each destination apart, in a composite too', async () => {
    const world = await World.open();
    await world.send('a', 'first', KEY);
    await world.send('a,b', 'second', KEY);
    expect([await world.waiting('a'), await world.waiting('b')]).toEqual([['first'], ['second']]);
  });
});

describe('only a committed send uses up a key', () => {
  test('not one that was aborted, refused or lost', async () => {
    const world = await World.with({ maxMessages: 1 });
    const sender = await world.connect();
    const tx = await sender.begin();
    await sender.send(JOBS, 'aborted', { ...KEY, ...tx });
    await sender.abort(tx);
    await world.send('full', 'there first');
    await expect(world.send(`${JOBS},full`, 'refused', KEY)).rejects.toMatchObject(refused('destination-full'));
    world.disk.writes.hold();
    sender.post('SEND', { destination: JOBS, ...KEY }, 'lost');
    await world.settle();
    await world.crash();
    await world.send(JOBS, 'stored', KEY);
    expect(await world.waiting(JOBS)).toEqual(['stored']);
  });

  test('of two transactions the first to commit, and the rest of the other applies', async () => {
    const world = await World.open();
    const sender = await world.connect();
    const [slow, quick] = [await sender.begin(), await sender.begin()];
    await sender.send(JOBS, 'slow', { ...KEY, ...slow });
    await sender.send(JOBS, 'the rest', slow);
    await sender.sendAll(JOBS, ['quick', 'quick again'], { ...KEY, ...quick });
    await sender.commit(quick);
    await sender.commit(slow);
    expect(await world.waiting(JOBS)).toEqual(['quick', 'the rest']);
  });
});

test('looking a key up on a slow disk keeps the order of the frames around it', async () => {
  const world = await World.open();
  await world.send(JOBS, 'old', KEY);
  await world.crash();
  const sender = await world.connect();
  world.disk.reads.delayMs = () => 5;
  const keyOf = (n: string) => (Number(n) % 2 ? { 'idempotency-key': n } : {});
  sender.write(Buffer.concat(numbered(6).map((n) => encode('SEND', { destination: JOBS, ...keyOf(n) }, n))));
  sender.socket.end();
  await world.advance(1000);
  world.disk.reads.delayMs = () => 0;
  expect(await world.waiting(JOBS)).toEqual(['old', ...numbered(6)]);
});

test('a scheduled message is checked when it is sent, and its own repeats are no duplicates', async () => {
  const world = await World.open();
  const fields = { ...KEY, AMQ_SCHEDULED_DELAY: 1000, AMQ_SCHEDULED_PERIOD: 1000, AMQ_SCHEDULED_REPEAT: 1 };
  await world.send(JOBS, ['first', 'repeat'], fields);
  await world.advance(5000);
  expect(await world.waiting(JOBS)).toEqual(['first', 'first']);
});

test('keys leave the disk when their window ends', async () => {
  const world = await World.with({ dedupWindow: 5000 });
  const sender = await world.connect();
  for (const key of numbered(200)) await sender.send(NEWS, '', { 'idempotency-key': key });
  await world.advance(60_000);
  expect(await world.storedBytes()).toBeLessThan(KIB);
});
