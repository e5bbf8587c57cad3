// Two-phase commit in combination with the other features of queues and topics.
import { describe, expect, it } from 'vitest';
import { AT_ONCE, decide, INVOICES, listed, prepare, prepareJob } from '../sessions/two-phase-support.ts';
import { checkStoreIsWhole } from '../simulation/checks/leftovers.ts';
import { bodies } from '../support/client.ts';
import { visit } from '../support/history.ts';
import { durable, overQuota } from '../support/quotas.ts';
import {
  ADMIN,
  attempts,
  DLQ,
  JOBS,
  KIB,
  LITTLE_MEMORY,
  MIB,
  NEWS,
  numbered,
  refused,
  taken,
  World,
} from '../support/world.ts';

const AS_ADMIN = { login: ADMIN.name, passcode: ADMIN.password };
const PAGE = { 'client-id': 'page' };

const leaveDurable = async (world: World, name: string, fields = {}) =>
  (await world.consumer(NEWS, { ...durable(name), ...fields }, PAGE)).disconnect();

async function backlogOf(world: World, name: string, fields = {}) {
  const client = await world.consumer(NEWS, { ...durable(name), ...fields }, PAGE);
  await client.disconnect();
  return bodies(client.inbox);
}

describe.each([
  ['with no restart', async () => {}],
  ['through a crash', (world: World) => world.crash()],
])('%s', (_name, interrupt) => {
  describe('what is taken at the commit', () => {
    it('is its place among the messages of its priority', async () => {
      const world = await World.open();
      await prepare(await world.connect(), 'x1', [JOBS, 'prepared'], [JOBS, 'urgent', { priority: 9 }]);
      await world.send(JOBS, 'sent');
      await interrupt(world);
      await decide(world, 'commit', 'x1');
      expect(bodies(await world.drain(JOBS))).toEqual(['urgent', 'sent', 'prepared']);
    });

    it('is its position in history, from which a page can resume', async () => {
      const world = await World.with({ history: { messages: 10 } });
      const { position } = await visit(world);
      await prepare(await world.connect(), 'x1', [NEWS, 'prepared']);
      await world.send(NEWS, 'sent');
      await interrupt(world);
      const before = await visit(world, position);
      await decide(world, 'commit', 'x1');
      const after = await visit(world, before.last);
      await world.send(NEWS, 'last');
      expect([before, after, await visit(world, after.last)]).toMatchObject(
        ['sent', 'prepared', 'last'].map((body) => ({ recovered: 'true', got: [body] })),
      );
    });

    it('is its idempotency key', async () => {
      const world = await World.open();
      const keyed = (key: string) => ({ 'idempotency-key': key });
      await prepare(await world.connect(), 'x1', [JOBS, 'prepared a', keyed('a')], [JOBS, 'prepared b', keyed('b')]);
      await world.send(JOBS, 'sent a', keyed('a'));
      await interrupt(world);
      await decide(world, 'commit', 'x1');
      await world.send(JOBS, 'sent b', keyed('b'));
      expect(bodies(await world.drain(JOBS))).toEqual(['sent a', 'prepared b']);
    });

    it('is the start of its delay', async () => {
      const world = await World.open();
      await prepare(await world.connect(), 'x1', [JOBS, 'later', { AMQ_SCHEDULED_DELAY: 1000 }]);
      await interrupt(world);
      await world.advance(5000);
      await decide(world, 'commit', 'x1');
      await world.advance(999);
      expect(await world.waiting(JOBS)).toEqual([]);
      await world.advance(1);
      expect(await world.waiting(JOBS)).toEqual(['later']);
    });

    it('is the schedule that each of its keys replaces or cancels', async () => {
      const world = await World.open();
      const later = (key: string) => ({ 'schedule-key': key, AMQ_SCHEDULED_DELAY: 1000 });
      const cancel = { 'schedule-key': 'b', 'schedule-cancel': true };
      const both = `${JOBS},${INVOICES}`;
      await prepare(await world.connect(), 'x1', [both, 'new a', later('a')], [both, '', cancel]);
      await prepare(await world.connect(), 'x2', [JOBS, 'new c', later('c')]);
      for (const key of ['a', 'b', 'c']) await world.send(both, `old ${key}`, later(key));
      await interrupt(world);
      await decide(world, 'commit', 'x1');
      await decide(world, 'rollback', 'x2');
      await world.advance(1000);
      for (const queue of [JOBS, INVOICES]) expect(await world.waiting(queue)).toEqual(['old c', 'new a']);
      await checkStoreIsWhole(world.disk);
    });
  });

  it('its durable subscriptions and virtual queues are those of the prepare, and share its body', async () => {
    const world = await World.open();
    const [early, late] = ['/queue/Consumer.A.VirtualTopic.x', '/queue/Consumer.B.VirtualTopic.x'];
    const [selector, body] = ["region = 'us'", 'x'.repeat(10 * KIB)];
    await leaveDurable(world, 'early');
    await leaveDurable(world, 'picky', { selector });
    await world.drain(early);
    await prepare(await world.connect(), 'x1', [`${NEWS},/topic/VirtualTopic.x`, body, { region: 'eu' }]);
    await leaveDurable(world, 'late');
    await world.drain(late);
    await interrupt(world);
    await expect((await world.connect(PAGE)).unsubscribe('early', durable('early'))).rejects.toMatchObject(
      refused('destination-prepared'),
    );
    await decide(world, 'commit', 'x1');
    await checkStoreIsWhole(world.disk);
    expect([await backlogOf(world, 'early'), await world.waiting(early)]).toEqual([[body], [body]]);
    expect([await backlogOf(world, 'picky'), await backlogOf(world, 'late'), await world.waiting(late)]).toEqual([
      [],
      [],
      [],
    ]);
  });

  it('a keyed send with no delay also goes to the durable subscriptions of the prepare', async () => {
    const world = await World.open();
    await leaveDurable(world, 'early');
    await prepare(await world.connect(), 'x1', [`${JOBS},${NEWS}`, 'now', { 'schedule-key': 'k' }]);
    await leaveDurable(world, 'late');
    await interrupt(world);
    await decide(world, 'commit', 'x1');
    expect([await backlogOf(world, 'early'), await backlogOf(world, 'late')]).toEqual([['now'], []]);
  });

  describe('what it acknowledged', () => {
    it.each([
      ['commit', ['second 1']],
      ['rollback', ['first 2']],
    ] as const)('holds up its group until the %s, whatever their priorities', async (decision, next) => {
      const world = await World.with(AT_ONCE);
      await world.send(JOBS, 'first', { JMSXGroupID: 'g' });
      const worker = await prepareJob(world, 'x1');
      await world.send(JOBS, 'second', { JMSXGroupID: 'g', priority: decision === 'commit' ? 9 : 4 });
      await worker.disconnect();
      await world.send(JOBS, 'other', { JMSXGroupID: 'h' });
      await interrupt(world);
      const reader = await world.consumer(JOBS);
      expect([taken(worker), taken(reader)]).toEqual([[], ['other']]);
      await decide(world, decision, 'x1');
      expect(attempts(reader.inbox).map((one) => one.replace('*', ''))).toEqual(next);
    });

    it('does not expire until it is rolled back, and its queue is never idle', async () => {
      const world = await World.with({ idleExpiry: 2000, ackTimeout: 1000 });
      await world.send(JOBS, 'order', { expiration: 1000 });
      await (await prepareJob(world, 'x1')).disconnect();
      await world.advance(10_000);
      await interrupt(world);
      await world.advance(10_000);
      expect([world.core.queues.find(JOBS)?.counts.messages, await world.waiting(DLQ)]).toEqual([1, []]);
      await decide(world, 'rollback', 'x1');
      expect(await world.waiting(DLQ)).toEqual(['order']);
      await world.advance(1000);
      expect(world.core.queues.has(JOBS)).toBe(false);
    });

    it('stays held while other queues are packed', async () => {
      const world = await World.with(AT_ONCE, LITTLE_MEMORY);
      await world.send(JOBS, 'order');
      await (await prepareJob(world, 'x1')).disconnect();
      for (const n of numbered(100)) await world.send(`/queue/crowd.${n}`, n);
      await world.advance(2000);
      await interrupt(world);
      await world.advance(2000);
      expect(world.core.queues.packed.totals.queues).toBeGreaterThan(0);
      expect(await world.drain(JOBS)).toEqual([]);
      await decide(world, 'rollback', 'x1');
      expect(attempts(await world.drain(JOBS))).toEqual(['order 2*']);
    });
  });

  describe('its room', () => {
    it('is reserved in its queue, and outlasts a lower limit', async () => {
      const world = await World.with({ maxMessages: 3 });
      await prepare(await world.connect(), 'x1', [JOBS, 'a'], [JOBS, 'b']);
      await interrupt(world);
      await world.advance(5000);
      await world.send(JOBS, 'sent');
      await expect(world.send(JOBS, 'more')).rejects.toMatchObject(refused('destination-full'));
      await expect(prepare(await world.connect(), 'x2', [JOBS, 'c'])).rejects.toMatchObject(
        refused('destination-full'),
      );
      await world.reload({ destinations: [{ match: JOBS, maxMessages: 1 }], limits: { maxDestinations: 1 } });
      await decide(world, 'commit', 'x1');
      expect(await world.waiting(JOBS)).toEqual(['sent', 'a', 'b']);
    });

    it('is only what it adds beyond what it acknowledged, and is free after a rollback', async () => {
      const world = await World.with({ maxMessages: 2 });
      await world.send(INVOICES, 'order');
      await (await prepareJob(world, 'x1', {}, { destination: INVOICES })).disconnect();
      await prepare(await world.connect(), 'x2', [INVOICES, 'undone']);
      await interrupt(world);
      await decide(world, 'rollback', 'x2');
      await world.send(INVOICES, 'sent');
      await decide(world, 'commit', 'x1');
      expect(await world.waiting(INVOICES)).toEqual(['sent', 'for order']);
    });

    it('is reserved on the disk, and a full disk refuses no decision', async () => {
      const world = await World.open({ limits: { minFreeDiskBytes: MIB } });
      const body = 'x'.repeat(MIB);
      await prepare(await world.connect(), 'x1', [JOBS, body, { 'idempotency-key': 'k' }]);
      await interrupt(world);
      world.disk.freeBytes = 1.5 * MIB;
      await world.advance(10_000);
      await expect(world.send(JOBS, 'small')).rejects.toMatchObject(refused('disk-full'));
      await expect(prepare(await world.connect(), 'x2', [JOBS, 'a'])).rejects.toMatchObject(refused('disk-full'));
      world.disk.freeBytes = 0;
      await world.advance(10_000);
      expect(await decide(world, 'commit', 'x1')).toBe('committed');
      expect(await world.waiting(JOBS)).toEqual([body]);
    });

    it("is reserved in its user's quota of schedules", async () => {
      const world = await World.open({ auth: { users: [ADMIN], quotas: [{ group: 'admins', schedules: 1 }] } });
      const later = { AMQ_SCHEDULED_DELAY: 1000 };
      await prepare(await world.connect(AS_ADMIN), 'x1', [JOBS, 'prepared', later]);
      await interrupt(world);
      await expect(world.send(JOBS, 'more', later)).rejects.toMatchObject(overQuota('schedules'));
      await decide(world, 'commit', 'x1', AS_ADMIN);
      await expect(world.send(JOBS, 'more', later)).rejects.toMatchObject(overQuota('schedules'));
      await world.advance(1000);
      await world.send(JOBS, 'more', later);
    });
  });
});

