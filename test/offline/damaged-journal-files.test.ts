import { randomBytes } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { withChecksum } from '../../src/journal/checksum.ts';
import { encodeNumber, KeyPrefix } from '../../src/journal/keys.ts';
import { JournalFiles, readJournalFiles } from '../../src/journal/leveldb/journal-files.ts';
import { Reserve } from '../../src/journal/leveldb/reserve.ts';
import { SIZES } from '../../src/journal/leveldb/sizes.ts';
import { SystemFolder } from '../../src/journal/leveldb/system-folder.ts';
import { scratchFolder } from '../journal/support.ts';
import { TestClock } from '../support/clock.ts';
import { cut, fileOf, flip, JOURNAL } from './damage.ts';

function record(number: number, body: string | Buffer = `record ${number};`.padEnd(300)): [number, Buffer[]] {
  return [number, [withChecksum(KeyPrefix.log + encodeNumber(number), Buffer.from(body))]];
}

async function started(folder = scratchFolder(), after = 0) {
  const notes: string[] = [];
  const [clock, files] = [new TestClock(), new SystemFolder(folder)];
  const log = new JournalFiles({
    folder: files,
    reserve: await Reserve.open(files, randomBytes(1)),
    clock,
    sizes: SIZES,
    randomBytes,
    note: async ({ what }) => void notes.push(what),
    onGrowth: async () => {},
  });
  const checkpoint = () => {
    log.cut();
    return log.dropBeforeCut();
  };
  const append = async (...numbers: number[]) => {
    for (const number of numbers) await log.append(...record(number));
  };
  onTestFinished(() => log.close());
  await log.read(after);
  await checkpoint();
  return { folder, clock, log, notes, checkpoint, append };
}

async function found(folder: string, after = 0) {
  const { records, damage } = await readJournalFiles(new SystemFolder(folder), after);
  return { numbers: records.map(({ number }) => number), damage: damage?.what };
}

const filesIn = (folder: string) => readdirSync(folder).filter((name) => JOURNAL.test(name));

test('records of any size are read back as they were written, from both sides of a cut', async () => {
  const { folder, log } = await started();
  const bodies = [0, 1, 70_000, 9 << 20, 5].map((size) => randomBytes(size));
  for (const [at, body] of bodies.entries()) {
    if (at === 3) log.cut();
    await log.append(...record(at + 1, body));
  }
  const { records } = await readJournalFiles(new SystemFolder(folder), 0);
  const read = await Promise.all(records.map((each) => each.read([{ at: 0, bytes: each.bytes }])));
  expect(read.map(([body], at) => body.equals(bodies[at]))).toEqual(bodies.map(() => true));
  expect(await found(folder, 2)).toEqual({ numbers: [3, 4, 5], damage: undefined });
});

test('two files take turns, and what is left of older records is not read', async () => {
  const { folder, log, append } = await started();
  const names = new Set<string>();
  await append(1, 2, 3, 4);
  for (let number = 5; number < 12; number++) {
    log.cut();
    await append(number);
    await log.dropBeforeCut();
    for (const name of filesIn(folder)) names.add(name);
    expect(await found(folder, number - 1)).toEqual({ numbers: [number], damage: undefined });
  }
  expect(names.size).toBe(2);
});

test('a message that holds what looks like a record is not taken for one', async () => {
  const other = await started();
  await other.append(1, 2, 3);
  const { folder, log } = await started();
  await log.append(...record(1, readFileSync(fileOf(other.folder, JOURNAL))));
  expect((await found(folder)).numbers).toEqual([1]);
});

test('a file goes once the load no longer needs it, and a stopped log has none', async () => {
  const { folder, clock, log, checkpoint, append } = await started();
  await log.append(...record(1, Buffer.alloc(4 << 20)));
  await checkpoint();
  await append(2);
  expect(statSync(fileOf(folder, JOURNAL)).size).toBeGreaterThan(4 << 20);
  await checkpoint();
  expect(filesIn(folder)).toEqual([]);

  for (const end of [() => clock.advance(5000), () => log.close()]) {
    await append(3);
    await checkpoint();
    expect(filesIn(folder)).toHaveLength(1);
    await end();
    await vi.waitFor(() => expect(filesIn(folder)).toEqual([]));
  }
});

test.each<[string, (file: string) => void]>([
  ['cut short', (file) => cut(file, 50)],
  ['with a flipped bit', (file) => flip(file, 'record 3;')],
])('a last record that is %s is damage only if it was confirmed', async (_, spoil) => {
  const { folder, append } = await started();
  await append(1, 2);
  const marks = readFileSync(join(folder, 'JOURNALED'));
  await append(3);
  spoil(fileOf(folder, JOURNAL));
  expect(await found(folder)).toEqual({ numbers: [1, 2], damage: expect.stringMatching(/1 confirmed write/) });
  writeFileSync(join(folder, 'JOURNALED'), marks);
  expect(await found(folder)).toEqual({ numbers: [1, 2], damage: undefined });
});

test('a missing file is noted once, before the start removes its traces', async () => {
  const { folder, append } = await started();
  await append(1, 2, 3);
  rmSync(fileOf(folder, JOURNAL));
  expect((await started(folder)).notes).toEqual([expect.stringMatching(/journal has lost its end, with 3 confirmed/)]);
  expect((await started(folder)).notes).toEqual([]);
});

test('a flipped bit anywhere costs one record, and hides no other', async () => {
  const { folder, log } = await started();
  for (const number of [1, 2, 3]) await log.append(...record(number, 'short'));
  const file = fileOf(folder, JOURNAL);
  const { size } = statSync(file);
  // As in a file that is being written over.
  appendFileSync(file, Buffer.alloc(100));
  for (let at = 0; at < size; at++) {
    flip(file, at, at % 8);
    expect((await found(folder)).numbers).toEqual([1, 2, 3].toSpliced(Math.floor((3 * at) / size), 1));
    flip(file, at, at % 8);
  }
});
