import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { isSound, withChecksum } from '../../src/journal/checksum.ts';
import { decodeNumber, END, encodeNumber, KeyPrefix, PREFIX_BYTES } from '../../src/journal/keys.ts';
import { LevelDatabase } from '../../src/journal/leveldb/database.ts';
import { SIZES } from '../../src/journal/leveldb/sizes.ts';
import { StoppedFolder } from '../../src/journal/leveldb/stopped-folder.ts';
import { SystemFolder } from '../../src/journal/leveldb/system-folder.ts';
import { writeValueFile } from '../../src/journal/leveldb/value-file.ts';
import { dueBytes } from '../../src/journal/leveldb/value-file-collector.ts';
import { ValueFiles } from '../../src/journal/leveldb/value-files.ts';
import type { Entry, Store, Write } from '../../src/journal/store.ts';
import { cut, fileOf, flip, TABLE, VALUES } from '../offline/damage.ts';
import { readAll } from '../support/store-contract.ts';
import { openLevel, scratchFolder } from './support.ts';

const KIB = 1024;
const EVERYTHING = { from: '\0', to: END };

const numbers = (from: number, to: number) => Array.from({ length: to - from }, (_, n) => from + n);
const keyOf = (n: number, queue = 1) => KeyPrefix.messagesOf(queue) + encodeNumber(n);
const put = (n: number, size = 16 * KIB, text = `value ${n};`, key = keyOf(n)): Entry => [
  key,
  withChecksum(key, Buffer.alloc(size, text)),
];
const erase = (n: number): Write => [keyOf(n), undefined];
const filesIn = (folder: string) => readdirSync(folder).filter((name) => VALUES.test(name));

/** Their numbers, if they are whole. Comparing large buffers is slow. */
const soundIn = (entries: Entry[]) =>
  entries.filter((entry) => isSound(...entry)).map(([key]) => decodeNumber(key, PREFIX_BYTES));

async function all(pages: AsyncIterable<Entry[]>) {
  const entries: Entry[] = [];
  for await (const page of pages) entries.push(...page);
  return entries;
}

/** Has values 0 up to 100 times `files`, a hundred to a file. */
async function filled(files: number) {
  const folder = scratchFolder();
  const store = await openLevel(folder);
  for (const file of numbers(0, files)) await store.write(numbers(100 * file, 100 * file + 100).map((n) => put(n)));
  return { folder, store };
}

const reclaim = (store: Store) => store.reclaim(EVERYTHING, Infinity);

test('the bulk of a write goes to a file, and is read back in every way', async () => {
  const { folder, store } = await filled(2);
  await store.write([put(200, 10), put(50, 10)]);
  expect(filesIn(folder)).toHaveLength(2);
  expect(soundIn(await readAll(store))).toEqual(numbers(0, 201));
  expect(soundIn(await all(store.snapshot()))).toEqual(numbers(0, 201));
  expect(soundIn(await store.read({ from: keyOf(98), to: END }, { count: 99, bytes: 40 * KIB }))).toEqual([
    98, 99, 100,
  ]);
  const wanted = [150, 3, 50, 4, 3];
  const values = await store.get([keyOf(999), ...wanted.map((n) => keyOf(n))]);
  expect([values[0], soundIn(wanted.map((n, at) => [keyOf(n), values[at + 1]]))]).toEqual([undefined, wanted]);
  await store.close();
  expect(soundIn(await all((await StoppedFolder.open(folder)).pages('')))).toEqual(numbers(0, 201));

  const again = await openLevel(folder);
  await again.write(numbers(201, 301).map((n) => put(n)));
  expect(soundIn(await readAll(again))).toEqual(numbers(0, 301));
  expect((await again.space()).usedBytes).toBeGreaterThan(300 * 16 * KIB);
});

test('a trickle, and many short queues, make no file', async () => {
  const folder = scratchFolder();
  const store = await openLevel(folder);
  await store.write(numbers(0, 50).map((n) => put(n)));
  await store.write(numbers(2, 200).map((queue) => put(0, 16 * KIB, 'x', keyOf(0, queue))));
  expect(filesIn(folder)).toEqual([]);
});

test.each(['packedQueues', 'histories'] as const)(
  'the pages of %s, which a start reads, make no file',
  async (kind) => {
    const folder = scratchFolder();
    const store = await openLevel(folder);
    await store.write(numbers(0, 2000).map((n) => put(n, KIB, 'x', KeyPrefix[kind] + encodeNumber(n))));
    expect(filesIn(folder)).toEqual([]);
  },
);

test('reclaiming deletes the files that nothing points to, even one that a crash left', async () => {
  const { folder, store } = await filled(3);
  await store.write(numbers(0, 199).map(erase));
  await store.close();
  writeFileSync(join(folder, '000004.values'), 'its pointers were never written');
  const again = await openLevel(folder);
  await reclaim(again);
  expect(filesIn(folder)).toEqual(['000002.values', '000003.values']);
  expect(soundIn(await readAll(again))).toEqual(numbers(199, 300));
});

test('an urgent sweep reads only the keys of the files that were touched, once it knows where those lie', async () => {
  const { folder, store } = await filled(6);
  await store.close();
  const again = await openLevel(folder);
  const read = vi.spyOn(LevelDatabase.prototype, 'read');
  onTestFinished(() => read.mockRestore());
  const keysReadFor = async (from: number, to: number) => {
    await again.write(numbers(from, to).map(erase));
    read.mockClear();
    await again.sweep?.([{ from: keyOf(from), to: keyOf(to) }]);
    return read.mock.settledResults.flatMap(({ value }) => value).length;
  };
  expect([await keysReadFor(0, 150), await keysReadFor(150, 320)]).toEqual([450, 80]);
  expect(filesIn(folder)).toEqual(['000004.values', '000005.values', '000006.values']);
  expect(soundIn(await readAll(again))).toEqual(numbers(320, 600));
});

