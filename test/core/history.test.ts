import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { RETROACTIVE, visit } from '../support/history.ts';
import { KIB, LITTLE_MEMORY, NEWS, numbered, taken, World, workThrough } from '../support/world.ts';

const KEEPING = { history: { messages: 3, maxAge: 60_000 } };

describe('activemq.retroactive', () => {
  test('gives all that is kept, and only to those who ask', async () => {
    const world = await World.with(KEEPING);
    await world.send(NEWS, numbered(5));
    expect(bodies(await world.drain(NEWS, RETROACTIVE))).toEqual(['2', '3', '4']);
    expect(await visit(world)).toMatchObject({ got: [], recovered: undefined });
  });

  test('history is off by default, and a reload turns it on and off', async () => {
    const world = await World.open();
    const reader = await world.consumer(NEWS);
    await world.send(NEWS, 'unkept');
    await world.reload({ destinations: [{ match: NEWS, ...KEEPING }] });
    await reader.send(NEWS, 'kept');
    expect(bodies(await world.drain(NEWS, RETROACTIVE))).toEqual(['kept']);
    await world.reload({});
    expect(await world.drain(NEWS, RETROACTIVE)).toEqual([]);
  });

  test('leaves out what is too old, has expired, was aborted or is not selected', async () => {
    const world = await World.with({ history: { messages: 10, maxAge: 60_000 } });
    const sender = await world.connect();
    await sender.send(NEWS, 'too old');
    await world.advance(30_000);
    await sender.send(NEWS, 'expired', { expiration: 1000 });
    await sender.send(NEWS, 'not selected', { secret: 1 });
    for (const end of ['abort', 'commit'] as const) {
      const tx = await sender.begin();
      await sender.send(NEWS, end, tx);
      await sender[end](tx);
    }
    await world.advance(30_001);
    expect(bodies(await world.drain(NEWS, { ...RETROACTIVE, selector: 'secret IS NULL' }))).toEqual(['commit']);
  });

  test('keeps to the prefetch, with live messages behind', async () => {
    const world = await World.with(KEEPING);
    await world.send(NEWS, ['a', 'b', 'c']);
    const page = await world.consumer(NEWS, { ...RETROACTIVE, 'prefetch-count': 1 });
    await world.send(NEWS, numbered(4));
    expect(bodies(page.inbox)).toEqual(['a']);
    expect(bodies(await workThrough(page))).toEqual(['a', 'b', 'c', ...numbered(4)]);
  });
});

