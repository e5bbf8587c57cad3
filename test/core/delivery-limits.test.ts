import { expect, test } from 'vitest';
import { checkStoreIsWhole } from '../simulation/checks/leftovers.ts';
import { countStillInMemory } from '../support/garbage.ts';
import { loggedReasons } from '../support/quotas.ts';
import { attempts, JOBS, KIB, LITTLE_MEMORY, labels, NEWS, numbered, taken, World } from '../support/world.ts';

const TWO_A_SECOND = { rateLimit: { messages: 2, per: 1000 } };
const AUTO = { ack: 'auto' };

test('a rate limit holds over all consumers and selectors, in a period that slides, and spends nothing', async () => {
  const world = await World.with(TWO_A_SECOND);
  const workers = [await world.consumer(JOBS), await world.consumer(JOBS, { selector: 'JMSPriority = 4' })];
  const received = () => attempts(workers.flatMap(({ inbox }) => inbox.splice(0))).sort();
  await world.send(JOBS, 'a');
  await world.advance(900);
  await world.send(JOBS, [...'bcde']);
  expect(received()).toEqual(['a 1', 'b 1']);
  for (const [wait, next] of [
    [100, 'c 1'],
    [900, 'd 1'],
    [100, 'e 1'],
  ] as const) {
    await world.advance(wait - 1);
    expect(received()).toEqual([]);
    await world.advance(1);
    expect(received()).toEqual([next]);
  }
});

test('messages that would skip the queue are limited too, and each queue of a wildcard has its own count', async () => {
  const world = await World.with(TWO_A_SECOND);
  const [worker, other] = [await world.consumer(JOBS, AUTO), await world.consumer('/queue/tenant.*', AUTO)];
  for (const body of 'abc') await world.send(`${JOBS}`, body, { persistent: false });
  await world.send('/queue/tenant.1,/queue/tenant.2', [...'abc']);
  expect([taken(worker), taken(other).sort()]).toEqual([[...'ab'], [...'aabb']]);
});

test('a retry counts as a delivery', async () => {
  const world = await World.with(TWO_A_SECOND);
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  for (let n = 0; n < 2; n++) await worker.nack(await worker.receive(), { delay: 0 });
  await world.advance(999);
  expect(worker.inbox).toEqual([]);
  await world.advance(1);
  expect(attempts(worker.inbox)).toEqual(['job 3*']);
});

test('what waits for the busy owner of its group holds its place, and counts from when it is sent', async () => {
  const world = await World.with(TWO_A_SECOND);
  const owner = await world.consumer(JOBS, { 'prefetch-count': 1 });
  for (const group of 'gh') {
    await world.send(JOBS, 'claim', { JMSXGroupID: group });
    if (group === 'g') await owner.ack(await owner.receive());
  }
  const other = await world.consumer(JOBS);
  await world.advance(1000);
  await world.send(JOBS, 'held', { JMSXGroupID: 'g' });
  await world.advance(5000);
  await owner.ack(await owner.receive());
  await world.send(JOBS, [...'ab']);
  expect([taken(owner), taken(other)]).toEqual([['held'], ['a']]);
});

test('large bodies, which are read before they are sent, are limited and do not stall', async () => {
  const world = await World.with(TWO_A_SECOND);
  await world.send(JOBS, numbered(5, 10 * KIB));
  await world.restart();
  const worker = await world.consumer(JOBS, AUTO);
  await world.advance(1999);
  expect(labels(worker.inbox)).toEqual(numbered(4));
});

test.each(['restart', 'crash', 'idle'] as const)('the count outlasts an empty queue and a %s', async (event) => {
  const world = await World.with({ rateLimit: { messages: 2, per: 60_000 } });
  await world.send(JOBS, [...'ab']);
  await world.drain(JOBS);
  await world.advance(10_000);
  expect(world.core.queues.size).toBe(0);
  if (event !== 'idle') await world[event]();
  await checkStoreIsWhole(world.disk);
  await world.send(JOBS, 'c');
  const worker = await world.consumer(JOBS, AUTO);
  await world.advance(49_999);
  expect(taken(worker)).toEqual([]);
  await world.advance(1);
  expect(taken(worker)).toEqual(['c']);
});

test('limited queues still pack, and hold no alarm, memory or record once a period has passed', async () => {
  const names = numbered(200).map((n) => `/queue/tenant.${n}`);
  const world = await World.with(TWO_A_SECOND, LITTLE_MEMORY);
  for (const name of names) await world.send(name, [...'abc']);
  for (const name of names) expect(await world.drain(name)).toHaveLength(2);
  await world.advance(10_000);
  expect(world.core.queues.packed.totals.queues).toBeGreaterThan(100);
  expect(world.clock.alarms).toBeLessThan(5);
  for (const name of names) await world.drain(name);
  expect(await world.storedBytes()).toBeLessThan(KIB);
  expect(world.core.memory.queues.bytes).toBeLessThan(KIB);
});

