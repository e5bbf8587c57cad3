import { expect, test } from 'vitest';
import { AS_ADMIN, as } from '../access/guarded.ts';
import { expectAllGivenBack, loggedReasons, overQuota, visit, worldWithQuota } from '../support/quotas.ts';
import { attempts, JOBS, KIB, NEWS, numbered, refused, taken, type World } from '../support/world.ts';

const post = (client, count: number, size = 0) => {
  for (const body of numbered(count, size)) client.post('SEND', { destination: NEWS }, body);
};

async function heardAfter(world: World, listener, ms: number): Promise<number> {
  await world.advance(ms);
  return listener.inbox.length;
}

const listen = (world: World) => world.consumer(NEWS, { ack: 'auto' }, AS_ADMIN);

test("five seconds' worth of frames pass at once, and the rest in order at the rate", async () => {
  const world = await worldWithQuota({ framesPerSecond: 10 });
  const listener = await listen(world);
  const ann = await visit(world);
  post(ann, 80);
  expect([await heardAfter(world, listener, 0), await heardAfter(world, listener, 1000)]).toEqual([50, 60]);
  await world.advance(2000);
  expect(taken(listener)).toEqual(numbered(80));
  expect(world.connections.context.users.exceeded.framesPerSecond).toBe(30);
  expect(loggedReasons(world)).toEqual([expect.stringContaining('framesPerSecond, which is 10')]);
});

test('bytes are slowed likewise', async () => {
  const world = await worldWithQuota({ bytesPerSecond: 10 * KIB });
  const listener = await listen(world);
  post(await visit(world), 10, 10 * KIB - 100);
  expect([await heardAfter(world, listener, 0), await heardAfter(world, listener, 3000)]).toEqual([5, 8]);
});

test('a composite counts its body once for each name', async () => {
  const world = await worldWithQuota({ bytesPerSecond: 10 * KIB });
  const listener = await listen(world);
  const page = await visit(world);
  await page.send(
    numbered(10)
      .map((n) => `/topic/other.${n}`)
      .join(),
    'x'.repeat(6 * KIB),
  );
  post(page, 1);
  expect([await heardAfter(world, listener, 1500), await heardAfter(world, listener, 1000)]).toEqual([0, 1]);
});

test('wildcards count the queues that they pass over, and too many such searches in one frame are refused', async () => {
  const world = await worldWithQuota({ bytesPerSecond: 10 * KIB });
  await world.send(
    numbered(1000)
      .map((n) => `/queue/job.${n}`)
      .join(),
    '',
  );
  const listener = await listen(world);
  const page = await visit(world);
  for (const end of 'abc') await page.subscribe(`/queue/job.*.${end}`);
  post(page, 1);
  expect([await heardAfter(world, listener, 2000), await heardAfter(world, listener, 1000)]).toEqual([0, 1]);
  const other = await visit(world, 'bob');
  await expect(other.subscribe('/queue/job.*.a,/queue/job.*.b')).rejects.toMatchObject(overQuota('bytesPerSecond'));
});

test('a catch-up counts the histories that its wildcard passes over', async () => {
  const destinations = [{ match: '/topic/job.>', history: { messages: 1 } }];
  const world = await worldWithQuota({ bytesPerSecond: 10 * KIB }, { destinations });
  await world.send(
    numbered(1000)
      .map((n) => `/topic/job.${n}`)
      .join(),
    '',
  );
  const listener = await listen(world);
  const page = await visit(world);
  await page.subscribe('/topic/job.*.a,/topic/job.*.b,/topic/job.*.c', { since: 0 });
  post(page, 1);
  expect([await heardAfter(world, listener, 2000), await heardAfter(world, listener, 1000)]).toEqual([0, 1]);
});

test("a user's connections share a rate, which connecting again does not renew, and others are not slowed", async () => {
  const world = await worldWithQuota({ framesPerSecond: 10 });
  const listener = await listen(world);
  const first = await visit(world);
  post(first, 49);
  await first.disconnect();
  post(await visit(world), 20);
  post(await visit(world), 20);
  expect(await heardAfter(world, listener, 1000)).toBe(59);
  post(await visit(world, 'bob'), 50);
  expect(await heardAfter(world, listener, 0)).toBe(109);
});

