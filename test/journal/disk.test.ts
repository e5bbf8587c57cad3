import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { DiskSpace } from '../../src/journal/disk-space.ts';
import { Journal } from '../../src/journal/journal.ts';
import { END, encodeNumber, KeyPrefix } from '../../src/journal/keys.ts';
import { SpaceReclaimer } from '../../src/journal/space-reclaimer.ts';
import { TestClock } from '../support/clock.ts';
import { MemoryDisk } from '../support/memory-store.ts';
import { Bench, openLevel, PREFIX, recordingLog, scratchFolder } from './support.ts';

const MIB = 1 << 20;
const keyOf = (queue: number, suffix: number) => KeyPrefix.messagesOf(queue) + encodeNumber(suffix);

async function watched() {
  const clock = new TestClock();
  const memory = new MemoryDisk();
  const store = memory.open();
  const [reclaim, fail] = [vi.spyOn(store, 'reclaim'), vi.fn()];
  const disk = new DiskSpace(store, () => 0);
  const reclaimer = new SpaceReclaimer(store, disk, clock, fail);
  await reclaimer.watch();
  return { clock, memory, disk, reclaimer, reclaim, fail };
}

test('free space is measured twice a second', async () => {
  const { clock, memory, disk } = await watched();
  memory.freeBytes = 5;
  await clock.advance(500);
  expect(disk.freeBytes).toBe(5);
});

test.each(['log', 'memory'] as const)(
  'between measurements, a value kept in the %s is not free space',
  async (keep) => {
    const bench = await Bench.open();
    const takenMib = () => Math.round((bench.disk.freeBytes - bench.journal.disk.freeBytes) / MIB);
    const copies = keep === 'log' ? 2 : 1;
    bench.journal.add(PREFIX, encodeNumber(1), Buffer.alloc(3 * MIB), keep);
    expect(takenMib()).toBe(3 * copies);
    await bench.flush();
    expect(takenMib()).toBe(3 * copies);
    bench.journal.add(PREFIX, encodeNumber(2), Buffer.alloc(6 * MIB), keep);
    await bench.flush();
    expect([bench.keysOn(PREFIX).length, takenMib()]).toEqual([2, 9 * copies]);
  },
);

test('when space is short a move waits for what it freed, and receipts and purges do not', async () => {
  const bench = await Bench.open();
  bench.add(1, 'a');
  bench.disk.freeBytes = 20 * MIB;
  await bench.checkpoint();
  let endReclaim = (_: boolean) => {};
  vi.spyOn(bench.store, 'reclaim').mockReturnValue(new Promise((resolve) => (endReclaim = resolve)));
  const moved = vi.fn();
  bench.delete(1, 5 * MIB);
  void bench.journal.roomToMove().then(moved);
  await bench.clock.settle();
  bench.add(2, 'b');
  await bench.done(bench.journal.room());
  expect(moved).not.toHaveBeenCalled();
  endReclaim(false);
  await bench.clock.settle();
  expect(moved).toHaveBeenCalled();
});

test('the range of what was deleted is reclaimed, once', async () => {
  const { clock, reclaimer, reclaim } = await watched();
  for (const suffix of [5, 3, 9]) reclaimer.addGarbage(keyOf(1, suffix), 4 * MIB);
  await clock.advance(60_000);
  expect(reclaim.mock.calls).toMatchObject([
    [{ from: keyOf(1, 3), to: `${keyOf(1, 9)}\0` }, expect.any(Number), false],
  ]);
});

test('a little garbage is left alone, until that of many queues adds up', async () => {
  const { clock, reclaimer, reclaim } = await watched();
  reclaimer.addGarbage(keyOf(1, 1), MIB);
  await clock.advance(20_000);
  expect(reclaim).not.toHaveBeenCalled();
  for (let queue = 2; queue <= 10; queue++) reclaimer.addGarbage(keyOf(queue, 1), MIB);
  await clock.advance(20_000);
  expect(reclaim.mock.calls).toMatchObject([
    [{ from: keyOf(1, 1), to: `${keyOf(10, 1)}\0` }, expect.any(Number), false],
  ]);
});

test('garbage that is not yet worth the work is offered again, with what has joined it', async () => {
  const { clock, reclaimer, reclaim } = await watched();
  reclaim.mockResolvedValueOnce(false);
  reclaimer.addGarbage(keyOf(1, 1), 10 * MIB);
  await clock.advance(5000);
  reclaimer.addGarbage(keyOf(1, 2), 10 * MIB);
  await clock.advance(20_000);
  expect(reclaim.mock.calls.map(([, bytes]) => Math.round(bytes / MIB))).toEqual([10, 20]);
});

test('garbage from before a restart is found from the size of the store', async () => {
  const { clock, memory, reclaimer, reclaim } = await watched();
  memory.entries.set('dead', Buffer.alloc(20 * MIB));
  await clock.advance(500);
  reclaimer.estimateGarbage(15 * MIB);
  await clock.advance(10_000);
  expect(reclaim).not.toHaveBeenCalled();
  reclaimer.estimateGarbage(MIB);
  await clock.advance(10_000);
  expect(reclaim.mock.calls).toMatchObject([[{ from: '', to: END }, expect.any(Number), false]]);
});

test('a failure to reclaim is a failure of the store', async () => {
  const { clock, reclaimer, reclaim, fail } = await watched();
  reclaim.mockRejectedValue(new Error('IO error'));
  reclaimer.addGarbage(keyOf(1, 1), 10 * MIB);
  await clock.advance(5000);
  expect(fail).toHaveBeenCalledWith(new Error('IO error'));
});

test('a drained backlog gives its disk back on LevelDB', async () => {
  const folder = scratchFolder();
  const sizeOf = (name: string) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  const usedBytes = () => readdirSync(folder).reduce((sum, name) => sum + sizeOf(name), 0);
  const clock = new TestClock();
  const ticking = <Result>(work: Promise<Result>) => {
    const ticks = setInterval(() => void clock.step(), 1);
    return work.finally(() => clearInterval(ticks));
  };
  const journal = await ticking(Journal.open(await openLevel(folder), clock, recordingLog()));
  const value = Buffer.alloc(64 << 10, 1);
  for (let suffix = 0; suffix < 1000; suffix++) {
    journal.add(PREFIX, encodeNumber(suffix), value, 'log');
    if (suffix % 50 === 49) await ticking(journal.flushed());
  }
  expect(usedBytes()).toBeGreaterThan(60 * MIB);

  for (let suffix = 0; suffix < 1000; suffix++) journal.delete(PREFIX, encodeNumber(suffix), value.length);
  await vi.waitUntil(() => clock.advance(500).then(() => usedBytes() < 10 * MIB), { timeout: 30_000, interval: 10 });
  await ticking(journal.close());
});
