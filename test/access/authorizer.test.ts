import { createServer, type RequestListener } from 'node:http';
import { json } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { settingsFrom } from '../../src/config/load.ts';
import { operate, problem } from '../admin/support.ts';
import { listening } from '../broker/support.ts';
import type { Fields } from '../support/client.ts';
import { durable, expectAllGivenBack, IN_RECEIPTS, loggedReasons, refusalIn } from '../support/quotas.ts';
import { attempts, JOBS, numbered, refused, taken, World } from '../support/world.ts';
import { AS_ADMIN, as, FORBIDDEN, guarded } from './guarded.ts';

const ROOM = '/topic/room.7';
const UNAVAILABLE = refused('authorization-unavailable');
const SECRET = 'only the broker and the application know this';
const rules = [
  { match: JOBS, read: ['everyone'], write: ['everyone'] },
  { match: '/topic/room.{rooms}', read: ['everyone'] },
];
const yes = (ttl?: number) => () => ({ allow: true, ttl });
const no = () => ({ allow: false });
const never = () => new Promise(() => {});

/** An application whose `answer` a test may replace. */
async function setUp(answer, match = ['/topic/>', '/queue/>', '/user/queue/>']) {
  const app = { answer, asked: [] };
  const url = (question) => {
    app.asked.push(question);
    return app.answer(question);
  };
  const config = guarded({ anonymous: true, rules, authorize: { match, url } });
  config.destinations = [{ match: '/topic/room.*', presence: 'names' }];
  const world = await World.open(config);
  const page = async (claims = {}, fields: Fields = {}, user = 'ann') =>
    world.connect({ ...(await as(user, claims)), 'client-id': 'page', ...fields });
  const after = (ms: number, then) => (question) =>
    new Promise((resolve) => world.clock.after(ms, () => resolve(then(question))));
  return { world, app, config, page, after, names: () => app.asked.map(({ destination }) => destination) };
}
const renew = async (client, claims: object) => client.send('/auth/renew', (await as('ann', claims)).passcode);

test('it is told who wants what, under our own name for it', async () => {
  const { world, app, page } = await setUp(yes());
  const ann = await page({ plan: 'gold' });
  await ann.subscribe('/exchange/amq.topic/room.7?consumer.exclusive=true');
  await (await world.connect()).send('/user/bob/queue/chat');
  expect(app.asked).toEqual([
    { user: 'ann', groups: ['everyone'], claims: { sub: 'ann', plan: 'gold' }, action: 'read', destination: ROOM },
    { user: null, groups: ['anonymous'], claims: {}, action: 'write', destination: '/user/bob/queue/chat' },
  ]);
});

test.each([
  '/topic/room.*',
  '/topic/room.#',
  '/exchange/amq.topic/#',
  `${ROOM},/topic/room.>`,
  '/queue/Consumer.a.VirtualTopic.*',
  '/topic/Hoofbeat.Advisory.user.online',
  '/queue/ActiveMQ.DLQ',
  '/topic/ActiveMQ.DLQ',
  '/amq/queue/ActiveMQ.DLQ.User',
  '/user/bob/queue/chat',
])('one that says yes to everything is not asked about %s', async (destination) => {
  const { app, page } = await setUp(yes());
  await expect((await page()).subscribe(destination)).rejects.toMatchObject(FORBIDDEN);
  expect(app.asked).toEqual([]);
});

test('nor about what a rule allows, or what is outside its patterns', async () => {
  const { app, page } = await setUp(yes(), ['/topic/room.*', '/queue/Consumer.>']);
  const ann = await page({ rooms: 7 }, IN_RECEIPTS);
  const names = [ROOM, '/topic/other', '/queue/Consumer.a.VirtualTopic.x'];
  const refusals = await Promise.all(names.map((name) => refusalIn(ann.subscribe(name))));
  expect([refusals, app.asked]).toEqual([[undefined, 'forbidden', 'forbidden'], []]);
});

