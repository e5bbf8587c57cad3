import { expect, test } from 'vitest';
import type { Config } from '../../src/config/config.ts';
import { durable, loggedReasons } from '../support/quotas.ts';
import { DLQ, JOBS, numbered, taken, World } from '../support/world.ts';
import { GRACE, reports } from './support.ts';

const ONLINE = '/topic/Hoofbeat.Advisory.user.online';
const OFFLINE = '/topic/Hoofbeat.Advisory.user.offline';
const DEAD = '/topic/Hoofbeat.Advisory.dead-letter';
const ANN = { login: 'ann' };
const SERVICE = { 'client-id': 'service' };
const AUTO = { ack: 'auto' };

const withPolicy = (policy: object): Config => ({ destinations: [{ match: '/topic/Hoofbeat.Advisory.>', ...policy }] });

async function reject(world: World) {
  await world.send(JOBS, 'poison');
  const worker = await world.consumer(JOBS);
  const job = await worker.receive();
  await worker.nack(job, { requeue: false });
  await worker.disconnect();
  return job;
}

test('a user is online from their first connection until a grace after their last', async () => {
  const world = await World.open();
  const [online, offline] = [await world.consumer(ONLINE, AUTO), await world.consumer(OFFLINE, AUTO)];
  const tabs = [await world.connect(ANN), await world.connect(ANN), await world.connect()];
  for (const tab of tabs) await tab.disconnect();
  await world.advance(GRACE - 1);
  await (await world.connect(ANN)).disconnect();
  await world.advance(GRACE - 1);
  expect([reports(online), reports(offline)]).toEqual([[{ user: 'ann' }], []]);
  await world.advance(1);
  await world.connect(ANN);
  expect([reports(online), reports(offline)]).toEqual([[{ user: 'ann' }], [{ user: 'ann' }]]);
});

test('one who came before the subscriber is reported, after the grace of the advisory topic', async () => {
  const world = await World.open(withPolicy({ presenceGrace: 10 }));
  const ann = await world.connect(ANN);
  const service = await world.consumer('/topic/Hoofbeat.Advisory.>', AUTO);
  await ann.disconnect();
  await world.advance(10);
  expect(service.inbox).toMatchObject([{ headers: { destination: OFFLINE }, body: '{"user":"ann"}' }]);
});

test('a dead letter is reported, and a durable subscriber has that after a crash', async () => {
  const world = await World.open();
  await (await world.consumer(DEAD, durable('d'), SERVICE)).disconnect();
  const job = await reject(world);
  await world.crash();
  const [{ headers }] = await world.drain(DLQ);
  expect(headers['message-id']).toBe(job.headers['message-id']);
  expect(reports(await world.consumer(DEAD, durable('d'), SERVICE))).toEqual([
    { id: headers['message-id'], origin: JOBS, destination: DLQ, cause: headers.dlqDeliveryFailureCause },
  ]);
});

test('a dead-letter advisory that fails makes no other', async () => {
  const world = await World.open();
  const service = await world.consumer(DEAD, durable('d'), SERVICE);
  await reject(world);
  await service.nack(await service.receive(), { requeue: false });
  expect(await world.waiting(DLQ)).toHaveLength(2);
  expect(service.inbox).toEqual([]);
});

test('an advisory with no room is logged, and its event still happens', async () => {
  const world = await World.open(withPolicy({ maxMessages: 1 }));
  await (await world.consumer(DEAD, durable('d'), SERVICE)).disconnect();
  await reject(world);
  await reject(world);
  expect(await world.waiting(DLQ)).toHaveLength(2);
  expect(loggedReasons(world)).toEqual([expect.stringContaining('An advisory was dropped.')]);
});

test.each(['/topic/>', '/topic/#', '/topic/Hoofbeat.>', '/topic/*.Advisory.>', '/topic/Hoofbeat.*.user.online'])(
  '%s matches none, live, durable or from history',
  async (pattern) => {
    const world = await World.open(withPolicy({ history: { messages: 10 } }));
    const wide = [await world.consumer(pattern), await world.consumer(pattern, durable('d'), SERVICE)];
    await world.connect(ANN);
    wide.push(await world.consumer(pattern, { 'activemq.retroactive': true }));
    expect(wide.flatMap(taken)).toEqual([]);
    const narrow = await world.consumer('/topic/Hoofbeat.Advisory.user.*', { 'activemq.retroactive': true });
    expect(reports(narrow)).toEqual([{ user: 'ann' }]);
  },
);

test('nothing is published or kept with no subscriber, whatever wider wildcards there are', async () => {
  const world = await World.with({ history: { messages: 10 } });
  await world.consumer('/topic/>');
  const { bytes } = world.core.memory.subscriptions;
  await (await world.connect(ANN)).disconnect();
  expect(world.core.memory.subscriptions.bytes).toBe(bytes);
  await reject(world);
  await world.advance(GRACE);
  expect(world.core.counters.published).toBe(1);
});

test('the advisories of one NACK are spread over several writes when they are many, and keep their order', async () => {
  const world = await World.open();
  for (let n = 0; n < 100; n++) await (await world.consumer(DEAD, durable(`d${n}`), SERVICE)).disconnect();
  await world.send(JOBS, numbered(1000));
  const worker = await world.consumer(JOBS, { ack: 'client' });
  const jobs = await worker.receiveMany(1000);
  const publishedSoFar: number[] = [];
  world.core.taps.add(() => publishedSoFar.push(world.core.counters.published));
  await worker.nack(jobs[999], { requeue: false });
  await world.settle();
  expect(publishedSoFar[0]).toBeLessThan(1800);
  const service = await world.consumer(DEAD, { ...durable('d99'), ...AUTO }, SERVICE);
  expect(reports(service).map(({ id }) => id)).toEqual(jobs.map(({ headers }) => headers['message-id']));
});

test('advisories that wait are charged, and a NACK that could add to them waits behind them', async () => {
  const world = await World.open();
  const { memory, taps, queues } = world.core;
  for (let n = 0; n < 100; n++) await (await world.consumer(DEAD, durable(`d${n}`), SERVICE)).disconnect();
  await world.send(JOBS, numbered(1001));
  const worker = await world.consumer(JOBS, { ack: 'client' });
  const jobs = await worker.receiveMany(1000);
  const other = await world.consumer(JOBS, { ack: 'client' });
  const [last] = await other.receiveMany(1);
  const seen: { jobs: number | undefined; bytes: number }[] = [];
  taps.add(() => seen.push({ jobs: queues.find(JOBS)?.counts.messages, bytes: memory.clients.bytes }));
  await Promise.all([worker.nack(jobs[999], { requeue: false }), other.nack(last, { requeue: false })]);
  await world.settle();
  expect(seen[0]?.jobs).toBe(1);
  // More than 500 wait, and each takes more than 500 bytes.
  expect(seen[0]?.bytes).toBeGreaterThan(500 * 500);
  expect([queues.find(JOBS)?.counts.messages, memory.clients.bytes]).toEqual([0, 0]);
});