test('a few messages that stay do not keep their files', async () => {
  const { store } = await filled(10);
  const stays = (n: number) => n % 10 === 0;
  await store.write(
    numbers(0, 1000)
      .filter((n) => !stays(n))
      .map(erase),
  );
  await reclaim(store);
  expect((await store.space()).usedBytes).toBeLessThan(120 * 16 * KIB);
  expect(soundIn(await readAll(store))).toEqual(numbers(0, 1000).filter(stays));
});

test.each([
  [10_000, 320],
  [400, 100],
  [0, 10],
])('with %i free, a store of 640 is swept once %i is dead', (free, dead) => {
  expect(dueBytes(640, free)).toBe(dead);
});

test('what one sweep has to leave counts toward the next', async () => {
  const { store } = await filled(10);
  for (const [from, to] of [
    [0, 50],
    [50, 90],
  ]) {
    const dying = numbers(0, 1000).filter((n) => n % 100 >= from && n % 100 < to);
    await store.write(dying.map(erase));
    await store.reclaim(EVERYTHING, dying.length * 17 * KIB);
  }
  expect((await store.space()).usedBytes).toBeLessThan(120 * 16 * KIB);
});

test('a snapshot keeps its files until it ends, even from a reclaim that began before it', async () => {
  const { folder, store } = await filled(4);
  const first = store.snapshot()[Symbol.asyncIterator]();
  await first.next();
  expect(await reclaim(store)).toBe(false);
  await first.return();

  const reclaiming = reclaim(store);
  const entries: Entry[] = [];
  for await (const page of store.snapshot()) {
    if (entries.length === 0) await store.write(numbers(0, 400).map(erase));
    entries.push(...page);
    // Enough for a reclaim that did not wait.
    for (const n of numbers(0, 50)) await store.write([erase(n)]);
  }
  await reclaiming;
  await reclaim(store);
  expect([soundIn(entries), filesIn(folder)]).toEqual([numbers(0, 400), []]);
});

test('a store that has been closed deletes no file', async () => {
  const folder = scratchFolder();
  const closing = new AbortController();
  const files = await ValueFiles.open(new SystemFolder(folder), SIZES, closing.signal);
  await files.write([put(0, 2048 * KIB)], async () => {});
  const release = files.hold();
  const removing = files.remove([1]);
  closing.abort();
  release();
  await expect(removing).rejects.toThrow();
  expect(filesIn(folder)).toHaveLength(1);
});

test('a file that could not be written whole is not left', async () => {
  const folder = scratchFolder();
  await expect(writeValueFile(new SystemFolder(folder), 1, [[keyOf(0), 'no buffer' as never]])).rejects.toThrow();
  expect(filesIn(folder)).toEqual([]);
});

test('what is written or deleted while files are being emptied stays so', async () => {
  const { store } = await filled(20);
  const stays = (n: number) => n % 3 === 0;
  const texts = new Map(
    numbers(0, 2000)
      .filter(stays)
      .map((n) => [n, `value ${n};`]),
  );
  await store.write(
    numbers(0, 2000)
      .filter((n) => !stays(n))
      .map(erase),
  );
  const reclaiming = reclaim(store);
  for (const [round, n] of fc.sample(fc.noBias(fc.nat(666)), { seed: 8, numRuns: 300 }).entries()) {
    if (round % 2) texts.set(3 * n, `round ${round};`);
    else texts.delete(3 * n);
    await store.write([round % 2 ? put(3 * n, 300, `round ${round};`) : erase(3 * n)]);
  }
  await reclaiming;
  const found = (await readAll(store)).map(([key, value]) => [
    decodeNumber(key, PREFIX_BYTES),
    `${value.toString().split(';')[0]};`,
  ]);
  expect(found).toEqual([...texts].sort(([a], [b]) => a - b));
  expect((await store.space()).usedBytes).toBeLessThan(1000 * 16 * KIB);
});

test.each<[string, (file: string) => void, number[]]>([
  ['a flipped bit', (file) => flip(file, 'value 50;'), [50]],
  ['a lost end', (file) => cut(file, 20 * KIB), [98, 99]],
  ['being missing', (file) => rmSync(file), numbers(0, 100)],
])('%s costs only the values that a file had there', async (_, spoil, lost) => {
  const { folder, store } = await filled(2);
  await store.close();
  spoil(join(folder, '000001.values'));
  const rest = numbers(0, 200).filter((n) => !lost.includes(n));
  for (const entries of [
    await all((await StoppedFolder.open(folder)).pages('')),
    await readAll(await openLevel(folder)),
  ]) {
    expect([entries.length, soundIn(entries)]).toEqual([200, rest]);
  }
});

test('a damaged pointer loses none of the others to a salvage', async () => {
  const { folder, store } = await filled(1);
  await store.close();
  await (await openLevel(folder)).close();
  // The first key has its pointer after LevelDB's eight bytes of sequence.
  flip(fileOf(folder, TABLE), 3 + keyOf(0).length + 8);
  const entries = await all((await StoppedFolder.open(folder)).pages(''));
  expect(soundIn(entries)).toEqual(numbers(1, 100));
});
