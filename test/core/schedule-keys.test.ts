import { expect, test, vi } from 'vitest';
import { KeyPrefix } from '../../src/journal/keys.ts';
import { SIZES } from '../../src/journal/leveldb/sizes.ts';
import { checkStoreIsWhole } from '../simulation/checks/leftovers.ts';
import type { Fields } from '../support/client.ts';
import { declined, IN_RECEIPTS, overQuota, visit, worldWithQuota } from '../support/quotas.ts';
import { JOBS, KIB, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const MINUTE = 60_000;
const OTHER = '/queue/other';
const later = (key: string, delay = 1000): Fields => ({ 'schedule-key': key, AMQ_SCHEDULED_DELAY: delay });
const cancel = (key: string): Fields => ({ 'schedule-key': key, 'schedule-cancel': true });
const CRON = { 'schedule-key': 'report', AMQ_SCHEDULED_CRON: '* * * * *' };

test('a key replaces its own schedule on its own destination, also after a crash, and leaves nothing behind', async () => {
  const world = await World.open();
  await world.send(JOBS, 'old'.repeat(KIB), later('a', 20_000));
  await world.send(JOBS, 'other key', later('b', 21_000));
  await world.send(OTHER, 'other queue', later('a', 20_000));
  await world.advance(10_000);
  await world.crash();
  await world.send(JOBS, 'new', later('a', 15_000));
  await checkStoreIsWhole(world.disk);
  await world.advance(14_999);
  expect(await world.waiting(JOBS)).toEqual(['other key']);
  await world.advance(1);
  const messages = [...(await world.drain(JOBS)), ...(await world.drain(OTHER))];
  expect(messages.map(({ body }) => body)).toEqual(['other key', 'new', 'other queue']);
  expect(messages[1].head).not.toContain('schedule-key');
  await world.advance(10_000);
  expect([...world.disk.entries.keys()].filter((key) => !key.startsWith(KeyPrefix.state))).toEqual([]);
});

test('of sends that race or come in one read, one schedule is left', async () => {
  const world = await World.open();
  const clients = [await world.connect(), await world.connect()];
  for (const body of numbered(200))
    for (const client of clients) client.post('SEND', { destination: JOBS, ...later('a') }, body);
  await world.settle();
  expect(world.core.schedules.count).toBe(1);
  await world.advance(1000);
  expect(await world.waiting(JOBS)).toEqual(['199']);
});

test('a cancel sends nothing, whether or not there is a schedule, and makes no queue', async () => {
  const world = await World.open();
  const reader = await world.consumer(NEWS);
  await world.send(NEWS, 'tick', CRON);
  await world.send(NEWS, ['ignored', 'ignored'], { ...CRON, 'schedule-cancel': true });
  await world.send(JOBS, 'ignored', cancel('unknown'));
  expect(world.core.queues.size).toBe(0);
  await world.advance(2 * MINUTE);
  expect([taken(reader), world.core.schedules.count]).toEqual([[], 0]);
});

test('a key with a time that has passed cancels the schedule, and delivers at once', async () => {
  const world = await World.open();
  await world.send(JOBS, 'old', later('a'));
  await world.send(JOBS, 'now', { 'schedule-key': 'a', AMQ_SCHEDULED_TIME: 1 });
  await world.advance(5000);
  expect(await world.waiting(JOBS)).toEqual(['now']);
});

test('each destination of a composite has a schedule of its own, as far as the copies fit one commit', async () => {
  const world = await World.open({ limits: { maxTransactionBytes: 64 * KIB } });
  await world.send(`${JOBS},${OTHER}`, 'both', later('a'));
  await world.send(JOBS, '', cancel('a'));
  const many = numbered(10).map((n) => `/queue/${n}`);
  const tooLarge = world.send(many.join(), 'x'.repeat(10 * KIB), later('a'));
  await expect(tooLarge).rejects.toMatchObject(refused('transaction-too-large'));
  await world.advance(1000);
  expect([await world.waiting(JOBS), await world.waiting(OTHER)]).toEqual([[], ['both']]);
});

test.each<[string[], 'commit' | 'abort', string[]]>([
  [['first', 'second'], 'commit', ['second']],
  [['first', 'cancel'], 'commit', []],
  [['cancel', 'first'], 'commit', ['first']],
  [['first', 'cancel'], 'abort', ['old']],
])('a transaction of %j that ends in %s leaves %j', async (steps, end, left) => {
  const world = await World.open();
  await world.send(JOBS, 'old', later('a'));
  const client = await world.connect();
  const tx = await client.begin();
  for (const step of steps) await client.send(JOBS, step, { ...tx, ...(step === 'cancel' ? cancel('a') : later('a')) });
  await client[end](tx);
  await checkStoreIsWhole(world.disk);
  await world.advance(1000);
  expect(await world.waiting(JOBS)).toEqual(left);
});

test('a replacement takes over the room in a full queue, and one that is refused leaves the old schedule', async () => {
  const world = await World.with({ maxMessages: 1, maxBytes: KIB });
  const client = await world.connect(IN_RECEIPTS);
  await world.send(JOBS, ['old', 'new'], later('a'));
  expect(await client.send(JOBS, 'x'.repeat(KIB), later('a'))).toMatchObject(declined('destination-full'));
  expect(await client.send(JOBS, 'second', later('b'))).toMatchObject(declined('destination-full'));
  await world.advance(1000);
  expect(await world.waiting(JOBS)).toEqual(['new']);
});

test('a repeated send does not undo a later replacement', async () => {
  const world = await World.open();
  for (const body of ['first', 'second', 'first'])
    await world.send(JOBS, body, { ...later('a'), 'idempotency-key': body });
  await world.advance(1000);
  expect(await world.waiting(JOBS)).toEqual(['second']);
});

test('the same cron declared again keeps a run that is overdue, and takes the new body', async () => {
  const world = await World.open();
  await world.send(JOBS, 'old', CRON);
  // The run is due, and its timer has yet to notice.
  world.clock.jump(MINUTE + 5);
  await world.send(JOBS, 'new', { ...CRON, AMQ_SCHEDULED_CRON: '*  * * * *' });
  await world.advance(1000);
  expect(await world.waiting(JOBS)).toEqual(['new']);
});

test('the same cron declared again does not repeat a run, even if the clock has gone back or the queue is full', async () => {
  const world = await World.with({ maxMessages: 1 });
  await world.send(JOBS, 'old', CRON);
  await world.advance(MINUTE);
  world.clock.jump(-5000);
  await world.send(JOBS, 'new', CRON);
  const reader = await world.consumer(JOBS, { ack: 'auto' });
  await world.advance(MINUTE);
  expect(taken(reader)).toEqual(['old']);
  await world.advance(5000);
  expect(taken(reader)).toEqual(['new']);
  await checkStoreIsWhole(world.disk);
});

test('a cron with another line or zone starts afresh', async () => {
  const world = await World.open();
  const daily = (zone: string) => ({ ...CRON, AMQ_SCHEDULED_CRON: '1 0 * * *', 'schedule-timezone': zone });
  await world.send(JOBS, 'each minute', CRON);
  await world.send(JOBS, 'London', daily('UTC'));
  await world.send(JOBS, 'Tokyo', daily('Asia/Tokyo'));
  await world.advance(2 * MINUTE);
  expect([await world.waiting(JOBS), world.core.schedules.count]).toEqual([[], 1]);
});

test("a visitor's keys are its own, and a replacement fits its quota", async () => {
  const world = await worldWithQuota({ schedules: 1 });
  const [ann, bob] = [await visit(world, 'ann'), await visit(world, 'bob')];
  await world.send(JOBS, 'service', later('a'));
  await ann.sendAll(JOBS, ['old', 'ann'], later('a'));
  await bob.send(JOBS, 'bob', later('a'));
  await bob.sendAll(JOBS, ['', ''], cancel('a'));
  await bob.send(JOBS, 'bob again', later('b'));
  await expect(ann.send(JOBS, 'one more', later('b'))).rejects.toMatchObject(overQuota('schedules'));
  await checkStoreIsWhole(world.disk);
  await world.advance(1000);
  expect(await world.waiting(JOBS)).toEqual(['service', 'ann', 'bob again']);
});

test.each<[Fields, string]>([
  [{ 'schedule-cancel': true }, 'missing-header'],
  [{ 'schedule-key': 'a', 'schedule-cancel': 'yes' }, 'bad-header'],
  [later(''), 'bad-header'],
  [later('k'.repeat(257)), 'bad-header'],
])('%j is refused as %s', async (fields, code) => {
  const world = await World.open();
  await expect(world.send(JOBS, '', fields)).rejects.toMatchObject(refused(code, 'schedule-'));
});

test('a prepared transaction replaces and cancels at its commit, after a crash', async () => {
  const world = await World.open();
  await world.send(`${JOBS},${OTHER}`, 'old', later('a', 5000));
  const client = await world.connect();
  const tx = await client.begin();
  await client.send(JOBS, 'new', { ...tx, ...later('a') });
  await client.send(OTHER, '', { ...tx, ...cancel('a') });
  await client.send('/xa/prepare', '', { ...tx, xid: 'x' });
  await world.crash();
  expect(world.core.schedules.count).toBe(2);
  await world.send('/xa/commit', '', { xid: 'x' });
  await world.advance(5000);
  expect([await world.waiting(JOBS), await world.waiting(OTHER)]).toEqual([['new'], []]);
});

test('a key that is set and cancelled between two checkpoints never reaches the store', async () => {
  const world = await World.open();
  const written = vi.spyOn(world.store, 'write');
  await world.send(JOBS, 'soon cancelled', later('a', MINUTE));
  await world.send(JOBS, '', cancel('a'));
  await world.advance(10_000);
  const keys = written.mock.calls.flatMap(([writes]) => writes.map(([key]) => key));
  expect(keys).not.toEqual([]);
  expect(keys.filter((key) => key.startsWith(KeyPrefix.scheduleKeys))).toEqual([]);
});

test("a cron's entry in the index of keys is too small for a value file, so replacing it takes one read", async () => {
  const world = await World.open();
  await world.send('/queue/reports.weekly.sales', 'run', {
    ...CRON,
    AMQ_SCHEDULED_CRON: '0 9 * * MON',
    'schedule-timezone': 'America/Los_Angeles',
  });
  await world.advance(10_000);
  const [[, entry]] = [...world.disk.entries].filter(([key]) => key.startsWith(KeyPrefix.scheduleKeys));
  expect(entry.length).toBeLessThan(SIZES.leastValueBytes);
});