test('ACKs and NACKs that settle something are free, and others are not', async () => {
  const world = await worldWithQuota({ framesPerSecond: 1 });
  await world.send(JOBS, numbered(40));
  const ann = await visit(world);
  await ann.subscribe(JOBS, { ack: 'client-individual' });
  const messages = await ann.receiveMany(40);
  for (const [n, { headers }] of messages.entries()) ann.post(n % 2 ? 'ACK' : 'NACK', { id: headers.ack });
  await ann.sync();
  expect(world.connections.context.users.exceeded.framesPerSecond).toBe(0);
  for (const { headers } of messages) ann.post('ACK', { id: headers.ack });
  await world.settle();
  // An edge learns from the leader which ACKs settled nothing, so only the frames after those wait.
  ann.post('SEND', { destination: JOBS, receipt: 'later' });
  const isConfirmed = () => ann.frames.some(({ headers }) => headers['receipt-id'] === 'later');
  await world.advance(35_000);
  expect(isConfirmed()).toBe(false);
  await world.advance(5000);
  expect(isConfirmed()).toBe(true);
});

test('heart-beats are free, and a flood of line feeds is not', async () => {
  const world = await worldWithQuota({ framesPerSecond: 1, bytesPerSecond: KIB });
  const listener = await listen(world);
  const ann = await visit(world);
  for (const _ of numbered(100)) {
    ann.write('\n');
    await world.advance(100);
  }
  expect(world.connections.context.users.exceeded).toMatchObject({ framesPerSecond: 0, bytesPerSecond: 0 });
  ann.write('\n'.repeat(10 * KIB));
  await world.settle();
  post(ann, 1);
  expect([await heardAfter(world, listener, 4900), await heardAfter(world, listener, 500)]).toEqual([0, 1]);
});

test.each([
  ['ping', 100],
  ['ping', 0],
  ['pong', 0],
])('a flood of %s frames of %i bytes is slowed', async (kind, size) => {
  const world = await worldWithQuota({ bytesPerSecond: KIB });
  const listener = await listen(world);
  const page = await (await world.webSocket()).logIn();
  for (const _ of numbered(100)) page.socket[kind]('x'.repeat(size));
  await world.settle();
  post(page, 1);
  expect([await heardAfter(world, listener, 4000), await heardAfter(world, listener, 3000)]).toEqual([0, 1]);
});

test('heart-beat and ackTimeout deadlines do not run while a connection is slowed', async () => {
  const world = await worldWithQuota({ framesPerSecond: 1 }, { destinations: [{ match: JOBS, ackTimeout: 2000 }] });
  await world.send(JOBS, 'job');
  const ann = await visit(world, 'ann', { 'heart-beat': '1000,0' });
  await ann.subscribe(JOBS, { ack: 'client' });
  post(ann, 24);
  await world.advance(20_000 + 1999);
  expect([ann.isClosed, attempts(ann.inbox), world.core.queues.find(JOBS).inFlight]).toEqual([false, ['job 1'], 1]);
  await world.advance(1);
  expect(world.core.queues.find(JOBS).inFlight).toBe(0);
  await world.advance(1000);
  expect(await ann.refusal()).toMatchObject(refused('heart-beat-timeout'));
});

test('a token expires on time though its connection is slowed', async () => {
  const world = await worldWithQuota({ framesPerSecond: 1 });
  const ann = await world.connect(await as('ann', { exp: world.clock.now() / 1000 + 10 }));
  post(ann, 100);
  await world.advance(10_000);
  expect(await ann.refusal()).toMatchObject(refused('token-expired'));
  await expectAllGivenBack(world);
});

test('one user who is far behind does not keep those who left after them in memory', async () => {
  const world = await worldWithQuota({ bytesPerSecond: KIB });
  const { users } = world.connections.context;
  const bob = await visit(world, 'bob');
  post(await visit(world), 1, 512 * KIB);
  await world.settle();
  const [{ user: known }] = [...world.connections.all].map(({ login }) => login.account);
  [...world.connections.all].at(-1).end('lost');
  await world.advance(10_000);
  await bob.disconnect();
  await world.advance(1000);
  await (await visit(world, 'cy')).disconnect();
  expect(users.enter('bob')).not.toBe(known);
  expect(users.enter('ann').bytes.waitMs(world.clock.uptime())).toBeGreaterThan(400_000);
});
