import { describe, expect, test } from 'vitest';
import { bodies, type Fields } from '../support/client.ts';
import { countStillInMemory } from '../support/garbage.ts';
import { attempts, DLQ, JOBS, numbered, type Policy, taken, World, workThrough } from '../support/world.ts';

/** Each message's group is its first letter. */
async function sendGrouped(world: World, texts: string[], fields: Fields = {}) {
  for (const text of texts) await world.send(JOBS, text, { JMSXGroupID: text[0], ...fields });
}

describe.each<[string, Policy, Fields]>([
  ['a group', {}, { JMSXGroupID: 'a' }],
  ['a queue with nonBlockingRedelivery:false', { redelivery: { nonBlockingRedelivery: false } }, {}],
])('%s', (_, policy, grouping) => {
  async function started(fields: Fields = {}) {
    const world = await World.with(policy);
    await world.send(JOBS, 'a1', { ...grouping, ...fields });
    await world.send(JOBS, ['a2', 'a3'], grouping);
    const [worker, other] = [await world.consumer(JOBS), await world.consumer(JOBS)];
    return { world, worker, other };
  }

  test('stays with one consumer, which gets each message once the last is acknowledged', async () => {
    const { worker, other } = await started();
    for (const body of ['a1', 'a2', 'a3']) {
      expect([bodies(worker.inbox), taken(other)]).toEqual([[body], []]);
      await worker.ack(await worker.receive());
    }
  });

  test('waits for a retry', async () => {
    const { world, worker, other } = await started();
    await worker.nack(await worker.receive());
    await world.advance(999);
    expect([taken(worker), taken(other)]).toEqual([[], []]);
    await world.advance(1);
    expect(attempts(await workThrough(worker))).toEqual(['a1 2*', 'a2 1', 'a3 1']);
  });

  test('waits for it across a crash too', async () => {
    const { world, worker } = await started();
    await worker.nack(await worker.receive(), { delay: 600_000 });
    await world.crash();
    const next = await world.consumer(JOBS);
    await world.advance(599_000);
    expect(taken(next)).toEqual([]);
    await world.advance(1000);
    expect(bodies(await workThrough(next))).toEqual(['a1', 'a2', 'a3']);
  });

  test('goes on once the last is a dead letter', async () => {
    const { world, worker } = await started();
    await worker.nack(await worker.receive(), { requeue: false });
    expect([taken(worker), await world.waiting(DLQ)]).toEqual([['a2'], ['a1']]);
  });

  test('goes on once the last has expired while it waited', async () => {
    const { world, worker } = await started({ expiration: 2000 });
    await worker.nack(await worker.receive(), { delay: 60_000 });
    await world.advance(4000);
    expect(taken(worker)).toEqual(['a2']);
  });

  test('moves, in order, when its consumer goes', async () => {
    const { worker, other } = await started();
    await worker.ack(await worker.receive());
    worker.socket.drop();
    expect(attempts(await workThrough(other))).toEqual(['a2 2*', 'a3 1']);
  });

  test('goes on at an ACK in a transaction, and after an ABORT resumes at its oldest', async () => {
    const { world, worker } = await started();
    const tx = await worker.begin();
    for (let n = 0; n < 3; n++) await worker.ack(await worker.receive(), tx);
    await worker.abort(tx);
    await world.send(JOBS, 'a4', grouping);
    expect(taken(worker)).toEqual([]);
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['a1 2*']);
    expect(bodies(await workThrough(worker))).toEqual(['a1', 'a2', 'a3', 'a4']);
  });

  test('flows freely to ack:auto', async () => {
    const world = await World.with(policy);
    await world.send(JOBS, ['a1', 'a2', 'a3'], grouping);
    expect(bodies(await world.drain(JOBS))).toEqual(['a1', 'a2', 'a3']);
  });
});

test('one group holds up neither other groups nor messages that have none', async () => {
  const world = await World.open();
  await sendGrouped(world, ['a1', 'a2', 'b1', 'b2']);
  await world.send(JOBS, 'free');
  const { inbox } = await world.consumer(JOBS);
  expect(inbox).toMatchObject([{ body: 'a1', headers: { JMSXGroupID: 'a' } }, { body: 'b1' }, { body: 'free' }]);
});

test('groups are spread over the consumers, and each stays put while it has nothing waiting', async () => {
  const world = await World.open();
  const workers = [await world.consumer(JOBS, { ack: 'auto' }), await world.consumer(JOBS, { ack: 'auto' })];
  await sendGrouped(world, ['a1', 'b1', 'b2', 'b3', 'a2', 'a3']);
  expect(workers.map((worker) => taken(worker).join()).sort()).toEqual(['a1,a2,a3', 'b1,b2,b3']);
});

test('a group on one queue has nothing to do with its namesake on another', async () => {
  const world = await World.open();
  await world.send('a,b', 'job', { JMSXGroupID: 'g' });
  expect(taken(await world.consumer('/queue/*'))).toEqual(['job', 'job']);
});

test('groups go on while the grouped messages that a restart has ended are still being cleared away', async () => {
  const world = await World.open();
  await world.send(JOBS, numbered(1100), { JMSXGroupID: 'a', persistent: false });
  await world.advance(3000);
  // The clearing gets through one page, and then waits for the first write after that of the stop and the two of the start.
  const delays = [0, 0, 0, 10];
  world.disk.writes.delayMs = () => delays.shift() ?? 0;
  await world.restart();
  world.disk.reads.hold();
  await world.advance(10);
  const worker = await world.consumer(JOBS);
  await sendGrouped(world, ['b1', 'b2']);
  world.disk.reads.release();
  expect(bodies(await workThrough(worker))).toEqual(['b1', 'b2']);
});

test('a consumer that has left is not kept in memory by the groups that it had', async () => {
  const world = await World.open();
  await world.consumer(JOBS, { selector: 'stays = TRUE' });
  const { queues } = world.core;
  const left: WeakRef<object>[] = [];
  for (const group of numbered(20)) {
    await world.send(JOBS, 'job', { JMSXGroupID: group });
    const worker = await world.consumer(JOBS);
    left.push(new WeakRef([...queues.consumersOf(queues.find(JOBS))][1]));
    await worker.ack(await worker.receive());
    await worker.disconnect();
  }
  expect(await countStillInMemory(left)).toBe(0);
});