test.each([`${ROOM},/topic/VirtualTopic.secret`, '/queue/Consumer.a.VirtualTopic.secret'])(
  'each name behind %s needs its own yes',
  async (destination) => {
    const { world, page } = await setUp((question) => ({
      allow: question.destination !== '/topic/VirtualTopic.secret',
    }));
    const watcher = await world.consumer(ROOM, {}, AS_ADMIN);
    await expect((await page()).subscribe(destination)).rejects.toMatchObject(FORBIDDEN);
    await expect((await page()).send(destination, 'smuggled')).rejects.toMatchObject(FORBIDDEN);
    expect(taken(watcher)).toEqual([]);
  },
);

test('a queue that it allows can be browsed and consumed, also after a reload, which asks nothing', async () => {
  const { world, config, page, names } = await setUp(yes());
  await world.send('/queue/mine', 'a');
  const ann = await page();
  await ann.subscribe('/queue/mine', { id: 'look', browser: true });
  await world.settle();
  await ann.subscribe('/queue/mine');
  await world.reload(config);
  await world.send('/queue/mine', 'b');
  expect([taken(ann), names()]).toEqual([['a', '', 'a', 'b'], ['/queue/mine']]);
});

describe('it remembers', () => {
  test.each([
    [60_000, yes()],
    [5000, yes(5000)],
    [24 * 3600_000, yes(1e300)],
    [1000, no],
  ])('for %i ms, over connections', async (ms, answer) => {
    const { world, app, page } = await setUp(answer);
    const ann = await page({}, IN_RECEIPTS);
    await ann.send(ROOM);
    await world.advance(ms - 1);
    await (await page({}, IN_RECEIPTS)).send(ROOM);
    expect(app.asked).toHaveLength(1);
    await world.advance(1);
    await ann.send(ROOM);
    expect(app.asked).toHaveLength(2);
  });

  test('a yes for no other user, token, action or name', async () => {
    const { app, page } = await setUp(yes());
    await (await page()).send(ROOM);
    app.answer = no;
    await expect((await page({}, {}, 'bob')).send(ROOM)).rejects.toMatchObject(FORBIDDEN);
    await expect((await page({ jti: 2 })).send(ROOM)).rejects.toMatchObject(FORBIDDEN);
    await expect((await page()).subscribe(ROOM)).rejects.toMatchObject(FORBIDDEN);
    await expect((await page()).send('/queue/room.7')).rejects.toMatchObject(FORBIDDEN);
  });

  test('nothing with a ttl of 0, which still lets the frame through', async () => {
    const { world, app, page } = await setUp(yes(0));
    const ann = await page();
    await ann.sendAll('/queue/a,/queue/b', ['1', '2'], { 'idempotency-key': 'once' });
    expect([await world.waiting('/queue/b'), app.asked.length]).toEqual([['1'], 4]);
  });

  test('only so much', async () => {
    const { world, app } = await setUp(yes());
    const { authorizer } = world.connections.context.access;
    const about = (n: number) => authorizer.question({ user: 'ann', groups: [] }, 'read', String(n).padEnd(100_000));
    for (const n of [...numbered(200).keys(), 199]) await authorizer.answer(about(n));
    expect([app.asked.length, authorizer.recall(about(0))]).toEqual([200, undefined]);
  });
});

