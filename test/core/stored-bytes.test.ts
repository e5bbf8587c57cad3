import { expect, test } from 'vitest';
import { AS_ADMIN } from '../access/guarded.ts';
import { operate } from '../admin/support.ts';
import { checkStoreIsWhole } from '../simulation/checks/leftovers.ts';
import { durable, loggedReasons, visit, withQuota, worldWithQuota } from '../support/quotas.ts';
import { DLQ, JOBS, KIB, labels, NEWS, numbered, type World } from '../support/world.ts';

// Four messages fit, and five do not.
const QUOTA = { storedBytes: 45 * KIB };
const SIZE = 10 * KIB;

const storedBytes = ({ core }: World) => core.parts.usage.of('ann')?.storedBytes ?? 0;

async function resume(world: World, name = 'a', topic = NEWS) {
  const ann = await visit(world);
  const { headers } = await ann.subscribe(topic, durable(name));
  await ann.disconnect();
  return [headers.recovered, labels(ann.inbox)];
}

async function bury(world: World, count: number) {
  const ann = await visit(world);
  await ann.subscribe(NEWS, durable('a'));
  await world.send(NEWS, numbered(count, SIZE));
  for (const message of await ann.receiveMany(count)) await ann.nack(message, { requeue: false });
  await ann.disconnect();
}

test('the oldest go and are counted, and the subscriber is told once, also after a crash', async () => {
  const world = await worldWithQuota(QUOTA);
  await resume(world);
  await world.send(NEWS, numbered(10, SIZE));
  expect(world.core.counters.dropped.get('quota')).toBe(6);
  expect(loggedReasons(world)).toEqual([expect.stringContaining('storedBytes')]);
  await world.crash();
  expect(await resume(world)).toEqual(['false', ['6', '7', '8', '9']]);
  expect(await resume(world)).toEqual([undefined, ['6', '7', '8', '9']]);
});

test("the oldest of all a user's subscriptions go, whatever their priority", async () => {
  const world = await worldWithQuota(QUOTA);
  for (const name of ['a', 'b']) await resume(world, name, `/topic/${name}`);
  for (const [n, body] of numbered(6, SIZE).entries())
    await world.send(`/topic/${'ab'[n % 2]}`, body, { priority: 9 - n });
  expect(await resume(world, 'a', '/topic/a')).toEqual(['false', ['2', '4']]);
  expect(await resume(world, 'b', '/topic/b')).toEqual(['false', ['3', '5']]);
});

test('what is in flight is spared', async () => {
  const world = await worldWithQuota(QUOTA);
  const ann = await visit(world);
  await ann.subscribe(NEWS, { ...durable('a'), 'prefetch-count': 2 });
  await world.send(NEWS, numbered(10, SIZE));
  await ann.disconnect();
  expect(await resume(world)).toEqual(['false', ['0', '1', '8', '9']]);
});

test('a subscription that was made with no limit keeps all', async () => {
  const world = await worldWithQuota({ storedBytes: -1 });
  await resume(world);
  await world.reload(withQuota(QUOTA));
  await resume(world);
  await world.send(NEWS, numbered(10, SIZE));
  expect(await resume(world)).toEqual([undefined, numbered(10)]);
});

test('dead letters count, across a crash, and are dropped first', async () => {
  const world = await worldWithQuota(QUOTA);
  await bury(world, 3);
  await world.crash();
  await world.send(NEWS, numbered(3, SIZE));
  expect((await world.waiting(DLQ)).map((body) => body.trim())).toEqual(['2']);
  expect(await resume(world)).toEqual([undefined, numbered(3)]);
  await checkStoreIsWhole(world.disk);
});

test.each([
  ['purge', {}, 0],
  ['move', { to: JOBS }, 0],
  ['replay', {}, 3],
])("after an operator's %s %j, %d dead letters count", async (action, query, count) => {
  const { world, api } = await operate(withQuota(QUOTA));
  await bury(world, 3);
  const headers = { Authorization: `Basic ${btoa(`${AS_ADMIN.login}:${AS_ADMIN.passcode}`)}` };
  expect(await api.post(action, { destination: DLQ, ...query }, { headers })).toMatchObject({ affected: 3 });
  await world.crash();
  expect(Math.floor(storedBytes(world) / SIZE)).toBe(count);
  await (await visit(world)).unsubscribe('a', durable('a'));
  expect(world.core.parts.usage.of('ann')).toBeUndefined();
});
