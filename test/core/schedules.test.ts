import { describe, expect, test, vi } from 'vitest';
import { KeyPrefix } from '../../src/journal/keys.ts';
import type { Fields } from '../support/client.ts';
import { DLQ, JOBS, KIB, NEWS, numbered, type Peer, refused, taken, valuesOf, World } from '../support/world.ts';

// The test clock starts at midnight.
const START = Date.UTC(2030, 0, 1);
const HOUR = 3_600_000;

/** Checks that one message comes at each of these times from the start, and not a millisecond sooner. */
async function expectArrivals(world: World, reader: Peer, times: number[]) {
  for (const [count, time] of times.entries()) {
    if (time > 0) {
      await world.advance(START + time - 1 - world.clock.now());
      expect(reader.inbox).toHaveLength(count);
      await world.advance(1);
    }
    expect(reader.inbox).toHaveLength(count + 1);
  }
}

describe.each([JOBS, NEWS])('to %s', (destination) => {
  test.each<[Fields, number[]]>([
    [{ AMQ_SCHEDULED_DELAY: 5000 }, [5000]],
    [{ AMQ_SCHEDULED_DELAY: 5000, persistent: false }, [5000]],
    [{ AMQ_SCHEDULED_TIME: START + 7000 }, [7000]],
    [{ AMQ_SCHEDULED_TIME: 1 }, [0]],
    [{ AMQ_SCHEDULED_DELAY: 500, AMQ_SCHEDULED_PERIOD: 2000, AMQ_SCHEDULED_REPEAT: 2 }, [500, 2500, 4500]],
    [{ AMQ_SCHEDULED_DELAY: 500, AMQ_SCHEDULED_PERIOD: 2000 }, [500]],
  ])('%j delivers at %j', async (fields, times) => {
    const world = await World.open();
    const reader = await world.consumer(destination);
    await world.send(destination, 'tick', { ...fields, note: 'kept' });
    await expectArrivals(world, reader, times);
    await world.advance(20_000);
    expect(new Set(valuesOf('message-id', reader.inbox)).size).toBe(times.length);
    expect(reader.inbox).toMatchObject(times.map(() => ({ body: 'tick', headers: { destination, note: 'kept' } })));
    expect(reader.inbox.map(({ head }) => head).join()).not.toMatch(/AMQ_SCHEDULED|redelivered/);
  });

  test('a cron line goes on delivering', async () => {
    const world = await World.open();
    const reader = await world.consumer(destination);
    await world.send(destination, 'tick', { AMQ_SCHEDULED_CRON: '*/2 * * * *' });
    await expectArrivals(world, reader, [120_000, 240_000, 360_000]);
  });

  test('it goes to those who are subscribed when it is due, across a crash', async () => {
    const world = await World.open();
    await world.send(destination, 'tick', { AMQ_SCHEDULED_DELAY: 10 * HOUR });
    await world.send(destination, 'passing', { AMQ_SCHEDULED_DELAY: 10 * HOUR, persistent: false });
    await world.crash('forget', 10 * HOUR - 5000);
    await expectArrivals(world, await world.consumer(destination), [10 * HOUR]);
  });
});

test('messages come in the order of their times, and of sending among equals', async () => {
  const world = await World.open();
  await world.send(JOBS, 'last', { AMQ_SCHEDULED_DELAY: 3000 });
  await world.send(JOBS, numbered(300), { AMQ_SCHEDULED_DELAY: 2000 });
  await world.send(JOBS, 'first', { AMQ_SCHEDULED_DELAY: 1000 });
  await world.send(JOBS, 'now');
  await world.advance(3000);
  expect(await world.waiting(JOBS)).toEqual(['now', 'first', ...numbered(300), 'last']);
});

test('a repeat is neither lost nor doubled by crashes, and leaves nothing behind', async () => {
  const world = await World.open();
  const fields = { AMQ_SCHEDULED_DELAY: 1000, AMQ_SCHEDULED_PERIOD: 1000, AMQ_SCHEDULED_REPEAT: 3 };
  await world.send(JOBS, 'x'.repeat(2 * KIB), fields);
  for (const unflushed of ['forget', 'keep', 'keep', 'forget', 'keep', 'forget'] as const) {
    world.disk.writes.hold();
    await world.advance(1000);
    await world.crash(unflushed);
  }
  await world.advance(10_000);
  expect(await world.drain(JOBS)).toHaveLength(4);
  expect(await world.storedBytes()).toBeLessThan(KIB);
});

