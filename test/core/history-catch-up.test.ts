import { describe, expect, test, vi } from 'vitest';
import { Random } from '../simulation/random.ts';
import { bodies } from '../support/client.ts';
import { RETROACTIVE, visit } from '../support/history.ts';
import {
  KIB,
  LITTLE_MEMORY,
  labels,
  MIB,
  NEWS,
  numbered,
  type Peer,
  refused,
  World,
  workThrough,
} from '../support/world.ts';

const ALL = { history: { messages: 1_000_000 } };

/** Acknowledges up to `count` messages, one at a time, and gives their labels. */
async function take(world: World, page: Peer, count: number): Promise<string[]> {
  const got = [];
  for (await world.settle(); got.length < count && page.inbox.length > 0; await world.settle()) {
    for (const message of page.inbox.splice(0)) {
      page.post('ACK', { id: message.headers.ack });
      got.push(message.body.trimEnd());
    }
  }
  return got;
}

test('a history many times the size of memory is read at the pace of a page, while as much again is sent', async () => {
  const world = await World.with(ALL, LITTLE_MEMORY);
  const all = numbered(3000, 3 * KIB);
  await world.send(NEWS, all.slice(0, 1500));
  const page = await world.consumer(NEWS, { ...RETROACTIVE, 'prefetch-count': 20 });
  const got = await take(world, page, 100);
  await world.send(NEWS, all.slice(1500));
  expect(world.core.memory.usedBytes).toBeLessThan(MIB / 2);
  got.push(...(await take(world, page, Infinity)));
  await world.send(NEWS, 'live');
  got.push(...(await take(world, page, Infinity)));
  expect(got).toEqual([...numbered(3000), 'live']);
});

test.each([1, 2, 3, 4])(
  'over a wildcard and a composite, none comes twice, late or not at all (seed %i)',
  async (seed) => {
    const random = new Random(seed);
    const world = await World.open({
      destinations: [{ match: '/topic/n.>', ...ALL }],
      limits: { memoryBytes: 2 * MIB },
    });
    const { position } = await visit(world);
    const sender = await world.connect();
    let sent = 0;
    const send = async (count: number, plainShare: number) => {
      for (let n = 0; n < count; n++) {
        const kept = random.chance(0.5) ? '/topic/n.hot' : `/topic/n.${random.between(0, 80)}`;
        const destination = random.chance(plainShare) ? '/topic/plain' : kept;
        const bytes = random.chance(0.02) ? 6 * KIB : 200;
        sender.post('SEND', { destination, persistent: random.chance(0.9) }, String(sent++).padEnd(bytes));
      }
      await sender.send('/topic/n.not.matched', 'other');
      await world.advance(random.pick([0, 4000]));
    };
    await send(800, 0);
    const page = await world.connect();
    const fields = { 'last-message-id': position, ack: 'client-individual', 'prefetch-count': 30 };
    const receipt = await page.subscribe('/topic/n.hot,/topic/n.*,/topic/plain', fields);
    const got = [];
    for (let round = 0; round < 6; round++) {
      got.push(...(await take(world, page, random.between(1, 400))));
      await send(random.between(1, 300), 0.02);
    }
    got.push(...(await take(world, page, Infinity)));
    expect([receipt.headers.recovered, got]).toEqual(['true', numbered(sent)]);
    await page.disconnect();
    await sender.disconnect();
    expect(world.core.memory.usedBytes).toBe(world.core.memory.history.bytes);
  },
);

test('a page that history overtakes is closed before the gap, and told of it when it comes back', async () => {
  const world = await World.with({ history: { messages: 1000 } });
  await world.send(NEWS, numbered(1000, 2 * KIB));
  const page = await world.consumer(NEWS, { ...RETROACTIVE, 'prefetch-count': 250 });
  await world.send(NEWS, numbered(1000));
  await world.advance(3000);
  const got = [];
  for (await world.settle(); page.inbox.length > 0; await world.settle()) {
    for (const message of page.inbox.splice(0)) {
      if (!page.isClosed) page.post('ACK', { id: message.headers.ack });
      got.push(message);
    }
  }
  expect(await page.refusal()).toMatchObject(refused('slow-consumer', 'history'));
  expect(labels(got)).toEqual(numbered(got.length));
  expect((await visit(world, got.at(-1)?.headers['message-id'])).recovered).toBe('false');
  expect([...world.core.topics.byName.keys()]).toEqual([]);
});

test('last values that change while a slow page reads them are followed by the changes', async () => {
  const world = await World.with({ history: { messages: 1 } });
  const sender = await world.connect();
  const sendAll = async (round: string) => {
    for (const n of numbered(100)) await sender.send(`/topic/p.${n}`, `${n} ${round}`);
  };
  await sendAll('old');
  const page = await world.consumer('/topic/p.*', { ...RETROACTIVE, 'prefetch-count': 1 });
  await sendAll('new');
  await world.advance(3000);
  const got = bodies(await workThrough(page));
  expect([got[0], got.slice(-100)]).toEqual(['0 old', numbered(100).map((n) => `${n} new`)]);
});

test.each([1, 3])(
  'a wildcard over many topics with %i messages each takes a few reads for each message',
  async (each) => {
    const world = await World.with(ALL);
    const sender = await world.connect();
    for (const n of numbered(200 * each)) sender.post('SEND', { destination: `/topic/p.${Number(n) % 200}` }, n);
    await world.advance(5000);
    const reads = [vi.spyOn(world.store, 'read'), vi.spyOn(world.store, 'get')];
    expect((await visit(world, undefined, '/topic/p.*', RETROACTIVE)).got).toEqual(numbered(200 * each));
    expect(reads[0].mock.calls.length + reads[1].mock.calls.length).toBeLessThan(2 * 200 * each);
  },
);

test('the receipt of a catch-up keeps its place among the others, and noLocal holds', async () => {
  const world = await World.with(ALL);
  await world.send(NEWS, 'theirs');
  const page = await world.connect();
  page.post('SEND', { destination: NEWS, receipt: 'a' }, 'own');
  page.post('SUBSCRIBE', { destination: NEWS, id: 1, receipt: 'b', 'activemq.noLocal': true, ...RETROACTIVE });
  page.post('SEND', { destination: '/topic/other', receipt: 'c' });
  await world.settle();
  expect(page.frames.flatMap(({ headers }) => headers['receipt-id'] ?? [])).toEqual(['a', 'b', 'c']);
  expect(bodies(page.inbox)).toEqual(['theirs']);
});

describe('since', () => {
  test('starts at the first message of that millisecond, and its position skips what is older', async () => {
    const world = await World.with(ALL);
    await world.send(NEWS, numbered(3000));
    await world.advance(1);
    const since = world.clock.now();
    await world.send(NEWS, ['a', 'b']);
    await world.advance(5000);
    await world.send(NEWS, 'c', { persistent: false });
    const first = await visit(world, undefined, NEWS, { since });
    expect(first).toMatchObject({ recovered: undefined, got: ['a', 'b', 'c'] });
    expect(await visit(world, first.position)).toMatchObject({ recovered: 'true', got: ['a', 'b', 'c'] });
    expect((await visit(world, undefined, NEWS, { since: since + 1 })).got).toEqual(['c']);
    expect((await visit(world, undefined, NEWS, { since: since + 60_000 })).got).toEqual([]);
    expect((await visit(world, first.last, NEWS, { since: 0 })).got).toEqual([]);
  });

  test('must be a time', async () => {
    const page = await (await World.with(ALL)).connect();
    await expect(page.subscribe(NEWS, { since: 'yesterday' })).rejects.toMatchObject(refused('bad-header', 'since'));
  });
});