describe('while it is slow', () => {
  test("a connection's frames keep their order, and others go on", async () => {
    const { world, app, page, after } = await setUp(never);
    app.answer = after(2999, yes());
    const watcher = await world.consumer(`/queue/mine,${JOBS}`, {}, AS_ADMIN);
    const ann = await page();
    for (const destination of ['/queue/mine', JOBS]) ann.post('SEND', { destination }, destination);
    await world.send(JOBS, 'of another');
    await world.advance(2999);
    expect(taken(watcher)).toEqual(['of another', '/queue/mine', JOBS]);
  });

  test('a yes after three seconds counts for nothing', async () => {
    const { world, app, page, after } = await setUp(never);
    app.answer = after(3001, yes());
    const ann = await page();
    ann.post('SEND', { destination: '/queue/mine' });
    await world.advance(4000);
    expect(await ann.refusal()).toMatchObject(UNAVAILABLE);
    app.answer = no;
    await expect((await page()).send('/queue/mine')).rejects.toMatchObject(FORBIDDEN);
    expect(await world.waiting('/queue/mine')).toEqual([]);
  });

  test('a user has four questions in flight, the same one is asked once, and other users do not wait', async () => {
    const { world, app, page, after } = await setUp(never);
    app.answer = after(100, yes());
    const tabs = [await page(), await page(), await page()];
    const rooms = numbered(10).map((n) => `/topic/room.${n}`);
    for (const tab of tabs) tab.post('SUBSCRIBE', { id: 1, destination: rooms.join() });
    (await page({}, {}, 'bob')).post('SUBSCRIBE', { id: 1, destination: ROOM });
    await world.settle();
    expect(app.asked.map(({ user }) => user)).toEqual(['ann', 'ann', 'ann', 'ann', 'bob']);
    await world.advance(300);
    await world.send(ROOM, 'hello');
    expect([tabs.flatMap(taken).length, app.asked.length]).toEqual([3, 11]);
  });

  test('questions that time out free their turns, and those who left hold nothing', async () => {
    const { world, app, page } = await setUp(never);
    const ann = await page();
    ann.post('SEND', { destination: numbered(20).join() }, 'x'.repeat(10_000));
    await world.settle();
    ann.socket.destroy();
    await expectAllGivenBack(world);
    app.answer = yes();
    expect((await (await page()).subscribe(ROOM)).command).toBe('RECEIPT');
  });

  test('a reload that takes the name away beats its yes', async () => {
    const { world, app, page, after } = await setUp(never);
    app.answer = after(100, yes());
    const ann = await page();
    ann.post('SUBSCRIBE', { id: 1, destination: ROOM });
    await world.settle();
    await world.reload(guarded({ rules }));
    await world.advance(100);
    expect(await ann.refusal()).toMatchObject(FORBIDDEN);
  });

  test.each(['SEND', 'COMMIT'])("at the %s, a transaction's deliveries wait, and spend no retry", async (when) => {
    const { world, app, page } = await setUp(yes(0));
    const fail = () => Promise.reject(new Error('down'));
    await world.send(JOBS, 'job');
    const ann = await page({}, IN_RECEIPTS);
    await ann.subscribe(JOBS, { ack: 'client-individual' });
    const tx = await ann.begin();
    await ann.ack(await ann.receive(), tx);
    if (when === 'SEND') app.answer = fail;
    await ann.send('/queue/mine', 'result', tx);
    app.answer = fail;
    expect(await refusalIn(ann.commit(tx))).toBe('authorization-unavailable');
    await world.advance(999);
    expect(ann.inbox).toEqual([]);
    await world.advance(1);
    expect([attempts(ann.inbox), await world.waiting('/queue/mine')]).toEqual([['job 1*'], []]);
  });
});

