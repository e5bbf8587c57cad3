import { describe, expect, test } from 'vitest';
import { KeyPrefix } from '../../src/journal/keys.ts';
import { checkStoreIsWhole } from '../simulation/checks/leftovers.ts';
import { bodies } from '../support/client.ts';
import { RETROACTIVE, visit } from '../support/history.ts';
import { JOBS, KIB, labels, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const KEEPING = { history: { messages: 100 } };
const VOLATILE = { persistent: false };
const DAY_MS = 24 * 3600_000;
const kept = async (world: World, topic = NEWS) => (await visit(world, undefined, topic, RETROACTIVE)).got;
const keysOf = (world: World) => [...world.disk.entries.keys()].filter((key) => !key.startsWith(KeyPrefix.state));

describe.each(['restart', 'crash'] as const)('across a %s', (stop) => {
  test('positions and messages hold, in order whatever their priority or size', async () => {
    const world = await World.with(KEEPING);
    const { position } = await visit(world);
    await world.send(NEWS, 'a', { priority: 0 });
    const first = await visit(world, position);
    await world.send(NEWS, 'b'.padEnd(20 * KIB), { priority: 9 });
    await world[stop]();
    await world.send(NEWS, 'c');
    await world[stop]();
    const again = await visit(world, position);
    expect([again.recovered, again.got.map((body) => body.trim())]).toEqual(['true', ['a', 'b', 'c']]);
    expect((await visit(world, first.last)).got).toHaveLength(2);
    await checkStoreIsWhole(world.disk);
  });

  test('a position that was given out after the last write skips nothing', async () => {
    const world = await World.open({ destinations: [{ match: NEWS, ...KEEPING }] });
    await world.send('/topic/plain', numbered(50));
    const { position } = await visit(world);
    await world[stop]();
    await world.send(NEWS, 'new');
    expect(await visit(world, position)).toMatchObject({ recovered: 'true', got: ['new'] });
  });

  test('a message that was only in memory is reported as a gap, on its own topic alone', async () => {
    const world = await World.with(KEEPING);
    const { position } = await visit(world);
    await world.send(NEWS, 'stored');
    await world.send(NEWS, 'in memory', VOLATILE);
    await world.send('/topic/other', 'stored');
    expect(await visit(world, position)).toMatchObject({ recovered: 'true', got: ['stored', 'in memory'] });
    await world[stop]();
    expect(await visit(world, position)).toMatchObject({ recovered: 'false', got: ['stored'] });
    expect(await visit(world, position, '/topic/other')).toMatchObject({ recovered: 'true', got: ['stored'] });
    expect((await visit(world, (await visit(world)).position)).recovered).toBe('true');
  });

  test.each([
    ['/topic/price.*', 'true'],
    ['/user/topic/>', 'true'],
    ['/topic/>', 'false'],
    ['/topic/price.*.*', 'false'],
    ['/topic/plain', 'false'],
  ])('%s has recovered:%s, since only a history can vouch for a topic', async (topic, recovered) => {
    const destinations = [
      { match: '/topic/price.>', ...KEEPING },
      { match: '/topic/price.*.raw', history: { messages: 0 } },
    ];
    const world = await World.open({ destinations });
    const { position } = await visit(world, undefined, topic);
    await world[stop]();
    expect((await visit(world, position, topic)).recovered).toBe(recovered);
  });

  test('a time when history was off is a gap', async () => {
    const world = await World.with(KEEPING);
    const { position } = await visit(world);
    await world.reload({});
    await world.send(NEWS, 'unkept');
    await world.reload({ destinations: [{ match: NEWS, ...KEEPING }] });
    await world[stop]();
    expect((await visit(world, position)).recovered).toBe('false');
  });

  test('each topic has its last value', async () => {
    const world = await World.with({ history: { messages: 1 } });
    for (const price of numbered(3))
      for (const name of ['oats', 'hay']) await world.send(`/topic/p.${name}`, name + price);
    await world[stop]();
    expect(await kept(world, '/topic/p.*')).toEqual(['oats2', 'hay2']);
  });
});

test('a message is neither shown nor kept if a crash comes before its write', async () => {
  const world = await World.with(KEEPING);
  const [page, sender] = [await world.consumer(NEWS), await world.connect()];
  world.disk.writes.hold();
  sender.post('SEND', { destination: NEWS, receipt: 1 }, 'unconfirmed');
  await world.settle();
  expect(taken(page)).toEqual([]);
  const crashed = world.crash();
  world.disk.writes.release();
  await crashed;
  expect(await kept(world)).toEqual([]);
});

test("another store's ids are unknown", async () => {
  const [one, other] = [await World.with(KEEPING), await World.with(KEEPING)];
  other.random = () => 0.5;
  await other.restart();
  await one.send(NEWS, 'a');
  expect(await visit(one, (await visit(other)).position)).toMatchObject({ recovered: 'false', got: ['a'] });
});

test('what is not persistent never reaches the disk, and shares the limit with what is', async () => {
  const world = await World.with({ history: { messages: 3 } });
  for (const [at, body] of [...'abcde'].entries()) await world.send(NEWS, `body ${body}`, { persistent: at % 2 === 0 });
  await world.advance(10_000);
  expect(await kept(world)).toEqual(['body c', 'body d', 'body e']);
  expect([...world.disk.entries.values()].filter((value) => value.includes('body '))).toHaveLength(2);
});

describe('limits', () => {
  test('maxBytes keeps the newest that fit, with or without a count', async () => {
    const world = await World.with({ history: { maxBytes: 35 * KIB } });
    await world.send(NEWS, numbered(20, 10 * KIB));
    expect(labels(await world.drain(NEWS, RETROACTIVE))).toEqual(['17', '18', '19']);
  });

  test('the disk is given back with no one reading, and an empty history is forgotten after a day', async () => {
    const world = await World.with({ history: { messages: 2, maxAge: 60_000 } });
    const { position } = await visit(world);
    await world.send(NEWS, numbered(3000, 100));
    await world.send(NEWS, numbered(2, 10 * KIB));
    const { last } = await visit(world, position);
    await world.advance(5000);
    expect(world.core.history.totals).toMatchObject({ queues: 1, messages: 2 });
    await world.crash('forget', 60_000);
    expect(await world.storedBytes()).toBeLessThan(KIB);
    expect([(await visit(world, position)).recovered, (await visit(world, last)).recovered]).toEqual(['false', 'true']);
    world.clock.jump(DAY_MS);
    await world.advance(10_000);
    expect([keysOf(world), world.core.memory.history.bytes]).toEqual([[], 0]);
    await world.restart();
    expect((await visit(world, position)).recovered).toBe('false');
    await world.send(NEWS, 'new');
    expect((await visit(world, position)).recovered).toBe('false');
  });

  test('a history that a restart has emptied is forgotten too', async () => {
    const world = await World.with(KEEPING);
    await world.send(NEWS, 'a', VOLATILE);
    await world.restart();
    world.clock.jump(DAY_MS);
    await world.advance(10_000);
    expect(keysOf(world)).toEqual([]);
  });

  test('a reload that turns history off empties those that no one touches', async () => {
    const world = await World.with(KEEPING);
    for (const name of numbered(5)) await world.send(`/topic/t${name}`, ['a', 'b']);
    await world.reload({});
    await world.advance(3000);
    expect(world.core.history.totals.messages).toBe(0);
  });

  test('a send is refused when the disk is full, unless it stores nothing', async () => {
    const world = await World.with(KEEPING);
    await world.send(NEWS, 'a');
    await world.reload({ destinations: [{ match: NEWS, ...KEEPING }], limits: { minFreeDiskBytes: 2 ** 50 } });
    world.disk.freeBytes = KIB;
    await world.advance(10_000);
    await expect(world.send(NEWS, 'b')).rejects.toMatchObject(refused('disk-full'));
    await world.send(NEWS, 'c', VOLATILE);
    expect(await kept(world)).toEqual(['a', 'c']);
  });

  test("each user's history takes under 100 bytes, and new ones are refused when their share is full", async () => {
    const world = await World.open({ limits: { memoryBytes: 512 * KIB } });
    const sendToUsers = async (from: number, count: number) => {
      const sender = await world.connect();
      for (let n = from; n < from + count; n++) {
        sender.post('SEND', { destination: `/user/user${n}/topic/alerts` }, 'hello');
        if (n % 100 === 99) await sender.send('/user/user0/topic/alerts', 'again');
      }
    };
    await sendToUsers(0, 2000);
    expect(world.core.memory.history.bytes / 2000).toBeLessThan(100);
    await expect(sendToUsers(2000, 3000)).rejects.toMatchObject(refused('memory-full', 'history'));
    await world.send(JOBS, 'a queue can still be made');
  });
});

test('a dead letter that goes to a topic is in its history, with its large body', async () => {
  const deadLetter = { strategy: 'individual', useQueueForQueueMessages: false } as const;
  const world = await World.with({ ...KEEPING, deadLetter });
  await world.send(JOBS, 'job'.padEnd(20 * KIB));
  const worker = await world.consumer(JOBS);
  worker.post('NACK', { id: (await worker.receive()).headers.ack, requeue: false });
  await world.advance(10_000);
  await world.crash();
  expect(labels(await world.drain('/topic/ActiveMQ.DLQ.>', RETROACTIVE))).toEqual(['job']);
});

describe('a message that stores nothing and has no history', () => {
  test.each([
    [NEWS, 'auto'],
    [JOBS, 'auto'],
    [JOBS, 'client'],
  ])("to %s with ack:%s does not wait for another connection's flush", async (destination, ack) => {
    const world = await World.open();
    const [slow, quick, page] = [
      await world.connect(),
      await world.connect(),
      await world.consumer(destination, { ack }),
    ];
    world.disk.writes.hold();
    slow.post('SEND', { destination: '/queue/stored', receipt: 1 });
    await world.settle();
    for (const body of ['a', 'b']) quick.post('SEND', { destination, receipt: body, ...VOLATILE }, body);
    await world.settle();
    expect(taken(page)).toEqual(['a', 'b']);
  });

  test("waits for its own connection's earlier messages, and for no later write", async () => {
    const world = await World.open();
    const [sender, other] = [await world.connect(), await world.connect()];
    const page = await world.consumer(`${JOBS},${NEWS}`);
    world.disk.writes.delayMs = () => 10;
    sender.post('SEND', { destination: JOBS }, 'stored');
    await world.advance(5);
    other.post('SEND', { destination: '/queue/other', receipt: 1 });
    await world.settle();
    sender.post('SEND', { destination: NEWS }, 'plain');
    await world.settle();
    expect(taken(page)).toEqual([]);
    await world.advance(7);
    expect(bodies(page.inbox).sort()).toEqual(['plain', 'stored']);
  });

  test.each([undefined, 'r'])(
    "reaches its own connection's subscription, made with the receipt %s",
    async (receipt) => {
      const world = await World.open();
      const [slow, page] = [await world.connect(), await world.connect()];
      world.disk.writes.hold();
      slow.post('SEND', { destination: JOBS, receipt: 1 });
      await world.settle();
      page.post('SUBSCRIBE', { destination: NEWS, id: 1, receipt });
      page.post('SEND', { destination: NEWS }, 'own');
      await world.settle();
      world.disk.writes.release();
      await world.settle();
      expect(taken(page)).toEqual(['own']);
    },
  );
});
