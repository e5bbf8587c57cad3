import { expect, test } from 'vitest';
import type { Client, Fields, Received } from '../support/client.ts';
import { visit, worldWithQuota } from '../support/quotas.ts';
import { attempts, DLQ, JOBS, refused, taken, World } from '../support/world.ts';

const NO_RETRIES = { redelivery: { maximumRedeliveries: 0 } };
const DEFER = { defer: true, delay: 5000 };

const touch = async (worker: Client, { headers }: Received) =>
  (await worker.send('/ack/touch', '', { id: headers.ack })).headers.held;

test('a deferral waits its delay, also across a crash, and spends no retry', async () => {
  const world = await World.with(NO_RETRIES);
  await world.send(JOBS, 'job');
  for (let n = 0; n < 3; n++) {
    const worker = await world.consumer(JOBS);
    await worker.nack(await worker.receive(), DEFER);
    await world.crash('forget', 4999);
    expect(await world.drain(JOBS)).toEqual([]);
    await world.advance(1);
  }
  expect(attempts(await world.drain(JOBS))).toEqual(['job 1*']);
});

test('a deferral holds up its group and no other message, and in a transaction counts from the COMMIT', async () => {
  const world = await World.with(NO_RETRIES);
  await world.send(JOBS, ['first', 'second'], { JMSXGroupID: 'g' });
  const worker = await world.consumer(JOBS);
  const tx = await worker.begin();
  await worker.nack(await worker.receive(), { ...DEFER, ...tx });
  await world.advance(5000);
  await worker.commit(tx);
  await world.send(JOBS, 'other');
  await world.advance(4999);
  expect(taken(worker)).toEqual(['other']);
  await world.advance(1);
  expect(attempts(worker.inbox)).toEqual(['first 1*']);
});

test.each<[Fields, string]>([
  [{ defer: true }, 'missing-header'],
  [{ ...DEFER, requeue: false }, 'bad-header'],
  [{ defer: 'later', delay: 5 }, 'bad-header'],
])('a NACK with %j is refused as %s', async (fields, code) => {
  const world = await World.open();
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  await expect(worker.nack(await worker.receive(), fields)).rejects.toMatchObject(refused(code, 'defer'));
});

test('a touch starts the time again, also in a transaction, and says when the delivery is lost', async () => {
  const world = await World.with({ ...NO_RETRIES, ackTimeout: 1000 });
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  const job = await worker.receive();
  for (let n = 0; n < 4; n++) {
    if (n === 2) await worker.ack(job, await worker.begin());
    await world.advance(999);
    expect(await touch(worker, job)).toBe('true');
  }
  await world.advance(999);
  expect(await world.waiting(DLQ)).toEqual([]);
  await world.advance(1);
  expect([await world.waiting(DLQ), await touch(worker, job)]).toEqual([['job'], 'false']);
});

test.each([
  ['client-individual', ['a']],
  ['client', []],
])('under ack:%s, a touch of a later delivery lets %j time out', async (ack, dead) => {
  const world = await World.with(NO_RETRIES);
  await world.send(JOBS, ['a', 'b']);
  const worker = await world.consumer(JOBS, { ack, 'ack-timeout': 1000 });
  await world.advance(600);
  await touch(worker, worker.inbox[1]);
  await world.advance(600);
  expect(await world.waiting(DLQ)).toEqual(dead);
});

test("a visitor needs no rule to touch, and cannot touch another connection's delivery", async () => {
  const world = await worldWithQuota({});
  const [ann, bob] = [await visit(world, 'ann'), await visit(world, 'bob')];
  await world.send(JOBS, 'job');
  await ann.subscribe(JOBS, { ack: 'client' });
  const job = await ann.receive();
  expect([await touch(ann, job), await touch(bob, job)]).toEqual(['true', 'false']);
});

test('a queue whose name is under /ack/ is reached with /queue/ before it, and the bare name says so', async () => {
  const world = await World.open();
  await world.send('/queue//ack/touch', 'kept');
  const cure = refused('bad-destination', 'put /queue/ before it');
  await expect(world.send('/ack/other', '')).rejects.toMatchObject(cure);
  await expect(world.send(`${JOBS},/ack/touch`, '')).rejects.toMatchObject(cure);
  await expect(world.drain('/ack/touch')).rejects.toMatchObject(cure);
  await expect(world.send('/ack/touch', '')).rejects.toMatchObject(refused('missing-header', 'id'));
  expect(await world.waiting('/queue//ack/touch')).toEqual(['kept']);
});
