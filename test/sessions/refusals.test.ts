import { describe, expect, test } from 'vitest';
import { declined, IN_RECEIPTS, refusalIn } from '../support/quotas.ts';
import { attempts, DLQ, JOBS, KIB, refused, taken, World } from '../support/world.ts';

const FULL = '/queue/full';
const BAD = '/queue/*';

async function open(policy = {}, limits = {}) {
  const destinations = [
    { match: FULL, maxMessages: 1 },
    { match: JOBS, ...policy },
  ];
  const world = await World.open({ destinations, limits });
  await world.send(FULL, 'in the way');
  return world;
}

/** Acknowledges the message and sends to `destination` in one transaction, and gives the COMMIT's answer. */
async function work(worker, message, destination = FULL, fields = {}) {
  const tx = await worker.begin();
  worker.post('ACK', { id: message.headers.ack, ...tx });
  worker.post('SEND', { destination, ...tx, ...fields }, 'result');
  return worker.commit(tx);
}

async function expectBackAfter(world: World, worker, ms: number) {
  await world.advance(ms - 1);
  expect(worker.inbox).toEqual([]);
  await world.advance(1);
  expect(worker.inbox).toHaveLength(1);
}

describe('with refusals:receipt', () => {
  test('CONNECTED echoes it, and no other value is taken', async () => {
    const world = await open();
    const echoed = async (fields) => (await world.connect(fields)).frames[0].headers.refusals;
    expect([await echoed(IN_RECEIPTS), await echoed({})]).toEqual(['receipt', undefined]);
    await expect(world.connect({ refusals: 'never' })).rejects.toMatchObject(refused('bad-header'));
  });

  const FRAMES = [
    ['SEND', { destination: FULL }, 'destination-full'],
    ['SEND', { destination: BAD }, 'bad-destination'],
    ['SEND', {}, 'missing-header'],
    ['SEND', { destination: JOBS, priority: 'high' }, 'bad-header'],
    ['SEND', { destination: JOBS, transaction: 'none' }, 'unknown-transaction'],
    ['SUBSCRIBE', { destination: JOBS, id: 1, selector: '= =' }, 'bad-selector'],
    ['COMMIT', { transaction: 'none' }, 'unknown-transaction'],
    ['ABORT', { transaction: 'none' }, 'unknown-transaction'],
  ] as const;

  test.each(FRAMES)(
    '%s %j is refused in its receipt as %s, and otherwise in an ERROR',
    async (command, fields, code) => {
      const world = await open();
      const client = await world.connect(IN_RECEIPTS);
      expect(await client.confirm(command, fields)).toMatchObject(declined(code));
      expect((await client.send('/queue/other')).headers).toEqual({ 'receipt-id': 'r2' });
      client.post(command, fields);
      expect(await client.refusal()).toMatchObject(refused(code));
      await expect((await world.connect()).confirm(command, fields)).rejects.toMatchObject(refused(code));
      expect(await world.waiting(JOBS)).toEqual([]);
    },
  );

  test.each([
    ['NONSENSE\nreceipt:1\n\n\0', 'unknown-command'],
    ['CONNECT\nreceipt:1\n\n\0', 'already-connected'],
    ['SEND\nreceipt:1\ndestination:/queue/a\ncontent-length:1\n\nxx\0', 'bad-frame'],
  ])('%j still ends the connection', async (frame, code) => {
    const client = await (await open()).connect(IN_RECEIPTS);
    client.write(frame);
    expect(await client.refusal()).toMatchObject(refused(code));
  });

  test('a refusal waits its turn behind frames that are not yet flushed', async () => {
    const world = await open();
    const client = await world.connect(IN_RECEIPTS);
    world.disk.writes.hold();
    for (const [receipt, destination] of [JOBS, FULL, JOBS].entries()) client.post('SEND', { destination, receipt });
    await world.settle();
    expect(client.frames).toHaveLength(1);
    world.disk.writes.release();
    await world.settle();
    expect(client.frames.slice(1).map(({ headers }) => [headers['receipt-id'], headers.refused])).toEqual([
      ['0', undefined],
      ['1', 'destination-full'],
      ['2', undefined],
    ]);
  });

  test('a refused send reaches no part of its composite, and uses no key', async () => {
    const world = await open();
    const client = await world.connect(IN_RECEIPTS);
    const send = () => refusalIn(client.send(`${JOBS},${FULL}`, 'once', { 'idempotency-key': 'k' }));
    expect([await send(), await world.waiting(JOBS)]).toEqual(['destination-full', []]);
    await world.drain(FULL);
    expect([await send(), await send()]).toEqual([undefined, undefined]);
    expect([await world.waiting(JOBS), await world.waiting(FULL)]).toEqual([['once'], ['once']]);
  });

  test('a refused SUBSCRIBE leaves the one that has its id', async () => {
    const world = await open();
    const client = await world.consumer(JOBS, {}, IN_RECEIPTS);
    expect(await refusalIn(client.subscribe(FULL, { id: JOBS }))).toBe('duplicate-subscription');
    await world.send(JOBS, 'a');
    expect(taken(client)).toEqual(['a']);
  });

  test('a refused frame dooms its transaction and no other, and the COMMIT gives the first reason', async () => {
    const world = await open();
    const client = await world.connect(IN_RECEIPTS);
    const [doomed, sound] = [await client.begin(), await client.begin()];
    await client.send(JOBS, 'sound', sound);
    client.post('SEND', { destination: JOBS, ...doomed }, 'before');
    client.post('SEND', { destination: BAD, ...doomed });
    client.post('SEND', { destination: JOBS, priority: 'high', ...doomed });
    client.post('SEND', { destination: JOBS, ...doomed }, 'after');
    expect(await client.commit(doomed)).toMatchObject(declined('bad-destination', 'wildcard'));
    expect(await refusalIn(client.commit(doomed))).toBe('unknown-transaction');
    await client.commit(sound);
    expect([await world.waiting(JOBS), world.core.memory.clients.bytes]).toEqual([['sound'], 0]);
  });
});