describe('a running subscription', () => {
  async function running(claims = {}, fields: Fields = {}) {
    const all = await setUp(yes(10_000));
    const ann = await all.page(claims);
    await ann.subscribe(ROOM, fields);
    return { ...all, ann };
  }

  test.each([{}, durable('mine')])('%j is asked about after each ttl, and ends at a no', async (fields) => {
    const { world, app, ann } = await running({}, fields);
    await world.advance(29_999);
    expect([app.asked.length, ann.isClosed]).toEqual([3, false]);
    app.answer = no;
    await world.advance(1);
    await world.send(ROOM, 'late');
    expect([await ann.refusal(), taken(ann)]).toMatchObject([FORBIDDEN, []]);
  });

  test('outlives one unanswered question each time, but not two in a row', async () => {
    const { world, app, ann } = await running();
    const answers = [never, yes(10_000), never, never];
    app.answer = () => answers.shift()();
    while (answers.length > 0) await world.advance(500);
    expect([ann.isClosed, loggedReasons(world)]).toEqual([false, [expect.stringContaining('did not answer')]]);
    await world.advance(3000);
    expect(await ann.refusal()).toMatchObject(UNAVAILABLE);
  });

  test('is no longer asked about once it has ended', async () => {
    const { world, app, ann } = await running();
    await ann.unsubscribe(ROOM);
    await world.advance(60_000);
    await ann.disconnect();
    expect(app.asked).toHaveLength(1);
    await expectAllGivenBack(world);
  });

  test.each([{}, { rooms: 7 }])('made with the claims %j is asked about with a new token', async (claims) => {
    const { app, ann } = await running(claims);
    app.answer = (question) => ({ allow: !question.claims.banned });
    await renew(ann, { banned: false });
    await expect(renew(ann, { banned: true })).rejects.toMatchObject(FORBIDDEN);
  });

  test('that only a rule had allowed ends if the first question goes unanswered', async () => {
    const { app, ann } = await running({ rooms: 7 });
    app.answer = () => 'nonsense';
    await expect(renew(ann, {})).rejects.toMatchObject(UNAVAILABLE);
  });

  test('gains no time by renewing', async () => {
    const { app, ann } = await running();
    app.answer = () => 'nonsense';
    await renew(ann, { jti: 1 });
    await expect(renew(ann, { jti: 2 })).rejects.toMatchObject(UNAVAILABLE);
  });

  test('is no longer asked about once a claim allows it', async () => {
    const { world, app, ann } = await running();
    app.answer = no;
    await renew(ann, { rooms: 7 });
    await world.advance(60_000);
    expect([app.asked.length, ann.isClosed]).toEqual([1, false]);
  });

  test('ends when a reload removes the authorizer, or names another that says no', async () => {
    for (const authorize of [undefined, { match: [ROOM], url: no }]) {
      const { world, ann } = await running();
      await world.reload(guarded({ rules, authorize }));
      expect(await ann.refusal()).toMatchObject(FORBIDDEN);
    }
  });
});

test.each([
  ['yes', yes(0), ['old', 'new'], []],
  ['no', no, ['new'], []],
  ['nothing', never, [], ['old', 'new']],
])("if it says %s about an earlier topic in a durable subscription's backlog", async (_, answer, given, kept) => {
  const { world, app, page } = await setUp(yes(0));
  const attach = async (topic: string) => {
    const ann = await page();
    await ann.subscribe(topic, { ...durable('mine'), ack: 'auto' });
    await world.advance(3000);
    if (!ann.isClosed) await ann.disconnect();
    return taken(ann);
  };
  await attach('/topic/old,/topic/new');
  for (const name of ['old', 'new']) await world.send(`/topic/${name}`, name);
  app.answer = ({ destination }) => (destination === '/topic/old' ? answer() : { allow: true });
  expect(await attach('/topic/new')).toEqual(given);
  app.answer = yes();
  expect(await attach('/topic/new')).toEqual(kept);
});

test("watching a topic's presence needs a claim or a yes for the topic, for as long as it lasts", async () => {
  const { world, app, page, names } = await setUp(yes(1000));
  const [byClaim, byYes] = [await page({ rooms: 7 }), await page()];
  for (const ann of [byClaim, byYes]) await ann.subscribe('/presence/room.7');
  await expect((await page()).send('/presence/room.7')).rejects.toMatchObject(FORBIDDEN);
  app.answer = no;
  await world.advance(1000);
  expect([byClaim.isClosed, await byYes.refusal(), names()]).toMatchObject([false, FORBIDDEN, [ROOM, ROOM]]);
  await expect(renew(byClaim, { rooms: 8 })).rejects.toMatchObject(FORBIDDEN);
});

test('publishing over HTTP is asked about too', async () => {
  const url = ({ destination }) => ({ '/queue/room.yes': { allow: true }, '/queue/room.no': no() })[destination];
  const { world, api } = await operate(guarded({ authorize: { match: ['/queue/room.*'], url } }));
  const headers = { Authorization: `Bearer ${(await as('ann')).passcode}` };
  const post = (destination: string) => api.post('messages', { destination }, { headers, body: 'hello' });
  await post('/amq/queue/room.yes');
  await expect(post('room.yes,room.no')).rejects.toMatchObject(problem(403, 'forbidden'));
  await expect(post('room.other')).rejects.toMatchObject(problem(503, 'authorization-unavailable'));
  expect(await world.waiting('room.yes')).toEqual(['hello']);
});

