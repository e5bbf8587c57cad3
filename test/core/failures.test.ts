import { expect, test } from 'vitest';
import { KeyPrefix } from '../../src/journal/keys.ts';
import { operate, pick } from '../admin/support.ts';
import { checkStoreIsWhole } from '../simulation/checks/leftovers.ts';
import type { Client, Fields } from '../support/client.ts';
import { durable, visit, worldWithQuota } from '../support/quotas.ts';
import { DLQ, JOBS, KIB, NEWS, numbered, type World } from '../support/world.ts';

const retries = (maximumRedeliveries: number, policy = {}) =>
  operate({ destinations: [{ match: JOBS, redelivery: { maximumRedeliveries }, ...policy }] });

async function fail(worker: Client, body: string | Buffer, fields: Fields = {}) {
  await worker.confirm('NACK', { id: (await worker.receive()).headers.ack, delay: 0, ...fields }, body);
}

async function failuresIn(api, destination: string) {
  const all = [];
  for (const { id } of await api.all('messages', { destination }))
    all.push((await api.get('message', { destination, id })).failures);
  return all;
}

async function storedFailures(world: World) {
  await world.advance(10_000);
  return [...world.disk.entries.keys()].filter((key) => key.startsWith(KeyPrefix.failures)).length;
}

test('the last ten follow a message to its dead-letter queue and back, through a crash, and end with it', async () => {
  const { world, api } = await retries(11);
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  for (const n of numbered(12)) await fail(worker, `stack ${n}`, { reason: `error ${n}` });
  await world.crash();
  await checkStoreIsWhole(world.disk);
  const expected = numbered(12).map((n, at) => ({ attempt: at + 1, reason: `error ${n}`, body: `stack ${n}` }));
  expect(await failuresIn(api, DLQ)).toMatchObject([expected.slice(2)]);
  await api.post('replay', { destination: DLQ });
  expect(await failuresIn(api, JOBS)).toMatchObject([expected.slice(2)]);
  expect(await storedFailures(world)).toBe(10);
  const [job] = await world.drain(JOBS);
  expect([job.body, /stack|error/.test(job.head), await storedFailures(world)]).toEqual(['job', false, 0]);
});

test('each way to fail is remembered, and a deferral is not', async () => {
  const { world, api } = await retries(6, { ackTimeout: 500 });
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  await fail(worker, 'not now', { defer: true });
  const tx = await worker.begin();
  await fail(worker, 'in a transaction', tx);
  await worker.abort(tx);
  await world.advance(2600);
  worker.socket.destroy();
  await world.settle();
  expect(await failuresIn(api, JOBS)).toMatchObject([
    [
      { cause: 'NACK.', body: 'in a transaction' },
      { cause: expect.stringContaining('ackTimeout'), body: '' },
      { cause: expect.stringContaining('lost') },
    ],
  ]);
});

test('a reason and a body are each cut to 4 KiB of whole characters', async () => {
  const { world, api } = await retries(1);
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  await fail(worker, `x${'🐎'.repeat(2 * KIB)}`, { reason: 'é'.repeat(4 * KIB) });
  await fail(worker, Buffer.alloc(8 * KIB, 0xff));
  expect(await failuresIn(api, DLQ)).toMatchObject([
    [{ reason: 'é'.repeat(2 * KIB), body: `x${'🐎'.repeat(KIB - 1)}` }, { body: '\ufffd'.repeat(1365) }],
  ]);
});

test('a NACK of several stores its body once', async () => {
  const { world, api } = await retries(0);
  await world.send(JOBS, ['a', 'b']);
  const worker = await world.consumer(JOBS, { ack: 'client' });
  await worker.receive();
  await fail(worker, 'stack');
  expect(pick('body', (await failuresIn(api, DLQ)).flat())).toEqual(['', 'stack']);
});

test('those of a message that is not persistent are stored once it is a dead letter', async () => {
  const { world, api } = await retries(1, { deadLetter: { processNonPersistent: true } });
  await world.send(JOBS, 'job', { persistent: false });
  const worker = await world.consumer(JOBS);
  for (const body of ['first', 'second']) await fail(worker, body);
  await world.crash();
  expect(pick('body', (await failuresIn(api, DLQ)).flat())).toEqual(['first', 'second']);
});

test.each([{ strategy: 'discard' }, { useQueueForQueueMessages: false }])(
  '%j leaves none behind',
  async (deadLetter) => {
    const { world } = await retries(1, { deadLetter });
    await world.send(JOBS, 'job');
    const worker = await world.consumer(JOBS);
    await fail(worker, 'first');
    expect(await storedFailures(world)).toBe(1);
    await fail(worker, 'second');
    expect(await storedFailures(world)).toBe(0);
  },
);

test("they count towards a visitor's storedBytes, also as a dead letter's", async () => {
  const world = await worldWithQuota({ storedBytes: 10 * KIB });
  const storedBytes = () => world.core.parts.usage.of('ann').storedBytes;
  const stack = 'x'.repeat(4 * KIB);
  const ann = await visit(world);
  await ann.subscribe(NEWS, durable('a'));
  await world.send(NEWS, ['a', 'b', 'c']);
  await fail(ann, stack, { requeue: false });
  const operator = await visit(world, 'ops');
  await operator.subscribe(DLQ, { ack: 'client' });
  await fail(operator, stack, { delay: 60_000 });
  expect(storedBytes()).toBeGreaterThan(8 * KIB);
  await fail(ann, stack, { delay: 60_000 });
  await world.advance(1000);
  expect(world.core.counters.dropped.get('quota')).toBe(1);
  const before = storedBytes();
  await world.restart();
  expect([storedBytes(), before > 4 * KIB && before < 5 * KIB]).toEqual([before, true]);
});
