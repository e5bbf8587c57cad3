import { describe, expect, test } from 'vitest';
import { FORMAT_KEY, KeyPrefix, STATE_KEY } from '../../src/journal/keys.ts';
import { RESTORING_KEY } from '../../src/journal/stored-state.ts';
import { OperatorError } from '../../src/runtime/errors.ts';
import { Bench } from './support.ts';

/** Has lost power with one text checkpointed, and three in a log record each. */
async function crashed(hasLog: boolean) {
  const bench = await Bench.open({ hasLog });
  bench.add(0, 'checkpointed');
  await bench.checkpoint();
  for (const suffix of [1, 2, 3]) {
    bench.add(suffix, `logged ${suffix}`);
    await bench.flush();
  }
  bench.cutPower();
  return bench;
}

test.each([true, false])('a start plays the log over the last checkpoint (own log: %s)', async (hasLog) => {
  const bench = await crashed(hasLog);
  await bench.start();
  bench.delete(0);
  bench.put(2, 'changed');
  bench.add(4, 'added');
  await bench.flush();
  await bench.crash();
  expect(await bench.texts()).toEqual(['logged 1', 'changed', 'logged 3', 'added']);
  expect(bench.keysOn(KeyPrefix.log)).toEqual([]);
});

test.each([
  ['forget', ['old']],
  ['keep', ['one', 'other']],
] as const)('the write in flight is whole or absent: %s', async (unflushed, texts) => {
  const bench = await Bench.open();
  bench.add(1, 'old');
  await bench.flush();
  bench.disk.writes.hold();
  bench.delete(1);
  bench.add(2, 'one');
  bench.add(3, 'other');
  await bench.clock.advance(5);
  await bench.crash(unflushed);
  expect(await bench.texts()).toEqual(texts);
});

test('a log kept as keys is played and deleted by a store that has one of its own', async () => {
  const bench = await crashed(false);
  bench.disk.hasLog = true;
  await bench.start();
  expect(await bench.texts()).toEqual(['checkpointed', 'logged 1', 'logged 2', 'logged 3']);
  expect(bench.keysOn(KeyPrefix.log)).toEqual([]);
});

test('a start reads none of the backlog', async () => {
  const bench = await Bench.open();
  for (let suffix = 0; suffix < 20_000; suffix++) bench.add(suffix, 'a');
  await bench.flush();
  const before = bench.disk.reads.count;
  await bench.crash();
  expect(bench.disk.reads.count - before).toBeLessThanOrEqual(3);
});

test('ids go on rising, and only a crash marks the earlier ones', async () => {
  const bench = await Bench.open();
  const first = bench.journal.nextId();
  await bench.done(bench.journal.close());
  await bench.start();
  const second = bench.journal.nextId();
  expect(second).toBeGreaterThan(first);
  expect(bench.journal.crashedAtId).toBeLessThan(first);

  bench.add(second, 'a');
  await bench.flush();
  await bench.crash();
  await bench.done(bench.journal.close());
  await bench.start();
  expect(bench.journal.crashedAtId).toBeGreaterThanOrEqual(second);
  expect(bench.journal.nextId()).toBeGreaterThan(bench.journal.crashedAtId);
});

describe('a start refuses, and changes nothing in,', () => {
  type Spoil = (entries: Map<string, Buffer>, log: string[]) => unknown;
  test.each<[string, Spoil, RegExp]>([
    ['a newer format', (entries) => entries.set(FORMAT_KEY, Buffer.from('99')), /has format 99.*up to \d\. Upgrade/],
    ['a format that is no number', (entries) => entries.set(FORMAT_KEY, Buffer.from('q')), /damaged: its format/],
    ["another program's data", (entries) => entries.delete(FORMAT_KEY), /not Hoofbeat's/],
    ['an unfinished restore', (entries) => entries.set(RESTORING_KEY, Buffer.alloc(0)), /restore.*did not finish/],
    ['a damaged checkpoint', (entries) => entries.get(STATE_KEY)?.write('['), /last checkpoint cannot be read/],
    ['a hole in the log', (entries, log) => entries.delete(log[1]), /writes 3 to 3 are missing/],
    ['a damaged log record', (entries, log) => entries.get(log[2])?.write('!', 20), /write 4 fails its checksum/],
  ])('%s', async (_, spoil, message) => {
    const bench = await crashed(false);
    spoil(bench.disk.entries, bench.keysOn(KeyPrefix.log));
    const before = bench.disk.writes.count;
    const refusal = await bench.start().catch((error) => error);
    expect(refusal).toBeInstanceOf(OperatorError);
    expect(refusal.message).toMatch(message);
    expect(bench.disk.writes.count).toBe(before);
  });
});