describe('at a URL', () => {
  async function serving(listener: RequestListener) {
    const server = createServer(listener);
    const url = `http://127.0.0.1:${await listening(server)}/may?key=${encodeURIComponent(SECRET)}`;
    onTestFinished(() => server.closeAllConnections());
    const world = await World.open(guarded({ authorize: { match: [ROOM], url, secret: SECRET } }));
    return { world, ann: await world.connect(await as('ann')) };
  }

  test('it gets a POST with the secret', async () => {
    const requests = [];
    const { ann } = await serving(async (request, response) => {
      requests.push([request.method, request.headers.authorization, await json(request)]);
      response.end('{"allow":true,"ttl":null}');
    });
    await ann.subscribe(ROOM);
    expect(requests).toMatchObject([['POST', `Bearer ${SECRET}`, { user: 'ann', action: 'read', destination: ROOM }]]);
  });

  const YES = '{"allow":true}';
  test.each<[string, RequestListener]>([
    ['status 500', (_, response) => response.writeHead(500).end(YES)],
    ['status 307', ({ url }, response) => response.writeHead(url === '/b' ? 200 : 307, { location: '/b' }).end(YES)],
    ['not JSON', ({ headers }, response) => response.end(headers.authorization)],
    ['"allow"', (_, response) => response.end('{"allow":"true"}')],
    ['"allow"', (_, response) => response.end('true')],
    ['"allow"', (_, response) => response.end('null')],
    ['"ttl"', (_, response) => response.end('{"allow":true,"ttl":"forever"}')],
    ['"ttl"', (_, response) => response.end('{"allow":true,"ttl":-1}')],
    ['more than 16384 bytes', (_, response) => response.write(YES.padEnd(20_000))],
    ['could not be reached', ({ socket }) => socket.destroy()],
  ])('answer %# is no yes, is reported as %s, and shows no secret', async (words, listener) => {
    const { world, ann } = await serving(listener);
    await expect(ann.subscribe(ROOM)).rejects.toMatchObject(refused('authorization-unavailable', words));
    expect(loggedReasons(world)).toEqual([expect.stringContaining(words)]);
    expect(JSON.stringify(world.log.lines)).not.toContain('know');
  });

  test('an answer that never ends is cut off after three seconds', async () => {
    const responses = [];
    const { world, ann } = await serving((_, response) => {
      responses.push(response);
      response.write(YES);
    });
    ann.post('SUBSCRIBE', { id: 1, destination: ROOM });
    await vi.waitUntil(() => world.settle().then(() => responses.length), { timeout: 10_000 });
    await world.advance(3000);
    expect(await ann.refusal()).toMatchObject(UNAVAILABLE);
    await vi.waitUntil(() => responses[0].destroyed, { timeout: 10_000 });
  });
});

test.each([
  [{ url: 'http://localhost/' }, 'has no secret'],
  [{ secret: SECRET }, 'url is missing'],
  [{ url: 'localhost:3000', secret: SECRET }, 'must be an https://'],
  [{ url: 'http://me:pw@localhost/', secret: SECRET }, 'has a user or a password'],
  [{ url: 'http://localhost/', secret: `${SECRET}\nmore` }, 'one line of ASCII'],
  [{ url: no, match: [] }, 'is empty'],
  [{ url: no, match: ['/topic/room.{id}'] }, 'only a rule takes a {claim}'],
])('the config %j stops the start', async (fields, words) => {
  const error = await settingsFrom(guarded({ authorize: { match: [ROOM], ...fields } })).catch((thrown) => thrown);
  expect(error.message).toContain(words);
  expect(error.message).not.toContain(SECRET);
});
