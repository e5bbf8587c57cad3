import { describe, expect, test } from 'vitest';
import { as } from '../access/guarded.ts';
import { CHAT, GATHER, GRACE, reports, snapshot, WHO } from '../presence/support.ts';
import { bodies } from '../support/client.ts';
import { expectAllGivenBack, IN_RECEIPTS, overQuota, refusalIn, visit, worldWithQuota } from '../support/quotas.ts';
import { KIB, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const WITH_HISTORY = { destinations: [{ match: NEWS, history: { messages: 10_000 } }] };

describe('a page that only listens', () => {
  test('has no session at the leader, which sends each message to its edge once', async () => {
    const world = await World.open();
    const { linked, wire, connect } = await world.addEdge();
    const pages = [];
    for (const n of numbered(30)) pages.push(await connect({ login: `user${n}` }));
    for (const [n, page] of pages.entries()) await page.subscribe(n % 2 ? NEWS : '/topic/>');
    let streamBytes = 0;
    wire.on('data', (chunk) => (streamBytes += chunk.length));
    await world.send(NEWS, numbered(1, 10 * KIB));
    expect(pages.map(({ inbox }) => inbox.length)).toEqual(pages.map(() => 1));
    expect([linked.connections.size, world.core.memory.subscriptions.bytes]).toEqual([0, 0]);
    expect(Math.round(streamBytes / KIB)).toBe(10);
    for (const page of pages) page.socket.drop();
    await expectAllGivenBack(world);
  });

  test('gets its session back with its subscriptions, for whatever it sends next', async () => {
    const world = await World.open({ limits: { maxSubscriptions: 2 } });
    const page = await (await world.addEdge()).connect(IN_RECEIPTS);
    await page.subscribe(NEWS, { id: 'a', selector: 'n > 1', 'activemq.noLocal': true });
    expect(await refusalIn(page.subscribe('/topic/other', { id: 'a' }))).toBe('duplicate-subscription');
    await page.subscribe(NEWS, { id: 'b' });
    expect(await refusalIn(page.subscribe(NEWS, { id: 'c' }))).toBe('too-many-subscriptions');
    await page.unsubscribe('b');
    await page.send(NEWS, 'own', { n: 2 });
    for (const n of [1, 2]) await world.send(NEWS, `n${n}`, { n });
    expect(taken(page)).toEqual(['n2']);
  });

  test('keeps its session if it sends a frame while the leader offers to forget it', async () => {
    const world = await World.open();
    const { wire, connect } = await world.addEdge();
    const page = await connect();
    wire.stall();
    page.post('SUBSCRIBE', { id: 0, destination: NEWS });
    await world.settle();
    page.post('SEND', { destination: NEWS, receipt: 'sent' }, 'hello');
    await world.settle();
    wire.unstall();
    await page.receipt('sent');
    expect(taken(page)).toEqual(['hello']);
  });

  test('catches up from history and goes live with no gap or repeat, while its socket stalls', async () => {
    const world = await World.open(WITH_HISTORY);
    const { linked, connect } = await world.addEdge();
    const all = numbered(1500, KIB);
    await world.send(NEWS, all.slice(0, 1000));
    const page = await connect();
    page.socket.stall();
    page.post('SUBSCRIBE', { id: 0, destination: NEWS, since: 0 });
    await world.send(NEWS, all.slice(1000, 1200));
    page.socket.unstall();
    await world.send(NEWS, all.slice(1200, 1400));
    await world.send(NEWS, all.slice(1400));
    expect(bodies(page.inbox)).toEqual(all);
    expect(linked.connections.size).toBe(0);
  });

  test("is counted and listed among its topic's subscribers", async () => {
    const world = await World.open();
    const { connect } = await world.addEdge();
    for (const login of ['ann', 'bob', 'cy']) await (await connect({ login })).subscribe(NEWS, { selector: 'n > 0' });
    const topic = world.engine.topics.byName.get(NEWS);
    const listed = world.leader.subscribersOf(topic, 2);
    await world.settle();
    expect(topic.subscribers.size + topic.moreAtEdges).toBe(3);
    expect(await listed).toMatchObject(['ann', 'bob'].map((user) => ({ user, subscription: NEWS, selector: 'n > 0' })));
  });

  test('is closed alone if it is slow', async () => {
    const world = await World.open({ limits: { maxPendingBytes: 256 * KIB } });
    const { connect } = await world.addEdge();
    const [slow, quick] = [await connect(), await connect()];
    for (const page of [slow, quick]) await page.subscribe(NEWS);
    slow.socket.stall();
    for (const _ of numbered(20)) await world.send(NEWS, numbered(3, 10 * KIB));
    slow.socket.unstall();
    expect(await slow.refusal()).toMatchObject(refused('slow-consumer'));
    expect(quick.inbox).toHaveLength(60);
  });

  test("gets its own user's topic, whatever is in the name", async () => {
    const world = await worldWithQuota({});
    const { connect } = await world.addEdge();
    const pages = [await connect(await as('zoë')), await connect(await as('zoë/,%'))];
    for (const page of pages) await page.subscribe('/user/topic/alerts');
    await world.send('/user/zoë%2F%2C%25/topic/alerts', 'private');
    expect(pages.map(taken)).toEqual([[], ['private']]);
  });
});

test('the quota on subscriptions holds across all processes, and that on connections on each', async () => {
  const world = await worldWithQuota({ subscriptions: 3, connections: 1 });
  const [one, other] = [await world.addEdge(), await world.addEdge()];
  const pages = [await one.connect(await as('ann')), await other.connect(await as('ann'))];
  await expect(one.connect(await as('ann'))).rejects.toMatchObject(refused('too-many-connections'));
  await pages[0].subscribe('/topic/a,/topic/b');
  await pages[1].subscribe(NEWS);
  await expect((await visit(world)).subscribe(NEWS)).rejects.toMatchObject(overQuota('subscriptions'));
  const direct = await visit(world);
  await pages[1].disconnect();
  await direct.subscribe('/topic/c');
  one.wire.drop();
  await world.settle();
  await direct.subscribe('/topic/d,/topic/e');
  await expect(direct.subscribe('/topic/f')).rejects.toMatchObject(overQuota('subscriptions'));
  await expectAllGivenBack(world);
});

test('a user is online while connected at any process, and a lost edge takes its users offline', async () => {
  const world = await World.open();
  const [one, other] = [await world.addEdge(), await world.addEdge()];
  const online = await world.consumer('/topic/Hoofbeat.Advisory.user.online', { ack: 'auto' });
  const offline = await other.connect();
  await offline.subscribe('/topic/Hoofbeat.Advisory.user.offline');
  const tabs = [await other.connect({ login: 'ann' }), await world.connect({ login: 'ann' })];
  await one.connect({ login: 'ann' });
  for (const tab of tabs) await tab.disconnect();
  await world.advance(2 * GRACE);
  expect([reports(online), reports(offline)]).toEqual([[{ user: 'ann' }], []]);
  one.wire.drop();
  await world.advance(GRACE);
  expect(reports(offline)).toEqual([{ user: 'ann' }]);
});

test("a reload of the leader alone gives presence to a topic's present listeners", async () => {
  const world = await World.open();
  const { wire, connect } = await world.addEdge();
  const ann = await connect({ login: 'ann' });
  await ann.subscribe(CHAT);
  await world.reload({ destinations: [{ match: CHAT, presence: 'names' }] });
  const watcher = await world.consumer(WHO, { ack: 'auto' }, { login: 'bob' });
  await world.send(CHAT, 'hello');
  expect([reports(watcher), taken(ann)]).toEqual([[snapshot(['ann'])], ['hello']]);
  wire.drop();
  await world.advance(GRACE + GATHER);
  expect(reports(watcher)).toEqual([{ joined: [], left: ['ann'], count: 0 }]);
});
