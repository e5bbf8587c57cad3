import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { KeyPrefix } from '../../src/journal/keys.ts';
import { Reader } from '../../src/journal/reader.ts';
import {
  backlog,
  DLQ,
  JOBS,
  KIB,
  LITTLE_MEMORY,
  labels,
  NEWS,
  numbered,
  type Policy,
  World,
  workThrough,
} from '../support/world.ts';

const ALL = numbered(backlog().length);
const LARGE = numbered(180, 64 * KIB);
const DURABLE = { durable: true, 'auto-delete': false };

describe.each([
  ['as it was sent', async () => {}],
  ['after a crash', (world: World) => world.crash()],
])('a backlog far larger than memory, %s,', (_, disturb) => {
  async function filled(fill: (world: World) => Promise<unknown>, policy: Policy = {}) {
    const world = await World.with(policy, LITTLE_MEMORY);
    await fill(world);
    await disturb(world);
    return world;
  }
  const plain = (world: World) => world.send(JOBS, backlog());
  const consumed = async (world: World, destination = JOBS, fields = {}) =>
    labels(await workThrough(await world.consumer(destination, fields)));

  test('comes out whole and in order, with newer messages behind, and leaves the disk empty', async () => {
    const world = await filled(plain);
    const worker = await world.consumer(JOBS);
    await world.send(JOBS, 'newer', { persistent: false });
    expect(labels(await workThrough(worker))).toEqual([...ALL, 'newer']);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });

  test('can be browsed', async () => {
    const world = await filled(plain);
    const { inbox } = await world.consumer(JOBS, { browser: true, ack: 'auto' });
    expect(labels(inbox)).toEqual([...ALL, '']);
    expect(await consumed(world)).toEqual(ALL);
  });

  test('can be all in flight at once, and returns in order', async () => {
    const world = await filled((world) => world.send(JOBS, LARGE));
    const greedy = await world.consumer(JOBS);
    expect(greedy.inbox).toHaveLength(LARGE.length);
    await greedy.disconnect();
    expect(await consumed(world)).toEqual(numbered(LARGE.length));
  });

  test('can all fail in one transaction, and comes back in order', async () => {
    const world = await filled((world) => world.send(JOBS, LARGE));
    const worker = await world.consumer(JOBS);
    const tx = await worker.begin();
    await workThrough(worker, tx);
    await worker.abort(tx);
    await worker.disconnect();
    await disturb(world);
    await world.advance(1000);
    const again = await workThrough(await world.consumer(JOBS));
    expect(labels(again)).toEqual(numbered(LARGE.length));
    expect(again.filter(({ headers }) => headers.JMSXDeliveryCount !== '2')).toEqual([]);
  });

  test('lets a later, urgent message go first', async () => {
    const world = await filled(async (world) => {
      await world.send(JOBS, backlog(), { priority: 1 });
      await world.send(JOBS, backlog().reverse(), { priority: 2 });
      await world.send(JOBS, 'urgent', { priority: 9 });
    });
    expect(await consumed(world)).toEqual(['urgent', ...ALL.toReversed(), ...ALL]);
  });

  test('gives a selector its messages from any depth, and those only once', async () => {
    const world = await filled(async (world) => {
      await plain(world);
      await world.send(JOBS, 'deep', { needle: true });
      await plain(world);
      await world.send(JOBS, 'last', { needle: true });
    });
    const picky = await world.consumer(JOBS, { selector: 'needle' });
    await world.send(JOBS, 'new', { needle: true });
    await picky.nack(await picky.receive());
    await world.advance(1000);
    expect(labels(await workThrough(picky))).toEqual(['last', 'new', 'deep']);
    expect(await consumed(world)).toEqual([...ALL, ...ALL]);
  });

  test('of one group does not hide another group behind it, and stays in order', async () => {
    const world = await filled(async (world) => {
      await world.send(JOBS, backlog().slice(0, 1000), { JMSXGroupID: 'a' });
      await world.send(JOBS, ['b1', 'b2'], { JMSXGroupID: 'b' });
    });
    const worker = await world.consumer(JOBS);
    await worker.ack(worker.inbox[1]);
    await worker.ack(worker.inbox[2]);
    await worker.disconnect();
    expect(labels(worker.inbox)).toEqual(['0', 'b1', 'b2']);
    expect(labels((await world.consumer(JOBS, { ack: 'auto' })).inbox)).toEqual(numbered(1000));
  });

  test('expires all at once, each message once', async () => {
    const world = await filled(async (world) => {
      await world.send(JOBS, 'lasting');
      await world.send(JOBS, backlog(), { expiration: 5000 });
    });
    await world.advance(6500);
    expect((await consumed(world, DLQ)).sort()).toEqual(ALL.toSorted());
    expect(await consumed(world)).toEqual(['lasting']);
  });

  test('falls due all at once, in order', async () => {
    const world = await filled((world) => world.send(JOBS, backlog(), { AMQ_SCHEDULED_DELAY: 5000 }));
    await world.advance(6000);
    expect(await consumed(world)).toEqual(ALL);
  });

  test('waits for each durable subscriber and virtual queue', async () => {
    const [topic, queue] = ['/topic/VirtualTopic.x', '/queue/Consumer.A.VirtualTopic.x'];
    const world = await filled(async (world) => {
      await world.drain(topic, DURABLE);
      await world.drain(queue);
      await world.send(topic, backlog());
    });
    expect([await consumed(world, topic, DURABLE), await consumed(world, queue)]).toEqual([ALL, ALL]);
    expect(await world.storedBytes()).toBeLessThan(2 * KIB);
  });

  test('goes with its durable subscription, even if a crash comes between', async () => {
    const world = await filled(async (world) => {
      await world.drain(NEWS, DURABLE);
      await world.send(NEWS, backlog());
    });
    await (await world.connect()).unsubscribe(NEWS, DURABLE);
    await disturb(world);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });

  test('spread over many queues reaches one wildcard, each in order', async () => {
    const world = await filled(async (world) => {
      for (const n of numbered(50)) await world.send(`q.${n}`, numbered(60, 4 * KIB));
    });
    const all = await workThrough(await world.consumer('q.*'));
    expect(all).toHaveLength(3000);
    expect(labels(all.filter(({ headers }) => headers.destination === '/queue/q.42'))).toEqual(numbered(60));
  });

  test('still counts towards maxMessages', async () => {
    const world = await filled(plain, { maxMessages: ALL.length + 1 });
    await world.send(JOBS, 'fits');
    await expect(world.send(JOBS, 'too many')).rejects.toMatchObject({ code: 'destination-full' });
  });
});

