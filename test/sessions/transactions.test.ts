import { describe, expect, test } from 'vitest';
import { failureOf } from '../../src/sessions/commands/acknowledge.ts';
import { attempts, DLQ, JOBS, KIB, NEWS, numbered, type Policy, refused, taken, World } from '../support/world.ts';

const RESULTS = '/queue/results';

/** A worker that has acknowledged a job and sent its result, in a transaction that is still open. */
async function midway(policy: Policy = {}) {
  const world = await World.with(policy);
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  const job = await worker.receive();
  const tx = await worker.begin();
  await worker.ack(job, tx);
  await worker.send(RESULTS, 'result', tx);
  const queues = async () => [await world.waiting(JOBS), await world.waiting(RESULTS)];
  return { world, worker, job, tx, queues };
}

describe('COMMIT', () => {
  test('nothing shows before it, on queues or topics, persistent or not', async () => {
    const { world, worker, tx } = await midway();
    const watcher = await world.consumer(`${RESULTS},${NEWS}`);
    await worker.send(NEWS, 'news', tx);
    await worker.send(RESULTS, 'passing', { ...tx, persistent: false });
    world.disk.writes.hold();
    worker.post('COMMIT', tx);
    await world.advance(100);
    expect(taken(watcher)).toEqual([]);
    world.disk.writes.release();
    await world.settle();
    expect(taken(watcher).sort()).toEqual(['news', 'passing', 'result']);
  });

  test('once confirmed, it outlives a crash', async () => {
    const { world, worker, tx, queues } = await midway();
    await worker.commit(tx);
    await world.crash();
    expect(await queues()).toEqual([[], ['result']]);
  });

  test.each([
    ['forget', [['job'], []]],
    ['keep', [[], ['result']]],
  ] as const)('it is one write, so a crash that makes the disk %s it leaves %j', async (unflushed, expected) => {
    const { world, worker, tx, queues } = await midway();
    await world.advance(10_000);
    world.disk.writes.hold();
    worker.post('COMMIT', { ...tx, receipt: 1 });
    await world.settle();
    await world.crash(unflushed);
    expect(await queues()).toEqual(expected);
  });

  test('a large one is not split', async () => {
    const { world, worker, tx, queues } = await midway();
    await worker.sendAll(RESULTS, numbered(10_000, KIB), tx);
    await world.advance(10_000);
    world.disk.writes.hold();
    worker.post('COMMIT', { ...tx, receipt: 1 });
    await world.settle();
    await world.crash('keep');
    expect((await queues()).map(({ length }) => length)).toEqual([0, 10_001]);
  });

  test('its messages take their place in the queue at the COMMIT', async () => {
    const { world, worker, tx } = await midway();
    const reader = await world.consumer(RESULTS);
    await worker.send(RESULTS, 'outside');
    await worker.commit(tx);
    await worker.send(RESULTS, 'after');
    expect(taken(reader)).toEqual(['outside', 'result', 'after']);
  });

  test("a NACK in it takes effect at the COMMIT, with the NACK's headers", async () => {
    const { world, worker, tx } = await midway();
    await world.send(JOBS, ['later', 'never']);
    await worker.nack(await worker.receive(), { ...tx, delay: 50 });
    await worker.nack(await worker.receive(), { ...tx, requeue: false, reason: 'hopeless' });
    await world.advance(5000);
    expect([taken(worker), await world.waiting(DLQ)]).toEqual([[], []]);
    await worker.commit(tx);
    await world.advance(50);
    expect(attempts(worker.inbox)).toEqual(['later 2*']);
    expect((await world.drain(DLQ))[0].headers.dlqDeliveryFailureCause).toContain('hopeless');
  });

  test('one that a destination refuses applies nowhere, and fails nothing', async () => {
    const { world, worker, tx, queues } = await midway({ maxMessages: 1 });
    await world.send('/queue/full', 'there first');
    worker.post('SEND', { ...tx, destination: '/queue/full' });
    await expect(worker.commit(tx)).rejects.toMatchObject(refused('destination-full'));
    expect(await queues()).toEqual([['job'], []]);
    await world.advance(1000);
    expect(attempts(await world.drain(JOBS))).toEqual(['job 1*']);
  });
});

