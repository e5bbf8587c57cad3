import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Message } from '../../src/core/messages/message.ts';
import { bodies } from '../support/client.ts';
import { attempts, JOBS, NEWS, numbered, taken, World, workThrough } from '../support/world.ts';

const RED = { selector: "colour = 'red'" };
const BLUE = { selector: "colour = 'blue'" };

async function sendColours(world: World, ...texts: string[]) {
  for (const text of texts) await world.send(JOBS, text, { colour: text.split(' ')[0] });
}

describe.each([JOBS, NEWS])('on %s', (destination) => {
  test.each([
    ['n > 5', ['b']],
    ['', ['a', 'b']],
    [`"a-b" = 'x:y'`, ['a']],
    ['JMSPriority = 4', ['a']],
    ["JMSType = 'order' AND JMSCorrelationID = '7'", ['b']],
    ["JMSDeliveryMode = 'NON_PERSISTENT'", ['a']],
    ['JMSExpiration > JMSTimestamp', ['b']],
    ["JMSMessageID IS NOT NULL AND JMSXUserID = 'ann' AND NOT JMSRedelivered", ['a', 'b']],
  ])('%j selects %j', async (selector, expected) => {
    const world = await World.open();
    const [reader, sender] = [await world.consumer(destination, { selector }), await world.connect({ login: 'ann' })];
    await sender.send(destination, 'a', { n: 2, 'a-b': 'x:y', persistent: false });
    await sender.send(destination, 'b', { n: 10, priority: 5, type: 'order', 'correlation-id': 7, expiration: 5000 });
    expect(taken(reader)).toEqual(expected);
  });
});

describe('on a queue', () => {
  test('what no one selects waits, in order, and holds up nothing', async () => {
    const world = await World.open();
    await sendColours(world, 'green 1', 'red 1', 'blue 1');
    const [red, blue] = [await world.consumer(JOBS, RED), await world.consumer(JOBS, BLUE)];
    await sendColours(world, 'green 2', 'red 2');
    expect([taken(red), taken(blue)]).toEqual([['red 1', 'red 2'], ['blue 1']]);
    expect(bodies(await world.drain(JOBS))).toEqual(['green 1', 'green 2']);
  });

  test('a full subscriber misses nothing that went by meanwhile', async () => {
    const world = await World.open();
    const [red, blue] = [await world.consumer(JOBS, { ...RED, 'prefetch-count': 1 }), await world.consumer(JOBS, BLUE)];
    await sendColours(world, 'red 1', 'red 2', 'blue 1', 'red 3');
    expect(taken(blue)).toEqual(['blue 1']);
    expect(bodies(await workThrough(red))).toEqual(['red 1', 'red 2', 'red 3']);
  });

  test('it finds a message that returns behind where it has looked', async () => {
    const world = await World.open();
    await sendColours(world, 'red 1', 'red 2', 'blue 1');
    const plain = await world.consumer(JOBS);
    const red = await world.consumer(JOBS, RED);
    await plain.nack(await plain.receive());
    await plain.disconnect();
    await world.advance(1000);
    expect(attempts(red.inbox)).toEqual(['red 2 1*', 'red 1 2*']);
  });

  test('it keeps to priority, and what it took stays taken after a crash', async () => {
    const world = await World.open();
    await sendColours(world, 'blue 1', 'red 1', 'blue 2');
    await world.send(JOBS, 'urgent', { colour: 'red', priority: 9 });
    expect(bodies(await workThrough(await world.consumer(JOBS, RED)))).toEqual(['urgent', 'red 1']);
    await world.crash();
    expect(await world.waiting(JOBS)).toEqual(['blue 1', 'blue 2']);
  });

  test('it sees the count of a retry', async () => {
    const world = await World.open();
    const first = await world.consumer(JOBS, { selector: 'NOT JMSRedelivered' });
    const second = await world.consumer(JOBS, { selector: 'JMSXDeliveryCount > 1' });
    await world.send(JOBS, 'job');
    await first.nack(await first.receive(), { delay: 0 });
    expect([taken(first), taken(second)]).toEqual([[], ['job']]);
  });
});