it('the next message of a group is not sent between an ACK and the prepare that is written with it', async () => {
  const world = await World.open();
  await world.send(JOBS, ['first', 'second'], { JMSXGroupID: 'g' });
  const worker = await prepareJob(world, 'x1');
  expect(taken(worker)).toEqual([]);
  await decide(world, 'commit', 'x1');
  expect(taken(worker)).toEqual(['second']);
});

it('a prepared job is with no one, so it leaves its place in maxInFlight to the next', async () => {
  const world = await World.with({ maxInFlight: 1 });
  await world.send(JOBS, ['first', 'second', 'third']);
  expect(taken(await prepareJob(world, 'x1'))).toEqual(['second']);
});

it('a job that was not persistent ends with a restart, and the rest of its transaction still commits', async () => {
  const world = await World.open();
  await world.send(JOBS, 'order', { persistent: false });
  await prepareJob(world, 'x1');
  await world.restart();
  await decide(world, 'commit', 'x1');
  expect([await world.waiting(JOBS), await world.waiting(INVOICES)]).toEqual([[], ['for order']]);
  await checkStoreIsWhole(world.disk);
});

describe('many prepared transactions', () => {
  async function fill(world: World, login = {}) {
    const client = await world.connect({ refusals: 'receipt', ...login });
    for (let count = 0; ; count++) {
      const { headers } = await prepare(client, `x${count}`, [JOBS, 'x'.repeat(30 * KIB)]);
      if (headers.refused) return { count, code: headers.refused };
    }
  }

  it('take a quarter of the memory at most, can be decided under a lower limit, and give it all back', async () => {
    const world = await World.open({ limits: { memoryBytes: 4 * MIB } });
    expect(await fill(world)).toEqual({ count: 32, code: 'memory-full' });
    await world.reload({ limits: { memoryBytes: MIB } });
    await world.crash();
    expect(world.core.memory.queues.bytes).toBeGreaterThan(32 * 30 * KIB);
    for (const xid of await listed(world)) await decide(world, 'rollback', xid);
    await world.advance(1000);
    expect(world.core.memory.usedBytes).toBe(0);
  });

  it("count towards their user's quota", async () => {
    const world = await World.open({ auth: { users: [ADMIN], quotas: [{ group: 'admins', memoryBytes: 100 * KIB }] } });
    expect(await fill(world, AS_ADMIN)).toEqual({ count: 3, code: 'quota-exceeded' });
  });
});
