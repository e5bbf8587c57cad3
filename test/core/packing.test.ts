import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countsOf, type PackedQueue, PackedQueues } from '../../src/core/queues/packed-queues.ts';
import { Pool } from '../../src/runtime/memory.ts';
import { operate, pick } from '../admin/support.ts';
import { checkStoreIsWhole } from '../simulation/checks/leftovers.ts';
import { bodies } from '../support/client.ts';
import { attempts, DLQ, JOBS, LITTLE_MEMORY, numbered, refused, World } from '../support/world.ts';

const CROWD = numbered(100).map((n) => `/queue/crowd.${n}`);

/** Makes so many newer queues that the broker packs `name`. */
async function pack(world: World, name = JOBS) {
  await world.advance(500);
  await world.send(CROWD.join(), 'filler');
  await world.advance(1500);
  expect(world.core.queues.packed.has(name)).toBe(true);
}

test.each([JOBS, '/queue/"quoted"\\', '/queue/очередь🐎'])(
  '%s keeps its order when packed, and across a crash',
  async (name) => {
    const world = await World.open(LITTLE_MEMORY);
    await world.send(name, 'first');
    await world.send(name, 'urgent', { priority: 9 });
    await pack(world, name);
    await world.crash();
    await checkStoreIsWhole(world.disk);
    await world.send(name, 'last');
    expect(bodies(await world.drain(name))).toEqual(['urgent', 'first', 'last']);
  },
);

test('browsers and wildcards find packed queues', async () => {
  const world = await World.open(LITTLE_MEMORY);
  await world.send(JOBS, 'job');
  await pack(world);
  expect(await world.waiting(JOBS)).toEqual(['job']);
  expect(await world.waiting('/queue/crowd.*')).toHaveLength(CROWD.length);
  expect(await world.drain('/queue/crowd.*')).toHaveLength(CROWD.length);
});

test('a wildcard finds the packed queue that is named by its stem alone', async () => {
  const world = await World.open(LITTLE_MEMORY);
  for (const name of ['a', 'a.b', 'ab']) await world.send(`/queue/${name}`, name);
  await pack(world, '/queue/a');
  expect((await world.waiting('/queue/a.>')).sort()).toEqual(['a', 'a.b']);
});

test('expiry and retry timers reach a packed queue after a restart', async () => {
  const world = await World.open(LITTLE_MEMORY);
  await world.send(JOBS, 'retried');
  const worker = await world.consumer(JOBS);
  await worker.nack(await worker.receive(), { delay: 8000 });
  await worker.disconnect();
  await world.send(JOBS, 'expiring', { expiration: 5000 });
  await pack(world);
  await world.restart();
  await world.advance(8000);
  expect(await world.waiting(DLQ)).toEqual(['expiring']);
  expect(attempts(await world.drain(JOBS))).toEqual(['retried 2*']);
});

test('a packed queue counts its scheduled messages', async () => {
  const world = await World.open({ ...LITTLE_MEMORY, destinations: [{ match: JOBS, maxMessages: 1 }] });
  await world.send(JOBS, 'later', { AMQ_SCHEDULED_DELAY: 5000 });
  await pack(world);
  await world.crash();
  await expect(world.send(JOBS, 'now')).rejects.toMatchObject(refused('destination-full'));
  await world.advance(5000);
  expect(bodies(await world.drain(JOBS))).toEqual(['later']);
  await world.send(JOBS, 'now');
});

test('idleExpiry deletes a packed queue', async () => {
  const world = await World.open({ ...LITTLE_MEMORY, destinations: [{ match: JOBS, idleExpiry: 5000 }] });
  await world.send(JOBS, 'job');
  await pack(world);
  await world.advance(4000);
  expect(world.core.queues.has(JOBS)).toBe(false);
});

