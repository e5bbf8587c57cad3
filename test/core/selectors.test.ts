import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { attempts, JOBS, NEWS, taken, World, workThrough } from '../support/world.ts';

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