describe('many selectors', () => {
  const [SELECTORS, MESSAGES] = [40, 3000];
  const partOf = (part: number) => numbered(MESSAGES).filter((n) => Number(n) % SELECTORS === part);

  async function sendParts(world: World, destination: string) {
    const sender = await world.connect();
    const frame = (n: string) => `SEND\ndestination:${destination}\npart:${Number(n) % SELECTORS}\n\n${n}\0`;
    sender.write(numbered(MESSAGES).map(frame).join(''));
    await sender.sync();
  }

  /** Counts the messages that are read from the store, and how often one is asked for its part. */
  function countWork() {
    onTestFinished(() => void vi.restoreAllMocks());
    const [reads, headers] = [vi.spyOn(Message, 'read'), vi.spyOn(Message.prototype, 'header')];
    return () => ({
      reads: reads.mock.calls.length,
      lookUps: headers.mock.calls.filter(([name]) => name === 'part').length,
    });
  }

  test.each([
    ['together', 0],
    ['one after another, while the backlog is being read', 5],
  ])('that come %s share their reading of a backlog', async (_, apartMs) => {
    const world = await World.open();
    await sendParts(world, JOBS);
    await world.restart();
    const work = countWork();
    world.disk.reads.delayMs = () => 100;
    const consumers = [];
    for (let part = 0; part < SELECTORS; part++) {
      consumers.push(await world.consumer(JOBS, { selector: `part = ${part}` }));
      await world.advance(apartMs);
    }
    await world.advance(10_000);
    expect(consumers.map(taken)).toEqual(consumers.map((_, part) => partOf(part)));
    expect(work().reads).toBeGreaterThanOrEqual(MESSAGES);
    expect(work().reads).toBeLessThan(3 * MESSAGES);
    expect(work().lookUps).toBeLessThan(5 * MESSAGES);
  });

  test('that keep coming do not hold up one that is further on', async () => {
    const world = await World.open();
    await sendParts(world, JOBS);
    await world.send(JOBS, 'last', { part: 'last' });
    await world.restart();
    world.disk.reads.delayMs = () => 100;
    const [seeker, other] = [await world.consumer(JOBS, { selector: "part = 'last'" }), await world.connect()];
    for (let n = 0; n < 120; n++) {
      await other.subscribe(JOBS, { id: n, selector: `reply = ${n}` });
      await world.advance(50);
      if (n > 2) other.post('UNSUBSCRIBE', { id: n - 3 });
    }
    expect(taken(seeker)).toEqual(['last']);
  });

  test('that are slow take a backlog in short turns, and miss nothing', async () => {
    const world = await World.open();
    await sendParts(world, JOBS);
    await world.restart();
    // Each look-up takes 0.1 ms.
    const { header } = Message.prototype;
    const lookUps = { all: 0, inThisTurn: 0, mostInATurn: 0 };
    onTestFinished(() => void vi.restoreAllMocks());
    vi.spyOn(world.clock, 'uptime').mockImplementation(() => lookUps.all / 10);
    vi.spyOn(Message.prototype, 'header').mockImplementation(function (this: Message, name) {
      lookUps.all++;
      lookUps.mostInATurn = Math.max(lookUps.mostInATurn, ++lookUps.inThisTurn);
      return header.call(this, name);
    });
    world.disk.reads.delayMs = () => {
      lookUps.inThisTurn = 0;
      return 0;
    };
    expect(taken(await world.consumer(JOBS, { selector: 'part < 1' }))).toEqual(partOf(0));
    expect(lookUps.mostInATurn).toBeLessThan(30);
  });

  test('of durable subscriptions meet only the messages that name their values', async () => {
    const world = await World.open();
    const holder = (part: number) =>
      world.consumer(NEWS, { selector: `part = ${part}`, 'activemq.subscriptionName': 'a' }, { 'client-id': part });
    for (let part = 0; part < SELECTORS; part++) await (await holder(part)).disconnect();
    await world.restart();
    const work = countWork();
    await sendParts(world, NEWS);
    expect(work().lookUps).toBe(2 * MESSAGES);
    for (const part of [0, SELECTORS - 1]) expect(taken(await holder(part))).toEqual(partOf(part));
  });
});

test('a selector that names hundreds of headers does not search the message for each', async () => {
  const world = await World.open();
  const absent = numbered(500).map((n) => `h${n} IS NULL`);
  const selector = [...absent, `"a:b" = 'c:d'`, 'JMSXDeliveryCount = 1'].join(' AND ');
  const reader = await world.consumer(NEWS, { selector });
  onTestFinished(() => void vi.restoreAllMocks());
  const wholeReads = vi.spyOn(Message.prototype, 'headers');
  await world.send(NEWS, 'wanted', { 'a:b': 'c:d' });
  await world.send(NEWS, 'unwanted', { 'a:b': 'c:d', h499: 1 });
  expect(taken(reader)).toEqual(['wanted']);
  expect(wholeReads).toHaveBeenCalledTimes(2);
});