describe('last-message-id', () => {
  test('gives what came after a position or a message', async () => {
    const world = await World.with(KEEPING);
    await world.send(NEWS, 'before');
    const { position } = await visit(world);
    expect(await visit(world, position)).toMatchObject({ recovered: 'true', got: [] });
    await world.send(NEWS, ['a', 'b']);
    const second = await visit(world, position);
    expect(second).toMatchObject({ recovered: 'true', got: ['a', 'b'] });
    await world.send(NEWS, ['c', 'd', 'e']);
    expect(await visit(world, second.last)).toMatchObject({ recovered: 'true', got: ['c', 'd', 'e'] });
  });

  test('a position from before the topic had any message will do', async () => {
    const world = await World.with(KEEPING);
    const { position } = await visit(world);
    await world.advance(30_000);
    await world.send(NEWS, 'first');
    expect(await visit(world, position)).toMatchObject({ recovered: 'true', got: ['first'] });
  });

  test("the position in a catch-up's receipt skips nothing, if the page is lost before its messages", async () => {
    const world = await World.with(KEEPING);
    const first = await visit(world);
    await world.send(NEWS, 'missed');
    const { position } = await visit(world, first.position);
    expect((await visit(world, position)).got).toEqual(['missed']);
  });

  test.each<[string, (world: World) => Promise<unknown>, string[]]>([
    ['newer ones pushed some out', (world) => world.send(NEWS, ['a', 'b', 'c']), ['a', 'b', 'c']],
    ['some grew too old', (world) => world.advance(200_000), []],
  ])('says recovered:false, with all that is kept, if %s', async (_, lose, got) => {
    const world = await World.with(KEEPING);
    const { position } = await visit(world);
    await world.send(NEWS, 'lost');
    await lose(world);
    const gap = await visit(world, position);
    expect(gap).toMatchObject({ recovered: 'false', got });
    expect(await visit(world, gap.last)).toMatchObject({ recovered: 'true', got: [] });
  });

  test.each(['nonsense', '0', '9'.repeat(40), '-1'])('and if the id is the unknown %j', async (id) => {
    const world = await World.with(KEEPING);
    await world.send(NEWS, 'kept');
    expect(await visit(world, id)).toMatchObject({ recovered: 'false', got: ['kept'] });
  });

  test('and if a topic without history had a message meanwhile', async () => {
    const world = await World.open();
    const { position } = await visit(world);
    await world.send(NEWS, 'lost');
    expect(await visit(world, position)).toMatchObject({ recovered: 'false', got: [] });
  });

  test('under a wildcard merges the topics in order, and minds only their gaps', async () => {
    const world = await World.with(KEEPING);
    const { position } = await visit(world, undefined, '/topic/n.*');
    for (const name of ['n.a', 'n.b', 'n.a', 'n.c']) await world.send(`/topic/${name}`, name);
    await world.send('/topic/other', numbered(5));
    const second = await visit(world, position, '/topic/n.*');
    expect(second).toMatchObject({ recovered: 'true', got: ['n.a', 'n.b', 'n.a', 'n.c'] });
    await world.send('/topic/n.b', numbered(4));
    expect((await visit(world, second.last, '/topic/n.*')).recovered).toBe('false');
  });

  test('skips no message that was sent before its id but committed or due after it', async () => {
    const world = await World.with(KEEPING);
    const [sender, page] = [await world.connect(), await world.consumer(NEWS)];
    const tx = await sender.begin();
    await sender.send(NEWS, 'committed', tx);
    await sender.send(NEWS, 'scheduled', { AMQ_SCHEDULED_DELAY: 1000 });
    await sender.send(NEWS, 'seen');
    const seen = (await page.receive()).headers['message-id'];
    await sender.commit(tx);
    await world.advance(1000);
    expect(await visit(world, seen)).toMatchObject({ recovered: 'true', got: ['committed', 'scheduled'] });
  });

  test('reports a gap after the id of a message that overtook one with history', async () => {
    const world = await World.open({ destinations: [{ match: NEWS, ...KEEPING }] });
    const both = `${NEWS},/topic/plain`;
    const [slow, quick, page] = [await world.connect(), await world.connect(), await world.consumer(both)];
    world.disk.writes.hold();
    slow.post('SEND', { destination: NEWS }, 'slow');
    await world.settle();
    quick.post('SEND', { destination: '/topic/plain' }, 'quick');
    await world.settle();
    world.disk.writes.release();
    await slow.sync();
    expect(bodies(page.inbox)).toEqual(['quick', 'slow']);
    expect(await visit(world, page.inbox[0].headers['message-id'], both)).toMatchObject({
      recovered: 'false',
      got: ['slow'],
    });
  });

  test('gives none twice and skips none while the receipt waits for the disk', async () => {
    const world = await World.with({ history: { messages: 100 } });
    const [{ position }, page, sender] = [await visit(world), await world.connect(), await world.connect()];
    await sender.send(NEWS, '0');
    world.disk.writes.hold();
    page.post('SEND', { destination: '/queue/slow' });
    page.post('SUBSCRIBE', { destination: NEWS, id: 1, receipt: 1, 'last-message-id': position });
    await world.settle();
    sender.post('SEND', { destination: NEWS }, '1');
    await world.settle();
    world.disk.writes.release();
    await sender.send(NEWS, '2');
    expect(taken(page)).toEqual(numbered(3));
  });

  test('what is not persistent gives way when memory is short, and says so', async () => {
    const world = await World.with({ history: { messages: 10_000 } }, LITTLE_MEMORY);
    const { position } = await visit(world);
    await world.send(NEWS, numbered(1000, 4 * KIB), { persistent: false });
    const { recovered, got } = await visit(world, position);
    expect([recovered, got.at(-1)?.trim()]).toEqual(['false', '999']);
    expect(got.length).toBeLessThan(256);
  });
});

test("a user's topics keep 100 messages for five minutes, for that user", async () => {
  const world = await World.open();
  await world.send('/user/ann/topic/alerts', numbered(101));
  await world.send('/user/bob/topic/alerts', "bob's");
  const kept = async () => (await visit(world, undefined, '/user/topic/>', RETROACTIVE)).got;
  await world.advance(299_000);
  expect(await kept()).toEqual(numbered(101).slice(1));
  await world.advance(2000);
  expect(await kept()).toEqual([]);
});

test("a wildcard's catch-up takes in the topic that is named by its stem alone", async () => {
  const world = await World.with({ history: { messages: 5 } });
  for (const name of ['a', 'a.b', 'ab']) await world.send(`/topic/${name}`, name);
  const messages = await world.drain('/topic/a.>', { 'activemq.retroactive': true });
  expect(messages.map(({ body }) => String(body))).toEqual(['a', 'a.b']);
});
