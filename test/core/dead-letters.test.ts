import { describe, expect, test } from 'vitest';
import { bodies, type Fields } from '../support/client.ts';
import { attempts, DLQ, JOBS, KIB, NEWS, numbered, type Policy, taken, World } from '../support/world.ts';

const DURABLE = { 'activemq.subscriptionName': 'mine' };
const PHONE = { 'client-id': 'phone' };

/** Sends a message, and has its consumer give up on it. */
async function reject(world: World, destination = JOBS, send: Fields = {}, nack: Fields = {}) {
  const worker = await world.consumer(destination, destination.startsWith('/topic/') ? DURABLE : {}, PHONE);
  await world.send(destination, 'job', send);
  const message = await worker.receive();
  await worker.nack(message, { requeue: false, ...nack });
  await worker.disconnect();
  return message;
}

describe('a dead letter', () => {
  test('keeps its id, body and headers, starts its count again, and says where and why', async () => {
    const world = await World.with({ redelivery: { maximumRedeliveries: 1 } });
    await world.send(JOBS, 'job', { note: 'kept', priority: 7 });
    const worker = await world.consumer(JOBS);
    await worker.nack(await worker.receive(), { delay: 0, reason: 'first' });
    const last = await worker.receive();
    await worker.nack(last, { reason: 'no such customer' });
    const { ack: _, redelivered: __, ...kept } = last.headers;
    const [dead, ...others] = await world.drain(DLQ);
    expect([dead.body, others]).toEqual(['job', []]);
    expect({ ...dead.headers }).toEqual({
      ...kept,
      destination: DLQ,
      subscription: DLQ,
      JMSXDeliveryCount: '1',
      'original-destination': JOBS,
      dlqDeliveryFailureCause: expect.stringContaining('no such customer'),
    });
  });

  test('has a cause of at most 500 bytes, cut between characters', async () => {
    const world = await World.open();
    await reject(world, JOBS, {}, { reason: '错'.repeat(1000) });
    const cause = (await world.drain(DLQ))[0].headers.dlqDeliveryFailureCause;
    expect(Buffer.byteLength(cause)).toBeLessThanOrEqual(500);
    expect(cause).toMatch(/^[^\ufffd]*错{100}[^\ufffd]*$/);
  });

  test('cannot be given a false origin by its sender', async () => {
    const world = await World.open();
    const names = ['original-destination', 'original-subscription', 'originalExpiration', 'dlqDeliveryFailureCause'];
    await reject(world, JOBS, Object.fromEntries(names.map((name) => [name, 'forged'])));
    expect((await world.drain(DLQ))[0].head).not.toContain('forged');
  });

  test('from a durable subscription names it, and its topic', async () => {
    const world = await World.open();
    await reject(world, NEWS);
    const headers = { 'original-destination': NEWS, 'original-subscription': 'phone/mine' };
    expect(await world.drain(DLQ)).toMatchObject([{ headers }]);
  });

  test('no longer expires', async () => {
    const world = await World.open();
    const { expires } = (await reject(world, JOBS, { expiration: 5000 })).headers;
    await world.advance(10_000);
    expect(await world.drain(DLQ)).toMatchObject([{ headers: { expires: '0', originalExpiration: expires } }]);
  });

  test.each([
    ['forget', [['job'], []]],
    ['keep', [[], ['job']]],
  ] as const)('moves in one write, so a crash that makes the disk %s it leaves %j', async (unflushed, expected) => {
    const world = await World.open();
    await world.send(JOBS, 'job');
    const [worker, watcher] = [await world.consumer(JOBS), await world.consumer(DLQ)];
    await world.advance(10_000);
    world.disk.writes.hold();
    worker.post('NACK', { id: (await worker.receive()).headers.ack, requeue: false, receipt: 1 });
    await world.settle();
    expect(taken(watcher)).toEqual([]);
    await world.crash(unflushed);
    expect([await world.waiting(JOBS), await world.waiting(DLQ)]).toEqual(expected);
  });

  test('moves even into a full queue, on a full disk, and with a key that was seen there', async () => {
    const world = await World.with({ maxMessages: 1 });
    await world.send(DLQ, 'there first', { 'idempotency-key': 'k' });
    await world.send(JOBS, 'job', { 'idempotency-key': 'k' });
    world.disk.freeBytes = 1000 * KIB;
    await world.advance(1000);
    const worker = await world.consumer(JOBS);
    await worker.nack(await worker.receive(), { requeue: false });
    expect(await world.waiting(DLQ)).toEqual(['there first', 'job']);
  });

  test('comes of lost connections too', async () => {
    const world = await World.with({ redelivery: { maximumRedeliveries: 1 } });
    await world.send(JOBS, 'job');
    for (let n = 0; n < 2; n++) (await world.consumer(JOBS)).socket.drop();
    expect([await world.waiting(DLQ), await world.waiting(JOBS)]).toEqual([['job'], []]);
  });
});

