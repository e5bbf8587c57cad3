import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { DLQ, JOBS, KIB, NEWS, numbered, taken, valuesOf, World, workThrough } from '../support/world.ts';

const SOON_MS = 1100;

test('expires is a time, expiration a time from now, and 0 is never', async () => {
  const world = await World.open();
  const at = world.clock.now() + 5000;
  for (const fields of [{ expires: at }, { expiration: 5000 }, { expires: 0 }, { expiration: 0 }]) {
    await world.send(JOBS, 'job', fields);
  }
  const copies = await world.drain(JOBS, { browser: true });
  expect(valuesOf('expires', copies.slice(0, -1))).toEqual([at, at, 0, 0].map(String));
});

describe('an expired message', () => {
  test('moves within about a second, with no one subscribed, from wherever it lies', async () => {
    const world = await World.open();
    const watcher = await world.consumer(DLQ);
    await world.send(JOBS, 'lasting');
    await world.send(JOBS, 'late', { expiration: 600_000 });
    await world.send(JOBS, 'early', { expiration: 5000 });
    const originalExpiration = String(world.clock.now() + 5000);
    await world.advance(4999);
    expect(taken(watcher)).toEqual([]);
    await world.advance(SOON_MS);
    const dlqDeliveryFailureCause = expect.stringMatching(/expired/i);
    expect(watcher.inbox).toMatchObject([{ body: 'early', headers: { originalExpiration, dlqDeliveryFailureCause } }]);
    await world.advance(595_000);
    expect([taken(watcher), await world.waiting(JOBS)]).toEqual([['early', 'late'], ['lasting']]);
  });

  test.each([true, false])('is never delivered, even before it has moved (persistent:%s)', async (persistent) => {
    const world = await World.open();
    await world.send(JOBS, 'stale', { expiration: 5000, persistent });
    await world.send(JOBS, 'fresh');
    world.clock.jump(5001);
    expect(await world.waiting(JOBS)).toEqual(['fresh']);
    expect(bodies(await world.drain(JOBS))).toEqual(['fresh']);
    await world.advance(SOON_MS);
    expect(await world.waiting(DLQ)).toEqual(persistent ? ['stale'] : []);
  });

  test('may have expired before it was sent', async () => {
    const world = await World.open();
    const reader = await world.consumer(`${JOBS},${NEWS}`);
    await world.send(`${JOBS},${NEWS}`, 'stale', { expires: 1 });
    await world.advance(SOON_MS);
    expect([taken(reader), await world.waiting(DLQ)]).toEqual([[], ['stale']]);
  });

  test('or while its transaction was open', async () => {
    const world = await World.open();
    const client = await world.consumer(JOBS);
    const tx = await client.begin();
    await client.send(JOBS, 'stale', { ...tx, expires: world.clock.now() + 1000 });
    await world.advance(5000);
    expect(await world.waiting(DLQ)).toEqual([]);
    await client.commit(tx);
    await world.advance(SOON_MS);
    expect([taken(client), await world.waiting(DLQ)]).toEqual([[], ['stale']]);
  });

  test.each([0, 60_000])('moves once after a crash and %i of down time', async (downMs) => {
    const world = await World.open();
    await world.send(JOBS, 'stale', { expiration: 5000 });
    await world.crash('forget', downMs);
    await world.advance(5000 + SOON_MS);
    await world.crash('forget', 5000);
    await world.advance(SOON_MS);
    expect([await world.waiting(DLQ), await world.waiting(JOBS)]).toEqual([['stale'], []]);
  });

  test('does not wait out a retry', async () => {
    const world = await World.open();
    await world.send(JOBS, 'stale', { expiration: 5000 });
    const worker = await world.consumer(JOBS);
    await worker.nack(await worker.receive(), { delay: 60_000 });
    await world.advance(5000 + SOON_MS);
    expect(await world.waiting(DLQ)).toEqual(['stale']);
    await world.advance(60_000);
    expect([taken(worker), await world.waiting(DLQ)]).toEqual([[], ['stale']]);
  });

  test('is dropped with processExpired:false, and frees its room', async () => {
    const world = await World.with({ maxMessages: 5, deadLetter: { processExpired: false } });
    for (const persistent of [true, false, true]) {
      await world.send(JOBS, numbered(5, KIB), { expiration: 1000, persistent });
      await world.advance(1000 + SOON_MS);
    }
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });

  test('is not sent to a topic subscriber that was behind', async () => {
    const world = await World.open();
    const reader = await world.consumer(NEWS, { 'prefetch-count': 1 });
    await world.send(NEWS, ['in time', 'stale'], { expiration: 1000 });
    await world.send(NEWS, 'fresh');
    await world.advance(5000);
    expect([bodies(await workThrough(reader)), await world.waiting(DLQ)]).toEqual([['in time', 'fresh'], []]);
  });
});

describe('a message in flight', () => {
  test.each([
    ['ack', []],
    ['nack', ['job']],
    ['disconnect', ['job']],
  ] as const)('expires only if it returns: %s leaves the dead letters %j', async (verb, dead) => {
    const world = await World.open();
    await world.send(JOBS, 'job', { expiration: 1000 });
    const [worker, other] = [await world.consumer(JOBS), await world.consumer(JOBS)];
    await world.advance(10_000);
    expect(await world.waiting(DLQ)).toEqual([]);
    await worker[verb](await worker.receive());
    await world.advance(SOON_MS);
    expect([taken(worker), taken(other), await world.waiting(DLQ)]).toEqual([[], [], dead]);
  });

  test('has returned if the broker crashed', async () => {
    const world = await World.open();
    await world.send(JOBS, 'job', { expiration: 1000 });
    await world.consumer(JOBS);
    await world.advance(10_000);
    await world.crash();
    await world.advance(SOON_MS);
    expect(await world.waiting(DLQ)).toEqual(['job']);
  });
});

test('messages that were consumed in time leave nothing behind', async () => {
  const world = await World.open();
  await world.send(JOBS, numbered(200), { expiration: 60_000 });
  await world.drain(JOBS);
  await world.advance(60_000);
  expect(await world.storedBytes()).toBeLessThan(KIB);
});

test("one that is kept for its group's busy consumer is not in flight, and moves on time", async () => {
  const world = await World.open();
  const owner = await world.consumer(JOBS, { 'activemq.prefetchSize': 1 });
  await world.send(JOBS, 'first', { JMSXGroupID: 'g' });
  await owner.ack(await owner.receive());
  await world.send(JOBS, 'held');
  const held = await owner.receive();
  await world.consumer(JOBS);
  await world.send(JOBS, 'stale', { JMSXGroupID: 'g', expiration: 1000 });
  await world.send(JOBS, 'fresh', { JMSXGroupID: 'g' });
  await world.advance(2000);
  expect(await world.waiting(DLQ)).toEqual(['stale']);
  await owner.ack(held);
  expect(owner.inbox).toMatchObject([{ body: 'fresh' }]);
});

test('one that expired in flight moves within a second of a crash', async () => {
  const world = await World.open();
  await world.send(JOBS, 'late', { expiration: 1000 });
  await world.consumer(JOBS);
  await world.advance(1100);
  await world.crash();
  await world.advance(1000);
  expect(await world.waiting(DLQ)).toEqual(['late']);
});
