import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { sealed } from '../../src/journal/checksum.ts';
import { numberAt, numberSlot, SHELF_BYTES, Shelf } from '../../src/journal/keys.ts';
import { JournalFiles, readJournalFiles } from '../../src/journal/level/journal-files.ts';
import type { Entry } from '../../src/journal/store.ts';
import { scratchFolder } from '../journal/support.ts';
import { cut, fileOf, flip, JOURNAL } from './files.ts';

afterEach(() => void vi.useRealTimers());

function record(number: number, body: string | Buffer = `record ${number};`.padEnd(300)): Entry {
  const key = Shelf.log + numberSlot(number);
  return [key, sealed(key, Buffer.from(body))];
}

async function started(folder = scratchFolder(), after = 0) {
  const notes: string[] = [];
  const log = new JournalFiles(folder, async ({ what }) => void notes.push(what));
  const checkpoint = () => {
    log.cut();
    return log.dropBeforeCut();
  };
  const append = async (...numbers: number[]) => {
    for (const number of numbers) await log.append(record(number));
  };
  onTestFinished(() => log.close());
  await log.read(after);
  await checkpoint();
  return { folder, log, notes, checkpoint, append };
}

async function found(folder: string, after = 0) {
  const { entries, damage } = await readJournalFiles(folder, after);
  return { numbers: entries.map(([key]) => numberAt(key, SHELF_BYTES)), damage: damage?.what };
}

const filesIn = (folder: string) => readdirSync(folder).filter((name) => JOURNAL.test(name));

test('records of any size are read back as they were written, from both sides of a cut', async () => {
  const { folder, log } = await started();
  const records = [0, 1, 70_000, 3 << 20, 5].map((size, at) => record(at + 1, Buffer.alloc(size, at)));
  for (const [at, each] of records.entries()) {
    if (at === 3) log.cut();
    await log.append(each);
  }
  const asText = (entries: Entry[]) => entries.map(([key, value]) => key + value.toString('latin1'));
  expect(asText((await readJournalFiles(folder, 0)).entries)).toEqual(asText(records));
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
  await log.append(record(1, readFileSync(fileOf(other.folder, JOURNAL))));
  expect((await found(folder)).numbers).toEqual([1]);
});

test('a file goes once the load no longer needs it, and a stopped log has none', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const { folder, log, checkpoint, append } = await started();
  await log.append(record(1, Buffer.alloc(4 << 20)));
  await checkpoint();
  await append(2);
  expect(statSync(fileOf(folder, JOURNAL)).size).toBeGreaterThan(4 << 20);
  await checkpoint();
  expect(filesIn(folder)).toEqual([]);

  for (const end of [() => vi.advanceTimersByTime(5000), () => log.close()]) {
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
  for (const number of [1, 2, 3]) await log.append(record(number, 'short'));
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