test('a cron line does not make up for each time that it missed', async () => {
  const world = await World.open();
  await world.send(JOBS, 'tick', { AMQ_SCHEDULED_CRON: '* * * * *' });
  await world.crash('forget', HOUR + 1000);
  await world.advance(1000);
  expect(await world.waiting(JOBS)).toEqual(['tick']);
});

test('a schedule follows the wall clock when that jumps', async () => {
  const world = await World.open();
  await world.send(JOBS, 'tick', { AMQ_SCHEDULED_TIME: START + HOUR });
  await world.send(JOBS, 'soon', { AMQ_SCHEDULED_TIME: START + 1000 });
  world.clock.jump(-HOUR);
  await world.advance(5000);
  expect(await world.waiting(JOBS)).toEqual([]);
  world.clock.jump(2 * HOUR);
  await world.advance(2000);
  expect(await world.waiting(JOBS)).toEqual(['soon', 'tick']);
});

test('in a transaction, only a COMMIT schedules it', async () => {
  const world = await World.open();
  const client = await world.consumer(JOBS);
  const [kept, dropped] = [await client.begin(), await client.begin()];
  await client.send(JOBS, 'kept', { ...kept, AMQ_SCHEDULED_DELAY: 1000 });
  await client.send(JOBS, 'dropped', { ...dropped, AMQ_SCHEDULED_DELAY: 1000 });
  await world.advance(5000);
  expect(taken(client)).toEqual([]);
  await client.commit(kept);
  await client.abort(dropped);
  await world.advance(1000);
  expect(taken(client)).toEqual(['kept']);
});

test('once due it reaches each part of a composite, durable subscribers and virtual queues', async () => {
  const world = await World.open();
  const [topic, queue] = ['/topic/VirtualTopic.x', '/queue/Consumer.A.VirtualTopic.x'];
  const durable = { durable: true, 'auto-delete': false };
  await world.send(`${JOBS},${topic}`, 'tick', { AMQ_SCHEDULED_DELAY: 1000 });
  await world.drain(queue);
  await world.drain(topic, durable);
  await world.advance(1000);
  await world.crash();
  const got = [await world.drain(JOBS), await world.drain(queue), await world.drain(topic, durable)];
  expect(got.map(({ length }) => length)).toEqual([1, 1, 1]);
});

test('once due it is like any other: it has a priority, is retried, and may die', async () => {
  const world = await World.with({ redelivery: { maximumRedeliveries: 1 } });
  await world.send(JOBS, 'plain');
  await world.send(JOBS, 'urgent', { AMQ_SCHEDULED_DELAY: 60_000, priority: 9 });
  await world.advance(60_000);
  expect(await world.waiting(JOBS)).toEqual(['urgent', 'plain']);
  const worker = await world.consumer(JOBS, { selector: 'JMSPriority = 9' });
  for (let n = 0; n < 2; n++) await worker.nack(await worker.receive(), { delay: 0 });
  expect(await world.waiting(DLQ)).toEqual(['urgent']);
});

test.each<[Fields, number]>([
  [{ AMQ_SCHEDULED_DELAY: 4000, expiration: 5000 }, 5000],
  [{ AMQ_SCHEDULED_DELAY: 5000, expiration: 5000 }, 10_000],
  [{ AMQ_SCHEDULED_DELAY: 6000, expiration: 5000 }, 11_000],
  [{ AMQ_SCHEDULED_TIME: START + 6000, expires: START + 500 }, 6500],
])('%j expires at %d: it lives from when it is due, unless it outlives that anyway', async (fields, expires) => {
  const world = await World.open();
  const reader = await world.consumer(JOBS, { ack: 'auto' });
  await world.send(JOBS, 'tick', fields);
  await world.advance(6000);
  expect(valuesOf('expires', reader.inbox)).toEqual([String(START + expires)]);
});

test.each([
  ['Asia/Tokyo', '0 12 * * *', [3 * HOUR, 27 * HOUR]],
  ['america/new_york', '0 21 * * *', [2 * HOUR, 26 * HOUR]],
])('a cron line in %s keeps its zone across restarts', async (zone, cron, times) => {
  const world = await World.open();
  await world.send(JOBS, 'tick', { AMQ_SCHEDULED_CRON: cron, 'schedule-timezone': zone });
  for (const time of times) {
    await world.crash('forget', START + time - 2000 - world.clock.now());
    const reader = await world.consumer(JOBS, { ack: 'auto' });
    await expectArrivals(world, reader, [time]);
    expect(reader.inbox[0].head).not.toContain('timezone');
    await reader.disconnect();
  }
});

