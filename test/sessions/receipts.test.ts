import { describe, expect, test } from 'vitest';
import type { Client } from '../support/client.ts';
import { JOBS, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const story = ({ frames }: Client) => frames.slice(1).map((frame) => frame.headers['receipt-id'] ?? frame.body);

describe('a receipt', () => {
  test('waits for the disk, as do those behind it and any consumer', async () => {
    const world = await World.open();
    const [worker, sender] = [await world.consumer(JOBS), await world.connect()];
    world.disk.writes.hold();
    sender.post('SEND', { destination: JOBS, receipt: 'stored' }, 'job');
    sender.post('SEND', { destination: NEWS, receipt: 'topic' });
    sender.post('BEGIN', { transaction: 't', receipt: 'begin' });
    sender.post('UNSUBSCRIBE', { id: 'unknown', receipt: 'nothing' });
    await world.advance(100);
    expect([story(sender), taken(worker)]).toEqual([[], []]);

    world.disk.writes.release();
    await world.settle();
    expect([story(sender), taken(worker)]).toEqual([['stored', 'topic', 'begin', 'nothing'], ['job']]);
  });

  test('covers the frames before it that asked for none', async () => {
    const world = await World.open();
    await world.send(JOBS, 'done');
    const worker = await world.consumer(JOBS);
    worker.post('ACK', { id: (await worker.receive()).headers.ack });
    worker.post('SEND', { destination: '/queue/next' }, 'sent');
    await worker.send(NEWS, '', { persistent: false });
    await world.crash();
    expect([await world.waiting(JOBS), await world.waiting('/queue/next')]).toEqual([[], ['sent']]);
  });

  test('is never given for a write that failed', async () => {
    const world = await World.open();
    const [worker, sender] = [await world.consumer(JOBS), await world.connect()];
    world.disk.writes.failure = new Error('EIO');
    sender.post('SEND', { destination: JOBS, receipt: 'lost' }, 'job');
    await world.settle();
    expect(await world.engine.failed).toBe(world.disk.writes.failure);
    world.disk.writes.failure = undefined;
    await world.restart();
    expect(await sender.refusal()).toMatchObject(refused('store-unavailable'));
    expect(sender.frames).toHaveLength(2);
    expect(taken(worker)).toEqual([]);
  });

  test.each([JOBS, NEWS])('for SUBSCRIBE to %s comes before the first message', async (destination) => {
    const world = await World.open();
    const [client, sender] = [await world.connect(), await world.connect()];
    world.disk.writes.hold();
    client.post('SEND', { destination: '/queue/slow' });
    client.post('SUBSCRIBE', { destination, id: 1, receipt: 'subscribed' });
    await world.settle();
    sender.post('SEND', { destination, persistent: false }, 'message');
    await world.settle();
    world.disk.writes.release();
    await world.settle();
    await sender.send(destination, 'last');
    expect(story(client)[0]).toBe('subscribed');
    expect(story(client).at(-1)).toBe('last');
  });

  test.each([JOBS, NEWS])('for UNSUBSCRIBE from %s comes after the last', async (destination) => {
    const world = await World.open();
    const client = await world.consumer(destination, { ack: 'auto' });
    for (const body of numbered(50)) client.post('SEND', { destination }, body);
    client.post('UNSUBSCRIBE', { id: destination, receipt: 'left' });
    for (const body of numbered(50)) client.post('SEND', { destination }, body);
    await world.advance(100);
    expect(story(client).at(-1)).toBe('left');
    expect(client.inbox.length + (await world.waiting(JOBS)).length).toBe(destination === JOBS ? 100 : 50);
  });
});

test.each([{}, { receipt: 1 }])('SUBSCRIBE with %j takes effect between the SENDs around it', async (fields) => {
  const client = await (await World.open()).connect();
  client.post('SEND', { destination: `${JOBS},${NEWS}` }, 'before');
  client.post('SUBSCRIBE', { destination: NEWS, id: 1, ...fields });
  await client.send(NEWS, 'after', { persistent: false });
  expect(taken(client)).toEqual(['after']);
});

describe('the end of a connection', () => {
  test('DISCONNECT is confirmed once all before it is stored, and nothing after it counts', async () => {
    const world = await World.open();
    const client = await world.connect();
    client.post('SEND', { destination: JOBS }, 'before');
    client.post('DISCONNECT', { receipt: 'bye' });
    client.post('SEND', { destination: JOBS }, 'after');
    await client.closed();
    expect(story(client)).toEqual(['bye']);
    await world.crash();
    expect(await world.waiting(JOBS)).toEqual(['before']);
  });

  test('a client that half-closes still gets its receipts', async () => {
    const world = await World.open();
    const client = world.dial();
    client.post('CONNECT');
    for (const receipt of numbered(5000)) client.post('SEND', { destination: JOBS, receipt });
    client.socket.end();
    await client.closed();
    expect(story(client)).toEqual(numbered(5000));
  });

  test('frames written just before a close take effect, even while the disk is behind', async () => {
    const world = await World.open();
    await world.send(JOBS, 'done');
    const worker = await world.consumer(JOBS);
    world.disk.writes.hold();
    worker.post('SEND', { destination: '/queue/next' }, 'result');
    worker.post('ACK', { id: (await worker.receive()).headers.ack });
    worker.socket.destroy();
    await world.advance(10);
    world.disk.writes.release();
    await world.advance(5000);
    expect([await world.waiting(JOBS), await world.waiting('/queue/next')]).toEqual([[], ['result']]);
  });

  test('half a frame before a close is no frame', async () => {
    const world = await World.open();
    (await world.connect()).socket.end(`SEND\ndestination:${JOBS}\n\nhal`);
    await world.advance(100);
    expect(await world.waiting(JOBS)).toEqual([]);
  });

  test('a shutdown finishes the pending write and sends its receipt', async () => {
    const world = await World.open();
    const client = await world.connect();
    world.disk.writes.hold();
    client.post('SEND', { destination: JOBS, receipt: 'stored' }, 'job');
    await world.settle();
    const restarted = world.restart();
    world.disk.writes.release();
    await restarted;
    expect(story(client)[0]).toBe('stored');
    expect(await client.refusal()).toMatchObject(refused('shutting-down'));
    expect(await world.waiting(JOBS)).toEqual(['job']);
  });
});

test('a light sender gets its receipts while a flood waits for a checkpoint', async () => {
  const world = await World.open();
  const [flooder, light] = [await world.connect(), await world.connect()];
  const { counters } = world.core;
  world.disk.checkpoints.hold();
  for (let count = 0; count < 400; count++) flooder.post('SEND', { destination: JOBS }, 'x'.repeat(100_000));
  await world.advance(1000);
  expect(counters.published).toBeLessThan(300);
  await light.send('/queue/other', 'served');
  world.disk.checkpoints.release();
  await flooder.sync();
  expect(counters.published).toBe(401);
});

test('a sender gets its turn among those whose every message fills a write', async () => {
  const world = await World.open();
  const [flooder, light] = [await world.connect(), await world.connect()];
  const { counters } = world.core;
  world.disk.writes.delayMs = () => 1;
  for (const transaction of numbered(6)) {
    flooder.post('BEGIN', { transaction });
    for (let count = 0; count < 40; count++) flooder.post('SEND', { destination: numbered(100).join(), transaction });
  }
  for (const transaction of numbered(6)) flooder.post('COMMIT', { transaction });
  await world.settle();
  light.post('SEND', { destination: JOBS });
  await world.advance(2);
  expect(world.core.queues.byName.has(JOBS)).toBe(true);
  expect(counters.published).toBeLessThan(6 * 4000);
});
