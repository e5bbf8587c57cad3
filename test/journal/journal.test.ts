import { describe, expect, test, vi } from 'vitest';
import { encodeNumber, KeyPrefix } from '../../src/journal/keys.ts';
import { Bench, PLENTY, PREFIX } from './support.ts';

const MIB = 1 << 20;

describe('group commit', () => {
  test('all that is changed in one turn goes in one write', async () => {
    const bench = await Bench.open();
    const before = bench.disk.writes.count;
    const confirmed = vi.fn();
    for (let suffix = 0; suffix < 100; suffix++) {
      bench.add(suffix, 'a');
      bench.journal.afterFlush(confirmed);
    }
    await bench.clock.settle();
    expect(confirmed).toHaveBeenCalledTimes(100);
    expect(bench.disk.writes.count).toBe(before + 1);
  });

  test('nothing is confirmed during a write, and all that comes meanwhile shares the next', async () => {
    const bench = await Bench.open();
    const before = bench.disk.writes.count;
    const confirmed = vi.fn();
    bench.disk.writes.hold();
    for (let suffix = 0; suffix < 5; suffix++) {
      bench.add(suffix, 'a');
      bench.journal.afterFlush(confirmed);
      await bench.clock.advance(20);
    }
    expect(confirmed).not.toHaveBeenCalled();
    bench.disk.writes.release();
    await bench.clock.settle();
    expect(confirmed).toHaveBeenCalledTimes(5);
    expect(bench.disk.writes.count).toBe(before + 2);
  });

  test('a change that no one waits for is written within a few milliseconds', async () => {
    const bench = await Bench.open();
    const before = bench.disk.writes.count;
    bench.add(1, 'unhurried');
    await bench.clock.settle();
    expect(bench.disk.writes.count).toBe(before);
    await bench.clock.advance(5);
    await bench.crash();
    expect(await bench.texts()).toEqual(['unhurried']);
  });

  test('an idle journal writes nothing', async () => {
    const bench = await Bench.open();
    bench.add(1, 'a');
    await bench.checkpoint();
    const before = bench.disk.writes.count;
    await bench.flush();
    await bench.clock.advance(60_000);
    expect(bench.disk.writes.count).toBe(before);
  });

  test('what beforeWrite adds is in the same write', async () => {
    const bench = await Bench.open();
    bench.journal.beforeWrite = () => bench.put(2, 'count');
    bench.add(1, 'message');
    await bench.flush();
    await bench.crash();
    expect(await bench.texts()).toEqual(['message', 'count']);
  });

  test('those who outrun the disk wait until it has caught up', async () => {
    const bench = await Bench.open();
    bench.disk.writes.hold();
    bench.add(0, 'in flight');
    await bench.clock.advance(5);
    for (let suffix = 1; suffix <= 5; suffix++) bench.add(suffix, 'x'.repeat(MIB));
    expect(bench.journal.load).toBeGreaterThan(1);
    const resumed = vi.fn(() => bench.journal.load > 1);
    bench.journal.whenRoom(resumed);
    await bench.clock.advance(100);
    expect(resumed).not.toHaveBeenCalled();
    bench.disk.writes.release();
    await bench.clock.settle();
    expect(resumed.mock.results).toEqual([{ type: 'return', value: false }]);
  });
});

describe('the order of tasks', () => {
  test('a task runs at once if nothing is unwritten', async () => {
    const { journal } = await Bench.open();
    const ran: string[] = [];
    journal.afterFlush(() => ran.push('flush'));
    journal.inOrder(() => ran.push('turn'));
    expect(ran).toEqual(['flush', 'turn']);
  });

  test('a task that needs no write still waits for those before it', async () => {
    const bench = await Bench.open();
    const ran: number[] = [];
    bench.disk.writes.hold();
    bench.add(1, 'a');
    bench.journal.afterFlush(() => ran.push(1));
    await bench.clock.settle();
    bench.journal.inOrder(() => ran.push(2));
    bench.journal.afterFlush(() => ran.push(3));
    bench.add(2, 'b');
    bench.journal.afterFlush(() => ran.push(4));
    bench.journal.inOrder(() => ran.push(5));
    expect(ran).toEqual([]);
    bench.disk.writes.release();
    await bench.clock.settle();
    expect(ran).toEqual([1, 2, 3, 4, 5]);
  });

  test('a task given by a task comes after all that were waiting', async () => {
    const bench = await Bench.open();
    const ran: string[] = [];
    bench.add(1, 'a');
    bench.journal.afterFlush(() => bench.journal.afterFlush(() => ran.push('inner')));
    bench.journal.afterFlush(() => ran.push('second'));
    await bench.clock.settle();
    expect(ran).toEqual(['second', 'inner']);
  });
});