test.each<Fields>([
  { AMQ_SCHEDULED_CRON: '0 9 * * *', 'schedule-timezone': 'Mars/Olympus' },
  { AMQ_SCHEDULED_CRON: '0 9 * * *', 'schedule-timezone': '' },
  { AMQ_SCHEDULED_DELAY: 5, 'schedule-timezone': 'UTC' },
])('%j is refused', async (fields) => {
  const world = await World.open();
  await expect(world.send(JOBS, 'never', fields)).rejects.toMatchObject(refused('bad-header', 'schedule-timezone'));
});

test('a message that had expired when it was sent stays so, and each repeat lives as long as the first', async () => {
  const world = await World.open();
  const reader = await world.consumer(JOBS, { ack: 'auto' });
  await world.send(JOBS, 'stale', { AMQ_SCHEDULED_DELAY: 6000, expires: START - 1 });
  await world.send(JOBS, 'tick', { AMQ_SCHEDULED_PERIOD: 60_000, AMQ_SCHEDULED_REPEAT: 1, expiration: 5000 });
  await world.advance(60_000);
  expect(valuesOf('expires', reader.inbox)).toEqual([START + 5000, START + 65_000].map(String));
  expect(await world.waiting(DLQ)).toEqual(['stale']);
});

test.each([START + 1e15, '9'.repeat(19)])(
  'a cron expression with no time to come after %s is an error',
  async (time) => {
    const world = await World.open();
    const sent = world.send(JOBS, 'never', { AMQ_SCHEDULED_CRON: '* * * * *', AMQ_SCHEDULED_TIME: time });
    await expect(sent).rejects.toMatchObject(refused('bad-header', 'AMQ_SCHEDULED_CRON'));
  },
);

test('repeats wait for room in a full queue, and none is lost', async () => {
  const world = await World.with({ maxMessages: 2 });
  await world.send(JOBS, 'tick', { AMQ_SCHEDULED_REPEAT: 3 });
  await world.advance(5000);
  expect(await world.drain(JOBS)).toHaveLength(2);
  await world.advance(5000);
  expect(await world.drain(JOBS)).toHaveLength(2);
  await world.advance(5000);
  expect(await world.drain(JOBS)).toHaveLength(0);
});

test('a repeat that waits for room is not written again at each try, and can still be cancelled', async () => {
  const world = await World.with({ maxMessages: 1 });
  await world.send(JOBS, 'x'.repeat(100 * KIB), { AMQ_SCHEDULED_REPEAT: 1, 'schedule-key': 'k' });
  const storedBytes = await world.storedBytes();
  const written = vi.spyOn(world.disk, 'apply');
  await world.advance(10_000);
  const values = written.mock.calls.flatMap(([writes]) => writes.flatMap(([, value]) => value ?? []));
  expect(Buffer.concat(values).length).toBeLessThan(10 * KIB);

  await world.send(JOBS, '', { 'schedule-key': 'k', 'schedule-cancel': true });
  expect(await world.drain(JOBS)).toHaveLength(1);
  expect([Math.round(storedBytes / (100 * KIB)), Math.round((await world.storedBytes()) / KIB)]).toEqual([2, 0]);
  expect(await world.drain(JOBS)).toEqual([]);
});

test('timers that fall due one by one are read a few at a time, and a burst in whole batches', async () => {
  const world = await World.open();
  const client = await world.connect();
  for (let n = 0; n < 50; n++) await client.send(JOBS, 'one', { AMQ_SCHEDULED_TIME: START + HOUR + 10 * n });
  await world.send(JOBS, numbered(2000), { AMQ_SCHEDULED_TIME: START + HOUR + 1000 });
  await world.advance(HOUR - 1);
  const read = vi.spyOn(world.store, 'read');
  const countsRead = async (ms: number) => {
    read.mockClear();
    await world.advance(ms);
    return read.mock.calls.filter(([{ from }]) => from.startsWith(KeyPrefix.timers)).map(([, { count }]) => count);
  };
  const trickle = await countsRead(1000);
  expect([trickle.length, Math.max(...trickle)]).toEqual([50, 18]);
  expect(await countsRead(1)).toEqual([18, 1024, 1024, 1024]);
  expect(world.core.queues.find(JOBS).counts.messages).toBe(2050);
});
