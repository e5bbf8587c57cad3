import { expect, test } from 'vitest';
import { Journal } from '../../src/journal/journal.ts';
import { encodeNumber } from '../../src/journal/keys.ts';
import { RESERVE_FILE, Reserve } from '../../src/journal/leveldb/reserve.ts';
import { SIZES } from '../../src/journal/leveldb/sizes.ts';
import { Random } from '../simulation/random.ts';
import { TestClock } from '../support/clock.ts';
import { FakeFolder } from '../support/fake-folder.ts';
import { FolderDisk } from '../support/folder-disk.ts';
import { DLQ, JOBS, World } from '../support/world.ts';
import { PLENTY, PREFIX, recordingLog } from './support.ts';

const MIB = 1 << 20;
const VALUE = Buffer.alloc(16 << 10, 'value');

async function reserveOf(bytes: number, freeBytes: number) {
  const space = { freeBytes: bytes + freeBytes };
  const reserve = await Reserve.open(new FakeFolder(space).mount(), Buffer.alloc(100));
  await reserve.growTo(bytes, 0);
  return { space, reserve };
}

test('the reserve gives up only what a write lacks', async () => {
  const { space, reserve } = await reserveOf(5000, 1000);
  expect(await reserve.withRoom(900, async () => space.freeBytes)).toBe(1000);
  expect(await reserve.withRoom(3000, async () => space.freeBytes)).toBe(3025);
  expect(reserve.bytes).toBe(2975);
});

test('it does not grow into the room of a write that is under way, nor into what is to stay free', async () => {
  const { space, reserve } = await reserveOf(5000, 0);
  await reserve.withRoom(2975, () => reserve.growTo(5000, 0));
  expect(space.freeBytes).toBe(3000);
  await reserve.growTo(5000, 1000);
  expect([reserve.bytes, space.freeBytes]).toEqual([4000, 1000]);
});

/** A journal on the real files of a data folder, at their real sizes, on a fake disk. */
async function onFakeDisk(freeBytes: number) {
  const clock = new TestClock();
  const disk = new FolderDisk(clock, new Random(1), ({ what }) => expect.unreachable(what));
  Object.assign(disk, { freeBytes, killShare: 1, sweepShare: 0 });
  const done = async <Result>(work: Promise<Result>) => (await Promise.all([work, clock.settle()]))[0];
  const open = async () => done(Journal.open(await disk.openStore(clock, SIZES), clock, recordingLog()));
  const bench = {
    clock,
    disk,
    done,
    journal: await open(),
    async restart() {
      disk.crash();
      clock.clear();
      bench.journal = await open();
    },
    async add(from: number, to: number) {
      for (let suffix = from; suffix < to; suffix++) {
        bench.journal.add(PREFIX, encodeNumber(suffix), VALUE, 'log');
        if (suffix % 50 === 49) await done(bench.journal.room());
      }
    },
    async count() {
      let count = 0;
      for await (const take of bench.journal.reader.pages(PREFIX, PLENTY)) count += take().entries.length;
      return count;
    },
  };
  return bench;
}

test('an empty store keeps a small reserve, which does not count as free', async () => {
  const { disk, journal } = await onFakeDisk(100 * MIB);
  expect(disk.folder.contentOf(RESERVE_FILE).length).toBe(MIB / 2);
  expect(journal.disk.freeBytes / MIB).toBeCloseTo(99.5);
});

test.each([50, 450, 1000])('a store of %i values opens on a disk with nothing free, and drains', async (count) => {
  const bench = await onFakeDisk(200 * MIB);
  await bench.add(0, count);
  bench.disk.freeBytes = 0;
  await bench.restart();
  expect(await bench.count()).toBe(count);
  for (let suffix = 0; suffix < count; suffix++) bench.journal.delete(PREFIX, encodeNumber(suffix), VALUE.length);
  await bench.clock.advance(10_000);
  await bench.restart();
  expect(await bench.count()).toBe(0);
  expect(bench.disk.freeBytes).toBeGreaterThan(count * VALUE.length);
});

test('a receipt waits until the reserve covers its record', async () => {
  const { disk, journal, done } = await onFakeDisk(200 * MIB);
  journal.add(PREFIX, encodeNumber(0), Buffer.alloc(3 * MIB), 'log');
  const reserved = await done(journal.flushed().then(() => disk.folder.contentOf(RESERVE_FILE).length));
  expect(reserved).toBeGreaterThan(3 * MIB);
});

test('a disk that fills under a running store still takes deletions', async () => {
  const bench = await onFakeDisk(200 * MIB);
  await bench.add(0, 100);
  await bench.clock.advance(10_000);
  bench.disk.freeBytes = 0;
  bench.journal.delete(PREFIX, encodeNumber(0), VALUE.length);
  await bench.done(bench.journal.flushed());
  await bench.restart();
  expect(await bench.count()).toBe(99);
});

test.each([
  ['all', 1],
  ['every other one', 2],
])('moving %s of the values keeps pace with the space that it frees', async (_, stride) => {
  const bench = await onFakeDisk(200 * MIB);
  await bench.add(0, 1500);
  await bench.clock.advance(10_000);
  bench.disk.freeBytes = 16 * MIB;
  await bench.clock.advance(500);
  const { journal } = bench;
  for (let suffix = 0; suffix < 1500; suffix += stride) {
    journal.delete(PREFIX, encodeNumber(suffix), VALUE.length);
    journal.add(PREFIX, encodeNumber(10_000 + suffix), VALUE, 'log');
    if (suffix % 50 > 0) continue;
    await bench.done(journal.roomToMove());
    expect(journal.disk.isTooFullToMove).toBe(false);
  }
  expect(await bench.count()).toBe(1500);
});

test('on a disk too full for a move, expiry waits for room, and the other timers go on', async () => {
  const world = await World.with({});
  await world.send(JOBS, 'stale', { expiration: 2000 });
  await world.send('/queue/retried', 'again');
  const worker = await world.consumer('/queue/retried');
  await worker.nack(await worker.receive(), { delay: 3000 });
  world.disk.freeBytes = 0;
  await world.advance(10_000);
  expect([(await worker.receive()).body, await world.waiting(DLQ)]).toEqual(['again', []]);
  world.disk.freeBytes = 2 ** 40;
  await world.advance(2000);
  expect(await world.waiting(DLQ)).toEqual(['stale']);
});