describe('ABORT', () => {
  test('drops the sends, and fails what was ACKed or NACKed, and nothing else', async () => {
    const { world, worker, tx, queues } = await midway();
    await world.send(JOBS, ['nacked', 'untouched']);
    await worker.nack(await worker.receive(), tx);
    const untouched = await worker.receive();
    await worker.abort(tx);
    await world.advance(999);
    expect(taken(worker)).toEqual([]);
    await world.advance(1);
    expect(attempts(worker.inbox)).toEqual(['job 2*', 'nacked 2*']);
    await worker.ack(untouched);
    await worker.disconnect();
    expect(await queues()).toEqual([['job', 'nacked'], []]);
  });

  test('a job that is always rolled back ends as a dead letter', async () => {
    const { world, worker, tx } = await midway({ redelivery: { maximumRedeliveries: 1 } });
    await worker.abort(tx);
    await world.advance(1000);
    const again = await worker.begin();
    await worker.ack(await worker.receive(), again);
    await worker.abort(again);
    expect(await world.waiting(DLQ)).toEqual(['job']);
  });

  test('leaves other open transactions alone, even those of the same name elsewhere', async () => {
    const { world, worker, tx, queues } = await midway();
    const [second, other] = [await worker.begin(), await world.connect()];
    await worker.send(RESULTS, 'dropped', second);
    await worker.abort(second);
    await other.abort(await other.begin(tx.transaction));
    await worker.commit(tx);
    expect(await queues()).toEqual([[], ['result']]);
  });
});

describe('a delivery that the connection does not hold', () => {
  test('makes the COMMIT an ERROR, and nothing of it applies', async () => {
    const { worker, tx, queues } = await midway();
    await worker.confirm('ACK', { ...tx, id: 'unknown' });
    await expect(worker.commit(tx)).rejects.toMatchObject(refused('delivery-not-held'));
    expect(await queues()).toEqual([['job'], []]);
  });

  test('is no obstacle to an ABORT', async () => {
    const { worker, tx } = await midway();
    await worker.confirm('ACK', { ...tx, id: 'unknown' });
    await worker.abort(tx);
    expect(worker.isClosed).toBe(false);
  });

  test('so is one that timed out before its ACK, though the same worker has it again', async () => {
    const world = await World.with({ ackTimeout: 5000 });
    await world.send(JOBS, 'job');
    const worker = await world.consumer(JOBS);
    const late = await worker.receive();
    await world.advance(8000);
    expect(attempts(worker.inbox)).toEqual(['job 2*']);
    const tx = await worker.begin();
    await worker.ack(late, tx);
    await expect(worker.commit(tx)).rejects.toMatchObject(refused('delivery-not-held'));
  });

  test('so is one that timed out between its ACK and the COMMIT', async () => {
    const { world, worker, tx } = await midway({ ackTimeout: 5000 });
    await world.advance(8000);
    await expect(worker.commit(tx)).rejects.toMatchObject(refused('delivery-not-held'));
    expect(await world.waiting(RESULTS)).toEqual([]);
  });

  test('two transactions cannot both settle one delivery', async () => {
    const { worker, job, tx, queues } = await midway();
    const second = await worker.begin();
    await worker.ack(job, second);
    await worker.send(RESULTS, 'twice', second);
    await worker.commit(tx);
    await expect(worker.commit(second)).rejects.toMatchObject(refused('delivery-not-held'));
    expect(await queues()).toEqual([[], ['result']]);
  });

  test('but one transaction may acknowledge a delivery twice', async () => {
    const { worker, job, tx, queues } = await midway();
    await worker.ack(job, tx);
    await worker.commit(tx);
    expect(await queues()).toEqual([[], ['result']]);
  });

  test("and a topic's copy is held like any other", async () => {
    const { world, worker, tx, queues } = await midway();
    await worker.subscribe(NEWS, { ack: 'client' });
    await world.send(NEWS, 'news');
    await worker.ack(await worker.receive(), tx);
    await worker.commit(tx);
    expect(await queues()).toEqual([[], ['result']]);
  });
});