test('what is not persistent ends with a restart, though its queue is packed', async () => {
  const world = await World.open(LITTLE_MEMORY);
  await world.send(JOBS, 'kept');
  await world.send(JOBS, 'passing', { persistent: false });
  await pack(world);
  await world.restart();
  await world.advance(1000);
  expect(world.core.queues.find(JOBS).counts.messages).toBe(1);
  expect(bodies(await world.drain(JOBS))).toEqual(['kept']);
});

test('the API lists, adds up and moves packed queues', async () => {
  const { world, api } = await operate(LITTLE_MEMORY);
  await world.send(JOBS, numbered(3));
  await pack(world);
  expect((await api.get('overview')).totals).toMatchObject({ queues: 101, ready: 103 });
  expect(pick('name', await api.all('destinations', { limit: 40 }))).toEqual([...CROWD, JOBS].sort());
  expect(await api.post('move', { destination: JOBS, to: CROWD[0] })).toMatchObject({ affected: 3 });
  expect(await world.waiting(CROWD[0])).toEqual(['filler', ...numbered(3)]);
});

test('PackedQueues agrees with a map, also when it is loaded again', async () => {
  const name = fc.string({
    unit: fc.constantFrom('a', 'b', '"', '\n', '\\', '[', ',', 'я', '🐎'),
    minLength: 1,
    maxLength: 4,
  });
  const check = fc.asyncProperty(fc.array(name, { minLength: 200, maxLength: 400 }), async (names) => {
    const stored = new Map<string, Buffer>();
    let lastId = 0;
    const journal = {
      nextId: () => ++lastId,
      put: (_, slot, value) => stored.set(slot, value),
      delete: (_, slot) => stored.delete(slot),
      reader: { pages: () => [() => ({ entries: [...stored] })] },
    };
    const [memory, model] = [new Pool(() => {}), new Map<string, PackedQueue>()];
    let packed = new PackedQueues('p', journal as never, journal as never, memory, (queue: PackedQueue) =>
      countsOf(queue, 0),
    );
    for (const [id, one] of names.entries()) {
      expect(packed.take(one)).toEqual(model.get(one));
      if (model.delete(one)) continue;
      model.set(one, [one, id, 1, 10, 0, [4], 0, 0, 0]);
      packed.add(model.get(one));
    }
    packed.save();
    memory.bytes = 0;
    packed = new PackedQueues('p', journal as never, journal as never, memory, (queue: PackedQueue) =>
      countsOf(queue, 0),
    );
    await packed.load();
    expect(packed.totals).toMatchObject({ queues: model.size, bytes: 10 * model.size });
    for (const start of ['', 'a', '"', '🐎']) {
      const found = Array.from(packed.startingWith(start), ([one]) => one);
      expect(found.sort()).toEqual([...model.keys()].filter((one) => one.startsWith(start)).sort());
    }
    for (const [one, queue] of model) expect(packed.take(one)).toEqual(queue);
    packed.save();
    expect([stored.size, memory.bytes]).toEqual([0, 0]);
  });
  await fc.assert(check, { seed: 61613, numRuns: 10 });
});

test.each(['forget', 'keep'] as const)(
  'a crash at any write loses nothing confirmed, if the disk would %s it',
  async (unflushed) => {
    for (let writes = 0; writes < 6; writes++) {
      const world = await World.open(LITTLE_MEMORY);
      await world.send(JOBS, 'first');
      await pack(world);
      const client = await world.connect();
      world.disk.writes.delayMs = () => 10;
      for (const receipt of numbered(6)) {
        client.post('SEND', { destination: [JOBS, ...CROWD].join(), receipt }, receipt);
        await world.advance(10);
        if (Number(receipt) === writes) break;
      }
      client.post('SEND', { destination: [JOBS, ...CROWD].join() }, 'unconfirmed');
      await world.settle();
      world.disk.writes.delayMs = () => 0;
      await world.crash(unflushed);
      await checkStoreIsWhole(world.disk);
      const last = unflushed === 'keep' ? ['unconfirmed'] : [];
      expect(await world.waiting(JOBS)).toEqual(['first', ...numbered(writes + 1), ...last]);
    }
  },
);
