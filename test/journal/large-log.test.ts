import { expect, test, vi } from 'vitest';
import { withoutChecksum } from '../../src/journal/checksum.ts';
import { Journal } from '../../src/journal/journal.ts';
import { decodeNumber, encodeNumber, PREFIX_BYTES } from '../../src/journal/keys.ts';
import { SIZES } from '../../src/journal/leveldb/sizes.ts';
import { LogRecord, Operation, piecesOf, recordInMemory } from '../../src/journal/log-record.ts';
import { StoppedJournal } from '../../src/journal/stopped-journal.ts';
import { Random } from '../simulation/random.ts';
import { TestClock } from '../support/clock.ts';
import { FolderDisk } from '../support/folder-disk.ts';
import { PLENTY, PREFIX, recordingLog } from './support.ts';

const MIB = 1 << 20;
const SMALL_STEPS = { ...SIZES, readBytes: MIB / 4, recoveryStepBytes: MIB };
const COUNT = 1500;
const textOf = (suffix: number) => `value ${suffix};`.padEnd(4000);
/** Every tenth is deleted at the end of the record that adds it. */
const LIVE = Array.from({ length: COUNT }, (_, suffix) => suffix).filter((suffix) => suffix % 10 > 0);

/** Has lost power with one record of 6 MB in its log, which is many steps and reads. */
async function crashed() {
  const clock = new TestClock();
  const disk = new FolderDisk(clock, new Random(1), ({ what }) => expect.unreachable(what));
  Object.assign(disk, { killShare: 0, sweepShare: 0 });
  const done = async <Result>(work: Promise<Result>) => (await Promise.all([work, clock.settle()]))[0];
  const journal = await done(Journal.open(await disk.openStore(clock, SIZES), clock, recordingLog()));
  for (let suffix = 0; suffix < COUNT; suffix++)
    journal.add(PREFIX, encodeNumber(suffix), Buffer.from(textOf(suffix)), 'log');
  for (let suffix = 0; suffix < COUNT; suffix += 10) journal.delete(PREFIX, encodeNumber(suffix));
  await done(journal.flushed());
  disk.crash();
  clock.clear();
  return { clock, disk, done };
}

const liveIn = (entries: [string, Buffer | undefined][], at: number) =>
  entries.map(([key, value]) => (String(value) === textOf(decodeNumber(key, at)) ? decodeNumber(key, at) : 'wrong'));

async function verified(disk: FolderDisk) {
  const stopped = await StoppedJournal.open({
    async *pages(from) {
      yield disk.between({ from, to: '\xff' });
    },
    readLog: (after) => disk.loggedAfter(after),
  });
  const records = [];
  for await (const page of stopped.records()) records.push(...page);
  return { damage: stopped.damage, live: liveIn(records, PREFIX_BYTES) };
}

test('a start saves a record that is too large for memory in steps', async () => {
  const { clock, disk, done } = await crashed();
  const store = await disk.openStore(clock, SMALL_STEPS);
  const write = vi.spyOn(store, 'write');
  const journal = await done(Journal.open(store, clock, recordingLog()));
  const sizes = write.mock.calls.map(([writes]) => writes.reduce((sum, [, value]) => sum + (value?.length ?? 0), 0));
  expect(Math.max(...sizes)).toBeLessThan(2 * MIB);
  expect(liveIn((await journal.reader.page(PREFIX, '', '\xff', PLENTY))().entries, 0)).toEqual(LIVE);
});

test.each([0, 1, 2])(
  'after a power cut at step %i, verify and a start with other steps find it whole',
  async (step) => {
    const { clock, disk, done } = await crashed();
    const store = await disk.openStore(clock, SMALL_STEPS);
    const write = store.write.bind(store);
    let steps = 0;
    store.write = (writes) => (steps++ < step ? write(writes) : new Promise(() => {}));
    void Journal.open(store, clock, recordingLog());
    await clock.settle();
    disk.crash();
    expect([steps, await verified(disk)]).toEqual([step + 1, { damage: [], live: LIVE }]);
    const journal = await done(Journal.open(await disk.openStore(clock, SIZES), clock, recordingLog()));
    expect(liveIn((await journal.reader.page(PREFIX, '', '\xff', PLENTY))().entries, 0)).toEqual(LIVE);
  },
);

test('a large record copies only its first megabyte and its small values, and reads back whole', async () => {
  const random = new Random(5);
  const values = Array.from({ length: 12_000 }, (_, n) => Buffer.alloc(random.pick([0, 400, 512, 513, 4000]), n));
  const record = new LogRecord();
  for (const [suffix, value] of values.entries()) record.append(Operation.add, PREFIX, encodeNumber(suffix), value);
  const parts = record.finish('key', 7);
  const referred = new Set(parts);
  expect(values.slice(2000).filter((value) => value.length > 512 && !referred.has(value))).toEqual([]);
  const read: Buffer[] = [];
  for await (const { changes } of piecesOf(recordInMemory(1, withoutChecksum('key', Buffer.concat(parts)) as Buffer))) {
    read.push(...changes.map(({ value }) => value));
  }
  expect([read.length, read.every((value, at) => value.equals(values[at]))]).toEqual([values.length, true]);
});