describe('while it is open', () => {
  test.each([
    ['commit', []],
    ['abort', ['job 2*']],
  ] as const)('UNSUBSCRIBE leaves its deliveries with it until the %s', async (end, expected) => {
    const { world, worker, tx } = await midway();
    await worker.unsubscribe(JOBS);
    const other = await world.consumer(JOBS);
    expect(taken(other)).toEqual([]);
    await worker[end](tx);
    await world.advance(1000);
    expect(attempts(other.inbox)).toEqual(expected);
  });

  test('an ACK outside it does not take its delivery', async () => {
    const { world, worker, job, tx } = await midway();
    await worker.ack(job);
    await worker.abort(tx);
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['job 2*']);
  });

  test('a close drops its sends and returns its deliveries', async () => {
    const { worker, queues } = await midway();
    await worker.disconnect();
    expect(await queues()).toEqual([['job'], []]);
  });

  test('so does a crash', async () => {
    const { world, queues } = await midway();
    await world.advance(10_000);
    await world.crash();
    expect(await queues()).toEqual([['job'], []]);
  });
});

test("it keeps no more of a NACK's reason than a dead letter could show", () => {
  const { cause } = failureOf({ headers: new Map([['reason', 'why'.repeat(20_000)]]), body: Buffer.alloc(0) });
  expect(cause).toBe(`NACK: ${'why'.repeat(20_000).slice(0, 500)}`);
});

describe('a connection that its own frame makes a slow consumer gives back its memory exactly once', () => {
  const limits = { maxPendingBytes: 64 * KIB };
  const bodies = numbered(40, 4000);

  test('at a COMMIT', async () => {
    const world = await World.open({ limits });
    const client = await world.consumer(NEWS, { ack: 'auto' });
    const tx = await client.begin();
    await client.sendAll(NEWS, bodies, tx);
    client.post('COMMIT', tx);
    expect(await client.refusal()).toMatchObject(refused('slow-consumer'));
    await world.advance(5000);
    expect(world.core.memory.usedBytes).toBe(0);
  });

  test.each(['ABORT', 'NACK'])('at %s, whose dead letters go to its topic', async (command) => {
    const deadLetter = { useQueueForQueueMessages: false, processNonPersistent: true };
    const world = await World.with({ redelivery: { maximumRedeliveries: 0 }, deadLetter }, { limits });
    const client = await world.consumer(JOBS, { ack: 'client' });
    await client.subscribe('/topic/>');
    await world.send(JOBS, bodies, { persistent: false });
    const last = (await client.receiveMany(bodies.length)).at(-1);
    const tx = await client.begin();
    if (command === 'ABORT') await client.ack(last, tx);
    await world.advance(100);
    client.post(command, command === 'ABORT' ? tx : { id: last.headers.ack });
    expect(await client.refusal()).toMatchObject(refused('slow-consumer'));
    await world.advance(5000);
    expect(world.core.memory.usedBytes).toBe(0);
  });
});

test("a delivery in a transaction keeps no hold on its ended subscription's selector", async () => {
  const world = await World.open();
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS, { selector: 'gone IS NULL' });
  const [job, tx] = [await worker.receive(), await worker.begin()];
  await worker.ack(job, tx);
  await worker.unsubscribe(JOBS);
  const [{ session }] = world.edge ? world.leader.connections() : world.connections.all;
  const { subscription } = session.inFlight.find(job.headers.ack, undefined);
  expect(subscription.flow.options).toEqual({ ack: 'client-individual' });
  await worker.commit(tx);
  expect(await world.waiting(JOBS)).toEqual([]);
});

test('a message that needs no disk does not overtake the COMMIT before it', async () => {
  const world = await World.open();
  const reader = await world.consumer(`${JOBS},${NEWS}`, { ack: 'auto' });
  const sender = await world.connect();
  const tx = await sender.begin();
  sender.post('SEND', { destination: JOBS, ...tx }, 'job');
  sender.post('SEND', { destination: NEWS, ...tx }, 'first');
  sender.post('COMMIT', tx);
  sender.post('SEND', { destination: NEWS, persistent: false }, 'second');
  await sender.sync();
  expect(taken(reader).filter((body) => body !== 'job')).toEqual(['first', 'second']);
});