describe("a refused COMMIT's deliveries", () => {
  test('wait 1 s, doubling to 60 s, and spend no retry', async () => {
    const world = await open({ redelivery: { maximumRedeliveries: 0 } });
    await world.send(JOBS, 'job');
    const worker = await world.consumer(JOBS, {}, IN_RECEIPTS);
    for (const seconds of [1, 2, 4, 8, 16, 32, ...Array(12).fill(60)]) {
      expect(await refusalIn(work(worker, await worker.receive()))).toBe('destination-full');
      await expectBackAfter(world, worker, seconds * 1000);
    }
    expect(attempts(worker.inbox)).toEqual(['job 1*']);
    await world.drain(FULL);
    await work(worker, await worker.receive());
    expect([await world.waiting(FULL), await world.waiting(DLQ)]).toEqual([['result'], []]);
  });

  test('keep their wait across a crash, and start from 1 s after a failure of another kind', async () => {
    const world = await open();
    await world.send(JOBS, 'job');
    let worker = await world.consumer(JOBS, {}, IN_RECEIPTS);
    await work(worker, await worker.receive());
    await world.crash();
    worker = await world.consumer(JOBS, {}, IN_RECEIPTS);
    await expectBackAfter(world, worker, 1000);
    await work(worker, await worker.receive());
    await expectBackAfter(world, worker, 2000);
    await worker.nack(await worker.receive(), { delay: 0 });
    await work(worker, await worker.receive());
    await expectBackAfter(world, worker, 1000);
  });

  test('wait for a full disk too, while other messages go on', async () => {
    const world = await open();
    await world.send(JOBS, ['job', 'next']);
    const worker = await world.consumer(JOBS, { 'prefetch-count': 1 }, IN_RECEIPTS);
    await world.reload({ limits: { minFreeDiskBytes: 2 ** 41 } });
    expect(await refusalIn(work(worker, await worker.receive(), '/queue/out'))).toBe('disk-full');
    await worker.ack(await worker.receive());
    await expectBackAfter(world, worker, 1000);
    expect(attempts(worker.inbox)).toEqual(['job 1*']);
  });

  test('wait as well when the connection is closed for it, and their neighbours return at once', async () => {
    const world = await open();
    await world.send(JOBS, ['neighbour', 'job']);
    const worker = await world.consumer(JOBS);
    await expect(work(worker, worker.inbox[1])).rejects.toMatchObject(refused('destination-full'));
    const next = await world.consumer(JOBS);
    expect(attempts(next.inbox.splice(0))).toEqual(['neighbour 1*']);
    await expectBackAfter(world, next, 1000);
    expect(attempts(next.inbox)).toEqual(['job 1*']);
  });

  describe.each([IN_RECEIPTS, {}])('after CONNECT %j', (login) => {
    test.each([
      ['bad-destination', BAD, {}],
      ['transaction-too-large', JOBS, { padding: 'x'.repeat(8 * KIB) }],
    ])('fail by policy for %s, which is the cause, and their neighbours are not charged', async (code, to, fields) => {
      const world = await open({ redelivery: { maximumRedeliveries: 0 } }, { maxTransactionBytes: 4 * KIB });
      await world.send(JOBS, ['neighbour', 'job']);
      const worker = await world.consumer(JOBS, {}, login);
      expect(await refusalIn(work(worker, worker.inbox[1], to, fields)).catch((error) => error.code)).toBe(code);
      expect(worker.isClosed).toBe(login !== IN_RECEIPTS);
      if (login === IN_RECEIPTS) await worker.disconnect();
      expect(await world.drain(DLQ)).toMatchObject([
        { body: 'job', headers: { dlqDeliveryFailureCause: expect.stringContaining(`refused as ${code}`) } },
      ]);
      expect(attempts(await world.drain(JOBS))).toEqual(['neighbour 1*']);
    });
  });
});
