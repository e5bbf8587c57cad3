import { describe, expect, test, vi } from 'vitest';
import { KeyPrefix } from '../../src/journal/keys.ts';
import type { Fields, Received } from '../support/client.ts';
import { DLQ, JOBS, KIB, labels, numbered, World } from '../support/world.ts';

const TOPIC = '/topic/VirtualTopic.x';
const QUEUES = ['a', 'b'].map((name) => `/queue/Consumer.${name}.VirtualTopic.x`);

// A body is stored with its headers up to 4 KiB, and apart from them beyond that.
describe.each([0, 4 * KIB, 4 * KIB + 1, 300 * KIB])(
  'a body of %i bytes stays whole, and then leaves the disk,',
  (size) => {
    const body = Buffer.alloc(size, Buffer.of(0, 255, 10, 10, 7));

    async function sent(destination: string, fields: Fields = {}) {
      const world = await World.with({ deadLetter: { processNonPersistent: true } });
      await world.drain(QUEUES.join());
      await (await world.connect()).send(destination, body, fields);
      return world;
    }

    async function expectCopies(world: World, messages: Received[], count: number) {
      expect(messages.map(({ bytes }) => bytes.equals(body))).toEqual(Array(count).fill(true));
      expect(await world.storedBytes()).toBeLessThan(KIB);
    }

    test('through a retry, a crash and a browser', async () => {
      const world = await sent(JOBS);
      const worker = await world.consumer(JOBS, {}, { 'accept-version': '1.0' });
      await worker.nack(worker.inbox[0]);
      await world.crash();
      await world.advance(1000);
      const [copy] = await world.drain(JOBS, { browser: true });
      await expectCopies(world, [worker.inbox[0], copy, ...(await world.drain(JOBS))], 3);
    });

    test.each([
      [true, 0],
      [false, 0],
      [false, 10_000],
    ])('when one of its copies dies (persistent:%s, after %i)', async (persistent, ms) => {
      const world = await sent(TOPIC, { persistent });
      await world.advance(ms);
      const worker = await world.consumer(QUEUES[0]);
      await worker.nack(await worker.receive(), { requeue: false });
      await world.crash();
      await expectCopies(world, [...(await world.drain(QUEUES[1])), ...(await world.drain(DLQ))], persistent ? 2 : 1);
    });

    test('when all of its copies expire', async () => {
      const world = await sent(`${JOBS},${TOPIC}`, { expiration: 1000 });
      await world.advance(3000);
      await world.crash();
      await expectCopies(world, await world.drain(DLQ), 3);
    });

    test('when it is repeated', async () => {
      const world = await sent(TOPIC, { AMQ_SCHEDULED_PERIOD: 1000, AMQ_SCHEDULED_REPEAT: 1 });
      await world.crash();
      await world.advance(3000);
      await expectCopies(world, [...(await world.drain(QUEUES[0])), ...(await world.drain(QUEUES[1]))], 4);
    });

    test('or just leaves it, if it was not persistent at a crash', async () => {
      const world = await sent(`${JOBS},${TOPIC}`, { persistent: false });
      await world.advance(10_000);
      await world.crash();
      await expectCopies(world, await world.drain('/queue/>'), 0);
    });
  },
);

test.each([0, 10_000])(
  'a thousand shared bodies are swept in a few reads, and only those with no holder (after %i)',
  async (ms) => {
    const world = await World.open();
    await world.drain(QUEUES.join());
    for (const isEarly of [true, false, true, false]) await world.send(TOPIC, numbered(250, KIB), { isEarly });
    await world.advance(ms);
    const read = vi.spyOn(world.store, 'read');
    await world.drain(QUEUES[0]);
    await world.drain(QUEUES[1], { selector: 'isEarly' });
    await world.advance(10_000);
    expect(read.mock.calls.filter(([{ from }]) => from.startsWith(KeyPrefix.holders)).length).toBeLessThan(20);
    expect([...world.disk.entries.keys()].filter((key) => key.startsWith(KeyPrefix.bodies))).toHaveLength(500);
    expect(labels(await world.drain(QUEUES[1]))).toEqual([...numbered(250), ...numbered(250)]);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  },
);

test('a shared body leaves the disk even if a crash forgets its last holder', async () => {
  const world = await World.open();
  await world.advance(10_000);
  await (await world.connect()).send(`${JOBS},/temp-queue/copy`, Buffer.alloc(300 * KIB));
  await world.drain(JOBS);
  await world.advance(2500);
  await world.crash('keep');
  expect(await world.storedBytes()).toBeLessThan(KIB);
});
