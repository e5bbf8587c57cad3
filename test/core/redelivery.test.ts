import { describe, expect, test } from 'vitest';
import type { Fields } from '../support/client.ts';
import { attempts, DLQ, JOBS, NEWS, type Peer, type Policy, taken, World, workThrough } from '../support/world.ts';

const declared = (fields: Fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [`jms.redeliveryPolicy.${name}`, value]));

/** Fails one job each time that it comes, and gives the waits between its deliveries. */
async function waitsOf(world: World, worker: Pick<Peer, 'inbox' | 'nack' | 'receive'>, most = 10) {
  const waits: number[] = [];
  await world.send(JOBS, 'job');
  while (waits.length < most) {
    await worker.nack(await worker.receive());
    if ((await world.waiting(DLQ)).length > 0) break;
    let waited = 0;
    for (; worker.inbox.length === 0 && waited < 10_000; waited += 10) await world.advance(10);
    waits.push(waited);
  }
  return waits;
}

describe('the policy', () => {
  const BACK_OFF = { maximumRedeliveries: 3, initialRedeliveryDelay: 100, useExponentialBackOff: true };
  const CASES: [Policy['redelivery'] & Fields, number[]][] = [
    [{}, [1000, 1000, 1000, 1000, 1000, 1000]],
    [{ maximumRedeliveries: 0 }, []],
    [{ maximumRedeliveries: 2, initialRedeliveryDelay: 50, redeliveryDelay: 200 }, [50, 200]],
    [{ maximumRedeliveries: -1, initialRedeliveryDelay: 0, redeliveryDelay: 0 }, Array(10).fill(0)],
    [BACK_OFF, [100, 500, 2500]],
    [{ ...BACK_OFF, backOffMultiplier: 2, maximumRedeliveryDelay: 300 }, [100, 200, 300]],
    [{ ...BACK_OFF, initialRedeliveryDelay: 0, redeliveryDelay: 20 }, [0, 20, 100]],
    [{ maximumRedeliveries: 1, useCollisionAvoidance: true }, [850]],
    [{ maximumRedeliveries: 1, useCollisionAvoidance: true, collisionAvoidanceFactor: 0.5 }, [500]],
  ];

  test.each(CASES)('%j in the config waits %j, and then gives up', async (redelivery, waits) => {
    const world = await World.with({ redelivery });
    world.random = () => 0;
    expect(await waitsOf(world, await world.consumer(JOBS))).toEqual(waits);
  });

  test.each(CASES.slice(1))('so does %j on SUBSCRIBE', async (redelivery, waits) => {
    const world = await World.open();
    world.random = () => 0;
    expect(await waitsOf(world, await world.consumer(JOBS, declared(redelivery)))).toEqual(waits);
  });

  test('SUBSCRIBE beats CONNECT, which beats the URL, which beats the config, field by field', async () => {
    const fields = { initialRedeliveryDelay: 10, backOffMultiplier: 9, maximumRedeliveries: 9 };
    const world = await World.with({ redelivery: { ...fields, useExponentialBackOff: true } });
    const inUrl = declared({ initialRedeliveryDelay: 20, backOffMultiplier: 7, maximumRedeliveries: 3 });
    const worker = await world.webSocket({ query: `?${new URLSearchParams(inUrl as Record<string, string>)}` });
    await worker.logIn(declared({ initialRedeliveryDelay: 30, backOffMultiplier: 2 }));
    await worker.subscribe(JOBS, { ack: 'client', ...declared({ initialRedeliveryDelay: 40 }) });
    expect(await waitsOf(world, worker)).toEqual([40, 80, 160]);
  });

  test("under a wildcard it is that of the message's own queue", async () => {
    const world = await World.open({ destinations: [{ match: JOBS, redelivery: { maximumRedeliveries: 1 } }] });
    expect(await waitsOf(world, await world.consumer('/queue/*'))).toEqual([1000]);
  });

  test('a reload changes it for messages that are already out', async () => {
    const world = await World.open();
    await world.send(JOBS, 'job');
    const worker = await world.consumer(JOBS);
    await world.reload({ destinations: [{ match: JOBS, redelivery: { maximumRedeliveries: 0 } }] });
    await worker.nack(await worker.receive());
    expect(await world.waiting(DLQ)).toEqual(['job']);
  });
});

