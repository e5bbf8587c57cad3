import { describe, expect, test } from 'vitest';
import type { Fields } from '../support/client.ts';
import {
  JOBS,
  KIB,
  labels,
  MIB,
  NEWS,
  numbered,
  type Peer,
  refused,
  taken,
  World,
  workThrough,
} from '../support/world.ts';

const DURABLE = { durable: true, 'auto-delete': false };

/** Sends at a pace that a subscriber who reads can keep. */
async function publish(world: World, destination: string, mebibytes: number) {
  for (let n = 0; n < mebibytes * 4; n++) await world.send(destination, numbered(16, 16 * KIB));
}

async function stalled(world: World, destination: string, fields: Fields = {}) {
  const reader = await world.consumer(destination, { ack: 'auto', ...fields });
  reader.socket.stall();
  return reader;
}

async function hasBeenClosed(world: World, reader: Peer) {
  reader.socket.unstall();
  await world.settle();
  return reader.isClosed;
}

describe('maxPendingBytes', () => {
  const open = () => World.open({ limits: { maxPendingBytes: 2 * MIB } });

  test('closes a topic subscriber that stops reading, and no one else notices', async () => {
    const world = await open();
    const [stuck, healthy] = [await stalled(world, NEWS), await world.consumer(NEWS, { ack: 'auto' })];
    await publish(world, NEWS, 3);
    stuck.socket.unstall();
    expect(await stuck.refusal()).toMatchObject(refused('slow-consumer', 'limits.maxPendingBytes'));
    expect(healthy.inbox).toHaveLength(3 * 64);
  });

  test('and one that reads but stops acknowledging', async () => {
    const world = await open();
    const reader = await world.consumer(NEWS, { 'prefetch-count': 1 });
    await publish(world, NEWS, 3);
    expect(await reader.refusal()).toMatchObject(refused('slow-consumer', 'limits.maxPendingBytes'));
  });

  test('spares one that catches up in time, and it misses nothing', async () => {
    const world = await open();
    const reader = await stalled(world, NEWS);
    await publish(world, NEWS, 1);
    expect([await hasBeenClosed(world, reader), reader.inbox.length]).toEqual([false, 64]);
  });

  test('counts only what is already unsent, so one larger message gets through', async () => {
    const world = await open();
    const reader = await world.consumer(NEWS);
    await world.send(NEWS, 'x'.repeat(3 * MIB));
    expect([reader.isClosed, reader.inbox.length]).toEqual([false, 1]);
  });

  test.each([
    [JOBS, {}],
    [JOBS, { ack: 'client' }],
    [NEWS, DURABLE],
  ])('is never reached from %s with %j, which pauses instead', async (destination, fields) => {
    const world = await open();
    const reader = await stalled(world, destination, fields);
    await publish(world, destination, 6);
    expect([await hasBeenClosed(world, reader), reader.inbox.length]).toEqual([false, 6 * 64]);
  });

  test('nor by a browser', async () => {
    const world = await open();
    await publish(world, JOBS, 6);
    const browser = await world.connect();
    browser.socket.stall();
    browser.post('SUBSCRIBE', { destination: JOBS, id: 1, browser: true });
    await world.settle();
    expect([await hasBeenClosed(world, browser), browser.inbox.length]).toEqual([false, 6 * 64 + 1]);
  });
});

