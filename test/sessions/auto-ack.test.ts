import { describe, expect, test } from 'vitest';
import { LINGER_MS } from '../../src/transports/socket-link.ts';
import type { Fields, Received } from '../support/client.ts';
import {
  attempts,
  IS_THROUGH_EDGE,
  JOBS,
  KIB,
  labels,
  NEWS,
  numbered,
  taken,
  valuesOf,
  World,
} from '../support/world.ts';

const COUNT = 600;
const TEXTS = numbered(COUNT, KIB);

describe.each([true, false])('on a stalled socket, with persistent:%s', (persistent) => {
  async function stalled(subscribe: Fields = {}, destination = JOBS) {
    const world = await World.open({ limits: { maxPendingBytes: 600 * KIB } });
    const slow = await world.consumer(destination, { ack: 'auto', ...subscribe }, { 'client-id': 'slow' });
    await slow.subscribe('/topic/flood');
    slow.socket.stall();
    await world.send(destination, TEXTS, { persistent });
    const flood = () => world.send('/topic/flood', numbered(20, 64 * KIB));
    const received = () => slow.inbox.filter(({ headers }) => headers.destination === destination);
    return { world, slow, flood, received };
  }

  function expectEachOnce(first: Received[], rest: Received[]) {
    expect(rest.length).toBeGreaterThan(COUNT / 2);
    expect(labels([...first, ...rest])).toEqual(numbered(COUNT));
    expect(new Set(valuesOf('JMSXDeliveryCount', rest))).toEqual(new Set(['1']));
  }

  test('what a slow consumer was not sent returns in order, as never sent', async () => {
    const { world, slow, flood, received } = await stalled();
    await flood();
    slow.socket.unstall();
    expect(await slow.refusal()).toMatchObject({ code: 'slow-consumer' });
    const rest = await world.drain(JOBS);
    expectEachOnce(received(), rest);
    expect(new Set(valuesOf('redelivered', rest))).toEqual(new Set([undefined]));
  });

  test('the write that the linger time cuts off returns too, marked as redelivered', async () => {
    const { world, slow, flood, received } = await stalled();
    await flood();
    await world.advance(LINGER_MS);
    slow.socket.unstall();
    await slow.closed();
    const rest = await world.drain(JOBS);
    expectEachOnce(received(), rest);
    expect([rest[0].headers.redelivered, rest.at(-1)?.headers.redelivered]).toEqual(['true', undefined]);
    await world.advance(10_000);
    expect(world.core.memory.usedBytes).toBe(0);
  });

  test.each(['UNSUBSCRIBE', 'DISCONNECT', 'WRONG'])('%s loses and repeats nothing', async (command) => {
    const { world, slow, received } = await stalled();
    slow.post(command, { id: JOBS });
    await world.settle();
    slow.socket.unstall();
    await world.settle();
    expectEachOnce(received(), await world.drain(JOBS));
  });

  test.runIf(persistent)('a durable subscription keeps what was not sent', async () => {
    const durable = { 'activemq.subscriptionName': 'news' };
    const { world, slow, flood, received } = await stalled(durable, NEWS);
    await flood();
    slow.socket.unstall();
    await slow.closed();
    const again = await world.consumer(NEWS, { ack: 'auto', ...durable }, { 'client-id': 'slow' });
    expectEachOnce(received(), again.inbox);
  });

  test.runIf(persistent)('a shutdown keeps what was not sent', async () => {
    const { world, slow, received } = await stalled();
    await world.restart();
    await world.advance(LINGER_MS);
    slow.socket.unstall();
    await slow.closed();
    const rest = await world.drain(JOBS);
    expectEachOnce(received(), rest);
    expect(rest[0].headers.redelivered).toBe('true');
  });

  test.runIf(persistent).each(['UNSUBSCRIBE', 'DISCONNECT'])(
    'the receipt for %s waits until the write before it is settled on disk',
    async (command) => {
      const { world, slow, received } = await stalled();
      slow.post(command, { id: JOBS, receipt: 'left' });
      await world.settle();
      world.disk.writes.hold();
      slow.socket.unstall();
      await world.settle();
      expect(slow.frames.at(-1)?.command).toBe('MESSAGE');
      world.disk.writes.release();
      await slow.receipt('left');
      await world.crash();
      expectEachOnce(received(), await world.drain(JOBS));
    },
  );
});

test("a wildcard's unsent message returns, however long its queue has had nothing else", async () => {
  const world = await World.open();
  const slow = await world.consumer('/queue/>', { ack: 'auto' });
  await slow.subscribe(NEWS);
  slow.socket.stall();
  await world.send(NEWS, numbered(100, KIB));
  await world.send(JOBS, 'a', { persistent: false });
  await world.advance(120_000);
  slow.socket.drop();
  expect(attempts(await world.drain(JOBS))).toEqual(['a 1']);
});

