import { describe, expect, test } from 'vitest';
import type { Client } from '../support/client.ts';
import { attempts, DLQ, JOBS, type Peer, World } from '../support/world.ts';

const ONLY_THE_TRANSACTION = ['held 2*', 'oldest 1*', 'prefetched 1*'];
const AND_THE_OLDEST = ['held 2*', 'oldest 2*', 'prefetched 1*'];
const NONE = ['held 1*', 'oldest 1*', 'prefetched 1*'];

/** Gives `worker` three messages, of which an open transaction holds the first. */
async function busy(world: World, worker: Client) {
  await world.send(JOBS, ['held', 'oldest', 'prefetched']);
  await worker.subscribe(JOBS, { ack: 'client-individual' });
  await worker.ack(await worker.receive(), await worker.begin());
}

describe('which deliveries have failed, and they all return at once and in order', () => {
  test.each<[string, string[], (worker: Peer, world: World) => unknown]>([
    ['DISCONNECT', ONLY_THE_TRANSACTION, (worker) => worker.disconnect()],
    ['a reset', AND_THE_OLDEST, (worker) => worker.socket.drop()],
    ['a close with no DISCONNECT', AND_THE_OLDEST, (worker) => worker.socket.end()],
    ['silence', AND_THE_OLDEST, (_, world) => world.advance(4000)],
    ["the client's mistake", AND_THE_OLDEST, (worker) => worker.post('WRONG')],
    ['a full queue', NONE, (worker) => worker.post('SEND', { destination: JOBS })],
    ['a shutdown', NONE, (_, world) => world.restart()],
    ['a crash', NONE, (_, world) => world.crash()],
    [
      'a full disk',
      NONE,
      async (worker, world) => {
        world.disk.freeBytes = 0;
        await world.advance(1000);
        worker.post('SEND', { destination: '/queue/other' });
      },
    ],
  ])('after %s: %j', async (_, expected, end) => {
    const world = await World.with({ maxMessages: 3 });
    const worker = await world.connect({ 'heart-beat': '1000,0' });
    await busy(world, worker);
    await end(worker, world);
    await worker.closed();
    expect(attempts(await world.drain(JOBS))).toEqual(expected);
  });

  test.each([
    [1000, ONLY_THE_TRANSACTION],
    [1001, ONLY_THE_TRANSACTION],
    [1011, AND_THE_OLDEST],
  ])('after WebSocket close %i: %j', async (code, expected) => {
    const world = await World.open();
    const page = await (await world.webSocket()).logIn();
    await busy(world, page);
    page.socket.close(code);
    await page.closed();
    expect(attempts(await world.drain(JOBS))).toEqual(expected);
  });

  test('after UNSUBSCRIBE: none', async () => {
    const world = await World.open();
    const worker = await world.connect();
    await busy(world, worker);
    await worker.unsubscribe(JOBS);
    expect(attempts(await world.drain(JOBS))).toEqual(['oldest 1*', 'prefetched 1*']);
  });
});

test('a lost connection fails the oldest on each of its subscriptions', async () => {
  const world = await World.open();
  await world.send('/queue/a,/queue/b', ['oldest', 'prefetched']);
  const worker = await world.consumer('/queue/a');
  await worker.subscribe('/queue/b', { ack: 'client' });
  worker.socket.drop();
  await world.settle();
  for (const queue of ['a', 'b']) expect(attempts(await world.drain(queue))).toEqual(['oldest 2*', 'prefetched 1*']);
});

test('returned messages go to another subscriber, ahead of newer ones', async () => {
  const world = await World.open();
  await world.send(JOBS, ['a', 'b', 'c', 'd']);
  const first = await world.consumer(JOBS, { 'prefetch-count': 2 });
  const second = await world.consumer(JOBS, { 'prefetch-count': 1 });
  await first.disconnect();
  for (let n = 0; n < 3; n++) await second.ack(second.inbox[n]);
  expect(attempts(second.inbox)).toEqual(['c 1', 'a 1*', 'b 1*', 'd 1']);
});

test('a closing connection is not sent again what its other subscription returns', async () => {
  const world = await World.open();
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  await worker.subscribe(JOBS, { id: 'second', ack: 'auto' });
  worker.socket.drop();
  await world.settle();
  expect(attempts(await world.drain(JOBS))).toEqual(['job 2*']);
});

test('any number of reloads of a page spends no retry', async () => {
  const world = await World.with({ redelivery: { maximumRedeliveries: 0 } });
  await world.send(JOBS, 'job');
  for (let n = 0; n < 10; n++) await (await world.consumer(JOBS)).disconnect();
  expect([await world.waiting(JOBS), await world.waiting(DLQ)]).toEqual([['job'], []]);
});

describe('redelivered', () => {
  test.each(['crash', 'restart'] as const)('is never absent after a %s from what was sent before', async (stop) => {
    const world = await World.open();
    await world.send(JOBS, ['returned', 'held']);
    await (await world.consumer(JOBS, { 'prefetch-count': 1 })).disconnect();
    await world.consumer(JOBS, { 'prefetch-count': 2 });
    await world[stop]();
    await world.restart();
    expect(attempts(await world.drain(JOBS))).toEqual(['returned 1*', 'held 1*']);
  });

  test('is absent from what was never sent, after a shutdown, and from what is new after a crash', async () => {
    const world = await World.open();
    await world.crash();
    await world.send(JOBS, 'old');
    await world.restart();
    await world.send(JOBS, 'new');
    expect(attempts(await world.drain(JOBS))).toEqual(['old 1', 'new 1']);
  });
});