describe('memoryBytes', () => {
  const FULL = refused('memory-full', 'limits.memoryBytes');
  const open = () => World.open({ limits: { memoryBytes: 4 * MIB } });

  test('closes the subscriber that is furthest behind first', async () => {
    const world = await open();
    const [far, near] = [await stalled(world, '/topic/far'), await stalled(world, '/topic/near')];
    await publish(world, '/topic/far', 3);
    await publish(world, '/topic/near', 1.5);
    far.socket.unstall();
    expect((await far.refusal()).message).toContain('limits.memoryBytes');
    expect([await hasBeenClosed(world, near), near.inbox.length]).toEqual([false, 96]);
  });

  test('counts open transactions, and gives their share back', async () => {
    const world = await open();
    for (let round = 0; round < 3; round++) {
      const client = await world.connect();
      const tx = await client.begin();
      await client.sendAll(JOBS, numbered(128, 16 * KIB), tx);
      for (const body of numbered(256, 16 * KIB)) client.post('SEND', { destination: JOBS, ...tx }, body);
      expect(await client.refusal()).toMatchObject(FULL);
    }
    expect(await world.waiting(JOBS)).toEqual([]);
  });

  test('counts partial frames, and closes their senders rather than a bystander', async () => {
    const world = await open();
    const bystander = await world.consumer(JOBS);
    const tricklers = await Promise.all(numbered(8).map(() => world.connect()));
    for (const trickler of tricklers) trickler.write(`SEND\ndestination:${JOBS}\n\n${'x'.repeat(MIB)}`);
    await world.send(JOBS, 'still serving');
    const closed = tricklers.filter(({ isClosed }) => isClosed);
    expect(closed.length).toBe(7);
    for (const trickler of closed) expect(await trickler.refusal()).toMatchObject(FULL);
    expect(taken(bystander)).toEqual(['still serving']);
  });

  test('counts receipts that are never read', async () => {
    const world = await open();
    const client = await world.connect();
    client.socket.stall();
    for (const receipt of numbered(2000, 4 * KIB)) client.post('UNSUBSCRIBE', { id: 0, receipt });
    await world.settle();
    client.socket.unstall();
    expect(await client.refusal()).toMatchObject(FULL);
  });

  test("counts a connection's subscriptions, once they are many, and gives their share back", async () => {
    const world = await open();
    const client = await world.connect();
    const fields = { selector: `a = '${'x'.repeat(15 * KIB)}'` };
    for (const _ of numbered(100)) await client.subscribe(NEWS, fields).then(() => client.unsubscribe(NEWS));
    for (const id of numbered(100)) client.post('SUBSCRIBE', { destination: NEWS, id, ...fields });
    expect(await client.refusal()).toMatchObject(FULL);
  });

  test('queues give way before anyone is closed', async () => {
    const world = await open();
    await world.send(JOBS, numbered(512, 16 * KIB), { persistent: false });
    const client = await world.connect();
    const tx = await client.begin();
    await client.sendAll('other', numbered(160, 16 * KIB), tx);
    await client.commit(tx);
    expect(labels(await workThrough(await world.consumer(JOBS)))).toEqual(numbered(512));
  });

  test('a producer that outruns the disk is not read, and loses nothing', async () => {
    const world = await open();
    const producer = await world.connect();
    world.disk.writes.hold();
    for (const body of numbered(1000, 16 * KIB)) producer.post('SEND', { destination: JOBS }, body);
    await world.advance(5000);
    expect(producer.socket.writableLength).toBeGreaterThan(0);
    world.disk.writes.release();
    await producer.sync();
    expect(labels(await workThrough(await world.consumer(JOBS)))).toEqual(numbered(1000));
  });

  test('many workers that start on a backlog of large messages are not closed', async () => {
    const world = await open();
    await world.send(JOBS, numbered(400, 64 * KIB));
    const workers = await Promise.all(numbered(8).map(() => world.connect()));
    for (const worker of workers) worker.post('SUBSCRIBE', { destination: JOBS, id: 1, ack: 'client' });
    for (const worker of workers) await worker.sync();
    expect(workers.flatMap(taken)).toHaveLength(400);
  });

  test('nor are those whose sockets would together take more than there is', async () => {
    const world = await open();
    await world.send(JOBS, numbered(3000, 2 * KIB));
    const workers = await Promise.all(numbered(24).map(() => world.connect()));
    for (const worker of workers) {
      worker.socket.stall();
      worker.post('SUBSCRIBE', { destination: JOBS, id: 1 });
    }
    await world.settle();
    for (const worker of workers) expect(await hasBeenClosed(world, worker)).toBe(false);
    expect(workers.flatMap(taken)).toHaveLength(3000);
  });

  test('many producers that outrun the disk are not closed', async () => {
    const world = await open();
    const producers = await Promise.all(numbered(16).map(() => world.connect()));
    world.disk.writes.hold();
    for (const producer of producers) {
      for (const body of numbered(100, 16 * KIB)) producer.post('SEND', { destination: JOBS }, body);
    }
    await world.advance(5000);
    world.disk.writes.release();
    for (const producer of producers) await producer.sync();
    expect(await workThrough(await world.consumer(JOBS))).toHaveLength(1600);
  });
});

describe('below minFreeDiskBytes', () => {
  async function short() {
    const world = await World.open();
    await world.send(JOBS, ['a', 'b']);
    await world.drain('/topic/stored', DURABLE);
    world.disk.freeBytes = 255 * MIB;
    await world.advance(1000);
    return world;
  }

  test.each([
    [JOBS, {}],
    [JOBS, { persistent: false }],
    [NEWS, { 'idempotency-key': 'k' }],
    ['/topic/stored', {}],
    [NEWS, { AMQ_SCHEDULED_DELAY: 1000 }],
  ])('a send to %s with %j is refused, until there is room again', async (destination, fields) => {
    const world = await short();
    await expect(world.send(destination, 'x', fields)).rejects.toMatchObject(refused('disk-full', 'minFreeDiskBytes'));
    world.disk.freeBytes = 257 * MIB;
    await world.advance(1000);
    await world.send(destination, 'x', fields);
  });

  test('consuming goes on, in transactions too, and so do sends that need no storing', async () => {
    const world = await short();
    const worker = await world.consumer(`${JOBS},${NEWS}`);
    await worker.ack(await worker.receive());
    const tx = await worker.begin();
    await worker.ack(await worker.receive(), tx);
    await worker.commit(tx);
    await worker.send(NEWS, 'news');
    expect(taken(worker)).toEqual(['news']);
    await world.crash();
    expect(await world.waiting(JOBS)).toEqual([]);
  });
});

test("open transactions cut no one else's prefetch", async () => {
  const world = await World.open({ limits: { memoryBytes: 4 * MIB } });
  const hoarder = await world.connect();
  await hoarder.send('/queue/other', Buffer.alloc(3 * MIB), await hoarder.begin());
  await world.send(JOBS, numbered(10));
  const worker = await world.consumer(JOBS);
  await world.settle();
  expect(worker.inbox).toHaveLength(10);
});

test('a consumer that was held back for memory goes on when others free it', async () => {
  const world = await World.open({ limits: { memoryBytes: 4 * MIB } });
  await world.send('/queue/other', numbered(1000, 3 * KIB));
  const hoarders = [];
  for (const _ of numbered(4)) hoarders.push(await world.consumer('/queue/other'));
  await world.send(JOBS, numbered(100, 3 * KIB));
  const worker = await world.consumer(JOBS);
  await world.settle();
  expect(worker.inbox.length).toBeLessThan(100);
  for (const hoarder of hoarders) await hoarder.disconnect();
  await world.advance(250);
  expect(worker.inbox).toHaveLength(100);
});

test('a delivery in flight is charged for its headers twice, since it may keep them as text too', async () => {
  const world = await World.open();
  const worker = await world.consumer(JOBS);
  await world.send(JOBS, 'job', { JMSXGroupID: 'a', padding: 'x'.repeat(40_000) });
  expect(worker.inbox).toHaveLength(1);
  expect(world.core.memory.inFlight.bytes).toBeGreaterThan(80_000);
});