describe('checkpoints', () => {
  test.each([true, false])('give each change its own key, and drop the log (own log: %s)', async (hasLog) => {
    const bench = await Bench.open({ hasLog });
    bench.add(1, 'a');
    await bench.flush();
    expect([bench.keysOn(PREFIX).length, bench.keysOn(KeyPrefix.log).length]).toEqual([0, 1]);
    await bench.checkpoint();
    expect([bench.keysOn(PREFIX).length, bench.keysOn(KeyPrefix.log).length]).toEqual([1, 0]);
  });

  test('what is added and deleted between two never gets a key, or a tombstone', async () => {
    const bench = await Bench.open();
    const write = vi.spyOn(bench.store, 'write');
    bench.add(1, 'a');
    await bench.flush();
    bench.delete(1);
    await bench.checkpoint();
    expect(write.mock.calls.flat(2).filter(([key]) => key.startsWith(PREFIX))).toEqual([]);
  });

  test('hold up no receipt or read, however long they take', async () => {
    const bench = await Bench.open();
    bench.add(1, 'being saved');
    bench.disk.checkpoints.hold();
    await bench.checkpoint();
    bench.add(2, 'later');
    await bench.flush();
    expect(bench.keysOn(PREFIX)).toEqual([]);
    expect(await bench.texts()).toEqual(['being saved', 'later']);
    await bench.crash();
    expect(await bench.texts()).toEqual(['being saved', 'later']);
  });

  test('that fall behind make senders wait', async () => {
    const bench = await Bench.open();
    bench.disk.checkpoints.hold();
    for (let suffix = 0; suffix < 50; suffix++) {
      bench.add(suffix, 'x'.repeat(MIB));
      await bench.flush();
    }
    const resumed = vi.fn();
    void bench.journal.room().then(resumed);
    await bench.clock.advance(10_000);
    expect(resumed).not.toHaveBeenCalled();
    bench.disk.checkpoints.release();
    await bench.clock.settle();
    expect(resumed).toHaveBeenCalled();
  });

  test('have their garbage reclaimed only once it is deleted in the store', async () => {
    const bench = await Bench.open();
    const reclaim = vi.spyOn(bench.store, 'reclaim');
    bench.add(1, 'large');
    await bench.checkpoint();
    bench.disk.checkpoints.hold();
    bench.delete(1, 20 * MIB);
    await bench.clock.advance(20_000);
    expect(reclaim).not.toHaveBeenCalled();
    bench.disk.checkpoints.release();
    await bench.clock.advance(5000);
    expect(reclaim).toHaveBeenCalledOnce();
  });

  test('come before a snapshot, which has no log to go by', async () => {
    const bench = await Bench.open();
    bench.add(1, 'a');
    await bench.flush();
    const { value: page } = await bench.done(bench.journal.snapshot()[Symbol.asyncIterator]().next());
    expect(page.map(([key]: string[]) => key)).toContain(PREFIX + encodeNumber(1));
  });

  test('come early after many changes', async () => {
    const bench = await Bench.open();
    for (let suffix = 0; suffix < 20_000; suffix++) bench.add(suffix, 'a');
    await bench.clock.settle();
    expect(bench.keysOn(PREFIX)).toHaveLength(20_000);
  });

  test('keep the log short under writes that cancel out', async () => {
    const bench = await Bench.open();
    for (let suffix = 0; suffix < 80; suffix++) {
      bench.add(suffix, 'x'.repeat(MIB));
      bench.delete(suffix);
      await bench.flush();
    }
    expect(bench.keysOn(KeyPrefix.log).length).toBeLessThan(20);
  });

  test('a value kept in memory is written by a checkpoint, or once it is made durable', async () => {
    const bench = await Bench.open();
    bench.add(1, 'spilled', 'memory');
    await bench.checkpoint();
    bench.add(2, 'forgotten', 'memory');
    bench.add(3, 'promoted', 'memory');
    bench.journal.makeDurable(PREFIX, encodeNumber(3));
    await bench.flush();
    await bench.crash();
    expect(await bench.texts()).toEqual(['spilled', 'promoted']);
  });

  test('a value can be made durable while its checkpoint is being saved', async () => {
    const bench = await Bench.open();
    bench.add(1, 'promoted', 'memory');
    bench.disk.checkpoints.hold();
    await bench.checkpoint();
    bench.journal.makeDurable(PREFIX, encodeNumber(1));
    await bench.flush();
    await bench.crash();
    expect(await bench.texts()).toEqual(['promoted']);
  });
});

describe('a store that fails', () => {
  const failures = {
    write: (bench: Bench, error: Error) => {
      bench.disk.writes.failure = error;
    },
    lease: (bench: Bench, error: Error) => bench.store.lose(error),
    read: (bench: Bench, error: Error) => {
      bench.disk.reads.failure = error;
      return expect(bench.journal.reader.page(PREFIX, '', 'z', PLENTY)).rejects.toThrow('not available');
    },
  };

  test.each(Object.entries(failures))('in a %s has nothing more confirmed or written', async (_, fail) => {
    const bench = await Bench.open();
    const [error, confirmed] = [new Error('No space left on device'), vi.fn()];
    bench.add(1, 'a');
    bench.journal.afterFlush(confirmed);
    await fail(bench, error);
    await expect(bench.flush()).rejects.toMatchObject({ code: 'store-unavailable' });
    expect(await bench.journal.failed).toBe(error);

    bench.disk.writes.failure = undefined;
    const before = bench.disk.writes.count;
    bench.add(2, 'b');
    bench.journal.afterFlush(confirmed);
    await bench.clock.advance(10_000);
    await bench.journal.close();
    expect(confirmed).not.toHaveBeenCalled();
    expect(bench.disk.writes.count).toBe(before);
    expect(bench.clock.alarms).toBe(0);
  });
});

test('a damaged value is reported, and never read', async () => {
  const bench = await Bench.open();
  for (const suffix of [1, 2, 3]) bench.add(suffix, `text ${suffix}`);
  await bench.checkpoint();
  bench.disk.entries.get(PREFIX + encodeNumber(2))?.write('T');
  expect(await bench.texts()).toEqual(['text 1', 'text 3']);
  const lookUp = await bench.journal.reader.lookUp([[PREFIX, encodeNumber(2)]]);
  expect(lookUp(PREFIX, encodeNumber(2))).toBeUndefined();
  expect(bench.journal.damagedRecords).toBeGreaterThan(0);
  expect(bench.log.errors[0]).toMatchObject({ key: 'M:000000000001000000000002' });
});