describe('messages that are not persistent', () => {
  async function spilled() {
    const world = await World.open(LITTLE_MEMORY);
    await world.send(JOBS, 'first');
    await world.send(JOBS, backlog(), { persistent: false });
    await world.send(JOBS, 'last');
    return world;
  }

  test('go to disk when memory is full, and keep their place', async () => {
    const world = await spilled();
    expect(await world.storedBytes()).toBeGreaterThan(10_000 * KIB);
    const all = await workThrough(await world.consumer(JOBS));
    expect(labels(all)).toEqual(['first', ...ALL, 'last']);
    expect(all.filter(({ headers }) => headers.persistent)).toHaveLength(2);
  });

  test.each(['crash', 'restart'] as const)('still do not outlive a %s', async (stop) => {
    const world = await spilled();
    await world[stop]();
    expect(labels(await workThrough(await world.consumer(JOBS)))).toEqual(['first', 'last']);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });

  test('are cleared from many queues with one page in memory at a time', async () => {
    const world = await World.open();
    const queues = numbered(40).map((n) => `${JOBS}.${n}`);
    await world.send(queues.join(), numbered(5, KIB), { persistent: false });
    expect(await world.storedBytes()).toBeGreaterThan(40 * KIB);
    const { page } = Reader.prototype;
    const pages = { now: 0, most: 0 };
    onTestFinished(() => void vi.restoreAllMocks());
    vi.spyOn(Reader.prototype, 'page').mockImplementation(function (this: Reader, ...range) {
      if (range[0][0] !== KeyPrefix.messagesOf(0)[0]) return page.apply(this, range);
      pages.most = Math.max(pages.most, ++pages.now);
      return page.apply(this, range).finally(() => pages.now--);
    });
    await world.crash();
    expect(await world.storedBytes()).toBeLessThan(KIB);
    expect(pages.most).toBe(1);
  });

  test('come back whole from a consumer that held more than fits', async () => {
    const world = await World.open(LITTLE_MEMORY);
    const greedy = await world.consumer(JOBS, { 'prefetch-count': ALL.length });
    await world.send(JOBS, backlog(), { persistent: false });
    await greedy.disconnect();
    expect(labels(await workThrough(await world.consumer(JOBS)))).toEqual(ALL);
  });
});

test('on a slow disk, what is read comes neither twice nor out of order, while more is sent and taken', async () => {
  const world = await World.open(LITTLE_MEMORY);
  await world.send(JOBS, backlog().slice(0, 1500));
  const [sender, worker] = [await world.connect(), await world.consumer(JOBS, { 'prefetch-count': 100 })];
  const unsent = backlog().slice(1500);
  const done: string[] = [];
  world.disk.reads.delayMs = () => 7;
  world.disk.writes.delayMs = () => 3;
  for (let round = 0; round < 5000 && done.length < ALL.length; round++) {
    for (const body of unsent.splice(0, 10)) sender.post('SEND', { destination: JOBS }, body);
    for (const { headers } of worker.inbox) worker.post('ACK', { id: headers.ack });
    done.push(...labels(worker.inbox.splice(0)));
    await world.advance(2);
  }
  expect(done).toEqual(ALL);
});