describe('a retry', () => {
  async function failedOnce(nack: Fields = {}, send: Fields = {}) {
    const world = await World.open();
    await world.send(JOBS, 'job', send);
    const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
    await worker.nack(await worker.receive(), nack);
    return { world, worker };
  }

  test.each([true, false])('lets others by, and once due goes ahead of them (persistent:%s)', async (persistent) => {
    const { world, worker } = await failedOnce({}, { persistent });
    await world.send(JOBS, ['a', 'b']);
    await world.advance(1000);
    expect(attempts(await workThrough(worker))).toEqual(['a 1', 'job 2*', 'b 1']);
  });

  test("waits the NACK's delay, that once", async () => {
    const { world, worker } = await failedOnce({ delay: 3_600_000 });
    await world.advance(3_599_999);
    expect(taken(worker)).toEqual([]);
    await world.advance(1);
    await worker.nack(await worker.receive());
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['job 3*']);
  });

  test('is skipped by requeue:false', async () => {
    const { world } = await failedOnce({ requeue: false });
    expect(await world.waiting(DLQ)).toEqual(['job']);
  });

  test.each(['crash', 'restart'] as const)('keeps its count and its wait across a %s', async (stop) => {
    const { world } = await failedOnce({ delay: 60_000 });
    await world.advance(20_000);
    await world[stop]();
    const worker = await world.consumer(JOBS);
    await world.advance(39_999);
    expect(taken(worker)).toEqual([]);
    await world.advance(1);
    expect(attempts(worker.inbox)).toEqual(['job 2*']);
    await world[stop]();
    await world.advance(1);
    expect(attempts(await world.drain(JOBS))).toEqual(['job 2*']);
  });

  test('that fell due while the broker was down goes ahead of newer messages', async () => {
    const { world, worker } = await failedOnce();
    await worker.disconnect();
    await world.send(JOBS, 'newer');
    await world.crash('forget', 5000);
    await world.advance(1);
    expect(attempts(await world.drain(JOBS))).toEqual(['job 2*', 'newer 1*']);
  });

  test('that is acknowledged is gone for good', async () => {
    const { world, worker } = await failedOnce();
    await world.advance(1000);
    await worker.ack(await worker.receive());
    await world.crash();
    await world.advance(5000);
    expect(await world.drain(JOBS)).toEqual([]);
  });

  test('of a message that is not persistent does not outlive a restart', async () => {
    const { world } = await failedOnce({}, { persistent: false });
    await world.crash();
    await world.advance(5000);
    expect(await world.drain(JOBS)).toEqual([]);
  });
});

describe('ackTimeout', () => {
  test("counts from when a delivery became its subscription's oldest", async () => {
    const world = await World.with({ ackTimeout: 10_000, redelivery: { maximumRedeliveries: 0 } });
    await world.send(JOBS, ['quick', 'stuck', 'behind']);
    const worker = await world.consumer(JOBS);
    await world.advance(9000);
    await worker.ack(await worker.receive());
    await world.advance(9999);
    expect(await world.waiting(DLQ)).toEqual([]);
    await world.advance(1000);
    expect(await world.waiting(DLQ)).toEqual(['stuck']);
    await world.advance(11_000);
    expect([await world.waiting(DLQ), worker.isClosed]).toEqual([['stuck', 'behind'], false]);
  });

  test('there is none by default, and a jump of the wall clock is no time', async () => {
    const world = await World.open({ destinations: [{ match: '/queue/timed', ackTimeout: 200_000 }] });
    await world.send(`${JOBS},/queue/timed`, 'job');
    const worker = await world.consumer(`${JOBS},/queue/timed`);
    world.clock.jump(3_600_000);
    await world.advance(120_000);
    expect(attempts(worker.inbox)).toEqual(['job 1', 'job 1']);
  });

  test('does not apply to a plain topic subscription', async () => {
    const world = await World.with({ ackTimeout: 1000 });
    const reader = await world.consumer(NEWS);
    await world.send(NEWS, 'news');
    await world.advance(20_000);
    expect([taken(reader), await world.waiting(DLQ)]).toEqual([['news'], []]);
  });
});

test.each([
  [100, ['job 1', 'job 2*']],
  [0, ['job 1']],
])("a subscription's ack-timeout of %i replaces the policy's", async (ms, seen) => {
  const world = await World.with({ ackTimeout: ms ? 0 : 100 });
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS, { 'ack-timeout': ms });
  await world.advance(1100);
  expect(attempts(worker.inbox)).toEqual(seen);
});