test('the counts of very many queues stay within their share of memory, and the newest still hold', async () => {
  const world = await World.with(
    { rateLimit: { messages: 1, per: 3_600_000 } },
    { limits: { memoryBytes: 256 * KIB } },
  );
  const client = await world.connect();
  for (const n of numbered(200)) {
    await client.subscribe(`/queue/${n}`);
    await client.send(`/queue/${n}`, 'first');
    await client.unsubscribe(`/queue/${n}`);
    await world.advance(500);
  }
  await world.advance(1000);
  expect(world.core.memory.queues.bytes).toBeLessThanOrEqual(64 * KIB);
  expect(loggedReasons(world)[0]).toContain('rateLimit');
  await world.send('/queue/0,/queue/199', 'second');
  expect([await world.drain('/queue/0'), await world.drain('/queue/199')].map(labels)).toEqual([['second'], []]);
});

test('a high rate is kept in little memory, and loses at most a hundredth', async () => {
  const world = await World.with({ rateLimit: { messages: 500, per: 1000 } });
  const [worker, producer] = [await world.consumer(JOBS, AUTO), await world.connect()];
  for (let ms = 0; ms < 1000; ms += 2) {
    producer.post('SEND', { destination: JOBS, persistent: false });
    await world.advance(2);
  }
  expect(world.core.memory.queues.bytes).toBeLessThan(3000);
  await producer.sendAll(JOBS, numbered(1000), { persistent: false });
  await world.advance(999);
  expect(worker.inbox.length).toBeGreaterThanOrEqual(995);
  expect(worker.inbox.length).toBeLessThanOrEqual(1000);
});

test('maxInFlight holds over all consumers, and each way out of flight frees a place', async () => {
  const world = await World.with({ maxInFlight: 2 });
  const [one, other] = [await world.consumer(JOBS), await world.consumer(JOBS)];
  await world.send(JOBS, [...'abcdef']);
  const [a, b] = [await one.receive(), await other.receive()];
  const received = () => [...taken(one), ...taken(other)];
  const tx = await one.begin();
  await one.ack(a, tx);
  expect(received()).toEqual([]);
  await one.commit(tx);
  expect(received()).toEqual(['c']);
  await other.nack(b);
  expect(received()).toEqual(['d']);
  await Promise.all([one.disconnect(), other.disconnect()]);
  expect(taken(await world.consumer(JOBS))).toEqual(['c', 'd']);
});

test('a durable subscription is limited by the policy of its topic, and a plain one is not', async () => {
  const world = await World.with({ maxInFlight: 1 });
  const readers = [await world.consumer(NEWS, { durable: true, 'auto-delete': false }), await world.consumer(NEWS)];
  await world.send(NEWS, [...'ab']);
  expect(readers.map(taken)).toEqual([['a'], ['a', 'b']]);
});

test('a reload applies at once', async () => {
  const world = await World.with({ maxInFlight: 1, rateLimit: { messages: 2, per: 3_600_000 } });
  const reload = (policy: object) => world.reload({ destinations: [{ match: JOBS, ...policy }] });
  const worker = await world.consumer(JOBS);
  await world.send(JOBS, [...'abcde']);
  await reload({ rateLimit: { messages: 2, per: 3_600_000 } });
  expect(taken(worker)).toEqual([...'ab']);
  await reload(TWO_A_SECOND);
  await world.advance(1000);
  expect(taken(worker)).toEqual([...'cd']);
  await reload({});
  expect(taken(worker)).toEqual(['e']);
});

test('what a prepared transaction has acknowledged is not in flight, and is no new delivery after a restart', async () => {
  const world = await World.with({ maxInFlight: 1, rateLimit: { messages: 3, per: 60_000 } });
  await world.send(JOBS, [...'ab']);
  const worker = await world.consumer(JOBS);
  const tx = await worker.begin();
  await worker.ack(await worker.receive(), tx);
  await worker.send('/xa/prepare', '', { ...tx, xid: 'x' });
  expect(taken(worker)).toEqual(['b']);
  await world.restart();
  expect(taken(await world.consumer(JOBS))).toEqual(['b']);
});

test('a rate limit keeps nothing in memory for a consumer that left while it waited, and still wakes the next', async () => {
  const world = await World.with({ rateLimit: { messages: 1, per: 60_000 } });
  await world.send(JOBS, ['first', 'second']);
  const worker = await world.consumer(JOBS, { ack: 'auto' });
  const dispatcher = new WeakRef(world.core.queues.find(JOBS).dispatcher);
  await worker.disconnect();
  expect(await countStillInMemory([dispatcher])).toBe(0);
  const next = await world.consumer(JOBS);
  await world.advance(59_999);
  expect(taken(next)).toEqual([]);
  await world.advance(1);
  expect(taken(next)).toEqual(['second']);
});