describe('on a WebSocket', () => {
  /** A page that answers the first ping, and then only when the test says so. */
  async function subscribed(fields: Fields = {}, world?: World) {
    world ??= await World.open();
    const page = await world.webSocket({ autoPong: false });
    const pings: string[] = [];
    page.socket.on('ping', (payload) => pings.push(String(payload)));
    await page.logIn();
    const pong = async (payload = pings.at(-1)) => {
      page.socket.pong(payload);
      await world.settle();
    };
    await pong();
    await page.subscribe(JOBS, fields);
    const lose = async () => {
      page.wire.drop();
      await world.settle();
    };
    return { world, page, pings, pong, lose };
  }
  type Page = Awaited<ReturnType<typeof subscribed>>['page'];

  test('the first ping comes before CONNECTED', async () => {
    const page = await (await World.open()).webSocket();
    const framesBefore: number[] = [];
    page.socket.on('ping', () => framesBefore.push(page.frames.length));
    await page.logIn();
    expect(framesBefore).toEqual([0]);
  });

  test('one ping follows a write, and its pong settles all up to it and no more', async () => {
    const { world, pings, pong, lose } = await subscribed();
    await world.send(JOBS, ['a', 'b', 'c']);
    await world.send(JOBS, ['d', 'e']);
    expect(pings).toEqual(['1', '2', '3']);
    await pong('2');
    await lose();
    expect(attempts(await world.drain(JOBS))).toEqual(['d 1*', 'e 1*']);
  });

  test('a large body has its ping too', async () => {
    const { world, page, pong, lose } = await subscribed();
    await world.send(JOBS, numbered(3, 40 * KIB));
    await pong();
    await lose();
    expect([labels(page.inbox), await world.drain(JOBS)]).toEqual([numbered(3), []]);
  });

  test.each(['', '1', '3', '2.0', 'Infinity'])('the pong %j settles nothing, then or later', async (payload) => {
    const { world, pong, lose } = await subscribed();
    await world.send(JOBS, 'a');
    await pong(payload);
    await world.send(JOBS, 'b');
    await lose();
    expect(attempts(await world.drain(JOBS))).toEqual(['a 1*', 'b 1*']);
  });

  test('no more than the prefetch is unconfirmed, and neither groups nor ackTimeout mind the wait', async () => {
    const { world, page, pong } = await subscribed({ 'prefetch-count': 3 }, await World.with({ ackTimeout: 1000 }));
    await world.send(JOBS, numbered(5), { JMSXGroupID: 'g' });
    await world.advance(10_000);
    expect(attempts(page.inbox.splice(0))).toEqual(['0 1', '1 1', '2 1']);
    await pong();
    expect(taken(page)).toEqual(['3', '4']);
  });

  test('a group returns in order', async () => {
    const { world, lose } = await subscribed({ 'prefetch-count': 2 });
    await world.send(JOBS, numbered(4), { JMSXGroupID: 'g' });
    await lose();
    expect(attempts(await world.drain(JOBS))).toEqual(['0 1*', '1 1*', '2 1', '3 1']);
  });

  test('topics and messages that are not persistent need no ping', async () => {
    const { world, page, pings, lose } = await subscribed({ 'prefetch-count': 1 });
    await page.subscribe(NEWS);
    await world.send(JOBS, ['a', 'b'], { persistent: false });
    await world.send(NEWS, 'c');
    await lose();
    expect([taken(page), pings, await world.drain(JOBS)]).toEqual([['a', 'b', 'c'], ['1'], []]);
  });

  test('a client that has never answered a ping is settled on write', async () => {
    const world = await World.open();
    const page = await (await world.webSocket({ autoPong: false })).logIn();
    page.socket.pong();
    await page.subscribe(JOBS, { 'prefetch-count': 1 });
    await world.send(JOBS, ['a', 'b']);
    page.wire.drop();
    expect([taken(page), await world.drain(JOBS)]).toEqual([['a', 'b'], []]);
  });

  test.each<[string, (page: Page) => unknown, string[]]>([
    ['UNSUBSCRIBE', (page) => page.unsubscribe(JOBS), []],
    ['DISCONNECT', (page) => page.disconnect(), []],
    ['a reload', (page) => page.socket.close(1001), []],
    ['a plain close', (page) => page.socket.close(), []],
    ['a close for an error', (page) => page.socket.close(1011), ['a 1*']],
    ['an ERROR', (page) => page.post('WRONG'), ['a 1*']],
  ])('what was written and not confirmed, after %s', async (_, leave, returned) => {
    const { world, page } = await subscribed();
    await world.send(JOBS, 'a');
    await leave(page);
    await world.settle();
    await world.restart();
    expect(attempts(await world.drain(JOBS))).toEqual(returned);
  });

  test('a shutdown returns what was not confirmed', async () => {
    const { world } = await subscribed();
    await world.send(JOBS, 'a');
    await world.restart();
    expect(attempts(await world.drain(JOBS))).toEqual(['a 1*']);
  });
});

test('a broker that is no longer sure of its store settles nothing, since it writes nothing', async () => {
  const world = await World.open();
  await world.send(JOBS, ['a', 'b']);
  const client = await world.connect();
  world.store.isHeld = () => false;
  client.post('SUBSCRIBE', { id: 0, destination: JOBS });
  await world.advance(1000);
  await world.restart();
  // The leader does not know how far a frame got once it is in the stream to an edge.
  const returned = IS_THROUGH_EDGE ? ['a 1*', 'b 1*'] : ['a 1', 'b 1'];
  expect([client.inbox, attempts(await world.drain(JOBS))]).toEqual([[], returned]);
});