describe('deadLetter', () => {
  const individual = { strategy: 'individual' } as const;

  test.each<[Policy['deadLetter'], string, string]>([
    [{ queue: 'failed' }, JOBS, '/queue/failed'],
    [individual, JOBS, '/queue/ActiveMQ.DLQ.Queue.jobs'],
    [individual, NEWS, '/queue/ActiveMQ.DLQ.Topic.news'],
    [{ ...individual, queuePrefix: 'DLQ.' }, JOBS, '/queue/DLQ.jobs'],
    [{ ...individual, topicPrefix: 'DLT.' }, NEWS, '/queue/DLT.news'],
    [{ ...individual, useQueueForQueueMessages: false }, JOBS, '/topic/ActiveMQ.DLQ.Queue.jobs'],
    [{ ...individual, useQueueForTopicMessages: false }, NEWS, '/topic/ActiveMQ.DLQ.Topic.news'],
  ])('%j sends those of %s to %s', async (deadLetter, source, target) => {
    const world = await World.with({ deadLetter });
    const watcher = await world.consumer(target);
    await reject(world, source);
    expect(watcher.inbox).toMatchObject([{ headers: { destination: target, 'original-destination': source } }]);
    expect(await world.waiting(DLQ)).toEqual([]);
  });

  test('one that is published to a topic is kept for its durable subscribers', async () => {
    const world = await World.with({ deadLetter: { ...individual, useQueueForQueueMessages: false } });
    const attach = () => world.consumer('/topic/ActiveMQ.DLQ.Queue.jobs', DURABLE, { 'client-id': 'audit' });
    await (await attach()).disconnect();
    await reject(world);
    await world.crash();
    expect(taken(await attach())).toEqual(['job']);
  });

  test.each<[Policy['deadLetter'], Fields]>([
    [{ strategy: 'discard' }, {}],
    [{}, { persistent: false }],
  ])('%j drops a message sent with %j', async (deadLetter, send) => {
    const world = await World.with({ deadLetter });
    await reject(world, JOBS, send);
    await world.advance(10_000);
    expect([await world.waiting(JOBS), await world.waiting(DLQ)]).toEqual([[], []]);
  });

  test('processNonPersistent keeps such a message, and makes it persistent', async () => {
    const world = await World.with({ deadLetter: { processNonPersistent: true } });
    await reject(world, JOBS, { persistent: false });
    await world.crash();
    expect(await world.drain(DLQ)).toMatchObject([{ body: 'job', headers: { persistent: 'true' } }]);
  });

  test('expiration is how long it lives, and then it is gone', async () => {
    const world = await World.with({ deadLetter: { expiration: 5000 } });
    await reject(world, JOBS, { padding: 'x'.repeat(2 * KIB) });
    await world.advance(4999);
    expect(await world.waiting(DLQ)).toEqual(['job']);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });
});

describe.each([DLQ, '/queue/ActiveMQ.DLQ.User', '/queue/ActiveMQ.DLQ.Queue.x', '/queue/failed', '/queue/DLQ.x'])(
  'in the dead-letter queue %s',
  (queue) => {
    const open = () =>
      World.open({
        destinations: [
          { match: '/queue/>', redelivery: { maximumRedeliveries: 0 } },
          { match: '/queue/elsewhere', deadLetter: { queue: 'failed', queuePrefix: 'DLQ.' } },
        ],
      });

    test('a message retries without limit, until requeue:false deletes it', async () => {
      const world = await open();
      await world.send(queue, 'dead');
      const worker = await world.consumer(queue);
      for (let n = 0; n < 10; n++) await worker.nack(await worker.receive(), { delay: 0 });
      expect(attempts(worker.inbox)).toEqual(['dead 11*']);
      await worker.nack(await worker.receive(), { requeue: false });
      await world.crash('forget', 5000);
      expect([await world.waiting(queue), await world.waiting(DLQ)]).toEqual([[], []]);
    });

    test('no subscription that starts with a wildcard takes it', async () => {
      const world = await open();
      const early = await world.consumer('/queue/>');
      await world.send(queue, 'dead');
      const late = await world.consumer('/queue/>,/queue/*,/queue/*.>');
      expect([taken(early), taken(late), await world.waiting(queue)]).toEqual([[], [], ['dead']]);
    });
  },
);

test('a wildcard that starts with a word does take dead letters', async () => {
  const world = await World.open();
  await reject(world);
  expect(bodies(await world.drain('/queue/ActiveMQ.>'))).toEqual(['job']);
});

describe('discardDeadLetters', () => {
  test.each([
    [{}, ['q.123', 'q.1234', 'other']],
    [{ dropAll: true }, []],
    [{ dropOnly: ['q.[0-9]{3}'] }, ['q.1234', 'other']],
    [{ dropOnly: 'q.[0-9]{4} oth.*' }, ['q.123']],
  ])('%j keeps those of %j', async (discardDeadLetters, kept) => {
    const world = await World.open({ discardDeadLetters });
    for (const name of ['q.123', 'q.1234', 'other']) await reject(world, `/queue/${name}`, { name });
    expect((await world.drain(DLQ)).map(({ headers }) => headers.name)).toEqual(kept);
  });

  test.each([
    [{}, []],
    [{ dropTemporaryQueues: false }, ['reply']],
  ])('%j keeps %j from a temporary queue', async (discardDeadLetters, kept) => {
    const world = await World.open({ discardDeadLetters });
    const client = await world.consumer('/temp-queue/replies');
    await client.send('/temp-queue/replies', 'reply');
    await client.nack(await client.receive(), { requeue: false });
    expect(await world.waiting(DLQ)).toEqual(kept);
  });

  test.each([
    [3, 2],
    [0, 0],
  ])('a reportInterval of %i logs %i lines for seven drops', async (reportInterval, lines) => {
    const world = await World.open({ discardDeadLetters: { dropAll: true, reportInterval } });
    for (const _ of numbered(7)) await reject(world);
    expect(world.log.lines.filter(({ msg }) => /discard|drop/.test(msg))).toHaveLength(lines);
  });
});
