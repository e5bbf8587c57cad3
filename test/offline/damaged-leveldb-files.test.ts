import { appendFileSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isSound, withChecksum } from '../../src/journal/checksum.ts';
import { END } from '../../src/journal/keys.ts';
import { StoppedFolder } from '../../src/journal/leveldb/stopped-folder.ts';
import type { Write } from '../../src/journal/store.ts';
import { openLevel, recordingLog, scratchFolder } from '../journal/support.ts';
import { readAll } from '../support/store-contract.ts';
import { contentsOf, copyOf, cut, fileOf, flip, LOG, TABLE } from './damage.ts';

const keyOf = (n: number) => `key-${String(n).padStart(5, '0')}`;
const put = (n: number, size = 200): Write => [
  keyOf(n),
  withChecksum(keyOf(n), Buffer.from(`value ${n};`.padEnd(size))),
];
const upTo = (count: number) => Array.from({ length: count }, (_, n) => n);

/** A stopped store whose log has `count` writes of one key each. */
async function logged(count: number) {
  const folder = scratchFolder();
  const store = await openLevel(folder);
  for (const n of upTo(count)) await store.write([put(n)]);
  await store.close();
  return folder;
}

/** A stopped store with `writes` in one table. */
async function tabled(...writes: Write[][]) {
  const folder = scratchFolder();
  const store = await openLevel(folder);
  for (const write of writes) await store.write(write);
  await store.close();
  await (await openLevel(folder)).close();
  return folder;
}

async function readStopped(folder: string) {
  const stopped = await StoppedFolder.open(folder);
  const keys: string[] = [];
  for await (const entries of stopped.pages(''))
    for (const entry of entries) if (isSound(...entry)) keys.push(entry[0]);
  return { keys, damage: stopped.damage };
}

async function expectRefusal(folder: string, message: RegExp) {
  const before = contentsOf(folder);
  await expect(openLevel(folder)).rejects.toThrow(message);
  expect(contentsOf(folder)).toEqual(before);
}

test('a stopped folder reads as LevelDB reads it, through restarts and compactions', async () => {
  const folder = scratchFolder();
  const change = fc.tuple(fc.nat(300), fc.constantFrom(0, 0, 20, 20, 500, 40_000));
  const write = fc.uniqueArray(change, { selector: ([n]) => n, minLength: 20, maxLength: 80 });
  for (const [round, writes] of fc.sample(fc.array(write, { minLength: 1 }), { seed: 3, numRuns: 12 }).entries()) {
    const store = await openLevel(folder);
    for (const changes of writes)
      await store.write(changes.map(([n, size]) => (size ? put(n, size) : [keyOf(n), undefined])));
    if (round % 5 === 4) await store.reclaim({ from: '\0', to: END }, Infinity);
    const expected = (await readAll(store)).map(([key, value]) => key + value.toString('latin1'));
    await store.close();

    const stopped = await StoppedFolder.open(folder);
    for (const from of ['', keyOf(150)]) {
      const found: string[] = [];
      for await (const entries of stopped.pages(from))
        found.push(...entries.map(([key, value]) => key + value.toString('latin1')));
      expect(found).toEqual(expected.filter((text) => text >= from));
    }
    expect(stopped.damage).toEqual([]);
  }
});

test('a block that ends in a deletion is not damage', async () => {
  // A key of one letter cannot be shortened, so the index has it as it is, marked as deleted.
  const folder = await tabled([put(0), ['z', undefined]]);
  expect(await readStopped(folder)).toEqual({ keys: [keyOf(0)], damage: [] });
  await (await openLevel(folder)).close();
});

describe('a torn last write that was never confirmed is not damage', () => {
  test.each<[string, (log: string) => void]>([
    ['cut short', (log) => cut(log, 50)],
    ['with a page missing', (log) => flip(log, 'value 5;')],
    ['followed by zeros', (log) => [cut(log, 50), appendFileSync(log, Buffer.alloc(40_000))]],
  ])('%s', async (_, tear) => {
    const folder = scratchFolder();
    const store = await openLevel(folder);
    for (const n of upTo(5)) await store.write([put(n)]);
    const marks = readFileSync(join(folder, 'CONFIRMED'));
    await store.write([put(5), put(6, 100_000)]);
    await store.close();
    writeFileSync(join(folder, 'CONFIRMED'), marks);
    tear(fileOf(folder, LOG));

    expect(await readStopped(folder)).toEqual({ keys: upTo(5).map(keyOf), damage: [] });
    const log = recordingLog();
    expect(await readAll(await openLevel(folder, log))).toHaveLength(5);
    expect(log.errors).toEqual([]);
  });
});

test('zeros at the end of the manifest are not damage', async () => {
  const folder = await tabled([put(0)]);
  appendFileSync(fileOf(folder, /MANIFEST/), Buffer.alloc(100));
  expect(await readStopped(folder)).toEqual({ keys: [keyOf(0)], damage: [] });
  expect(await readAll(await openLevel(folder))).toHaveLength(1);
});

describe('a log', () => {
  test.each([
    [1, 9, /1 confirmed write, made at \d{4}-/],
    [600, 7, /3 confirmed writes, made from \d{4}-.* to \d{4}-/],
  ])('that has lost its last %i bytes is served, and reported at every start', async (bytes, left, message) => {
    const folder = await logged(10);
    cut(fileOf(folder, LOG), bytes);
    for (let start = 0; start < 2; start++) {
      expect((await readStopped(folder)).damage).toMatchObject([{ what: expect.stringMatching(message) }]);
      const log = recordingLog();
      const store = await openLevel(folder, log);
      expect(await readAll(store)).toHaveLength(left);
      expect(log.errors).toMatchObject([{ damage: expect.stringMatching(message) }]);
      await store.close();
    }
  });

  test.each([
    ['first', 0],
    ['middle', 150],
    ['last', 299],
  ])('with a flipped bit in its %s write is refused, and the rest can be read', async (_, n) => {
    const folder = await logged(300);
    flip(fileOf(folder, LOG), `value ${n};`);
    await expectRefusal(folder, /damaged: .*\.log/);
    expect((await readStopped(folder)).keys).toEqual(upTo(300).toSpliced(n, 1).map(keyOf));
  });
});

describe('a table', () => {
  const many = () => tabled(upTo(1000).map((n) => put(n)));

  test('with a flipped bit in a value is served, and reported', async () => {
    const folder = await many();
    flip(fileOf(folder, TABLE), 'value 500;');
    const log = recordingLog();
    expect(await readAll(await openLevel(folder, log))).toHaveLength(1000);
    expect(log.errors).toMatchObject([{ damage: expect.stringMatching(/bytes \d+ to \d+ of \d+\.ldb/) }]);
  });

  test('with a key that would hide all after it is refused, and those can be read', async () => {
    const folder = await many();
    flip(fileOf(folder, TABLE), keyOf(0), 4);
    await expectRefusal(folder, /\.ldb fail their checksum/);
    expect((await readStopped(folder)).keys).toEqual(upTo(1000).slice(16).map(keyOf));
  });

  test('that is cut off is refused, and its whole blocks can be read', async () => {
    const folder = await many();
    cut(fileOf(folder, TABLE), 50_000);
    await expectRefusal(folder, /\.ldb is cut off/);
    const { keys, damage } = await readStopped(folder);
    expect(keys.length).toBeGreaterThan(700);
    expect(keys).toEqual(upTo(keys.length).map(keyOf));
    expect(damage).toMatchObject([{ isFatal: true }]);
  });

  test('too large to check at the start is checked while serving, and then refused', async () => {
    const folder = await tabled(...upTo(20).map((n) => [put(n, 900_000)]));
    flip(fileOf(folder, TABLE), keyOf(3), 4);
    const store = await openLevel(folder);
    expect((await store.lost).message).toMatch(/damaged: bytes \d+ to \d+ of/);
    await store.close();
    await expect(openLevel(folder)).rejects.toThrow(/damaged: bytes \d+ to \d+ of/);
  });
});

describe('LevelDB is not left to start afresh, or to delete tables, when', () => {
  test.each<[string, (folder: string) => void]>([
    ['CURRENT is missing', (folder) => rmSync(join(folder, 'CURRENT'))],
    ['the manifest is missing', (folder) => rmSync(fileOf(folder, /MANIFEST/))],
    ['the manifest is cut off', (folder) => cut(fileOf(folder, /MANIFEST/), 5)],
    ['the manifest has a flipped bit', (folder) => flip(fileOf(folder, /MANIFEST/), keyOf(0))],
    ['the log is missing', (folder) => rmSync(fileOf(folder, LOG))],
  ])('%s', async (_, spoil) => {
    const folder = await tabled([put(0), put(1), put(2)], [[keyOf(1), undefined]]);
    spoil(folder);
    await expectRefusal(folder, /damaged/);
    expect((await readStopped(folder)).keys).toEqual([keyOf(0), keyOf(2)]);
  });
});

test('no flipped bit in any file changes what LevelDB reads without being reported', async () => {
  const folder = await tabled(
    upTo(200).map((n) => put(n, 60)),
    upTo(40).map((n) => [keyOf(n * 5), undefined]),
  );
  const store = await openLevel(folder);
  for (const n of upTo(10)) await store.write([put(200 + n, 20), [keyOf(n * 5 + 1), undefined]]);
  const expected = await readAll(store);
  await store.close();

  const names = fc.constantFrom(TABLE, TABLE, LOG, /MANIFEST/, /CURRENT/, /CONFIRMED/);
  const flips = fc.noBias(fc.tuple(names, fc.nat(), fc.nat(7)));
  for (const [name, at, bit] of fc.sample(flips, { seed: 11, numRuns: 200 })) {
    const copy = copyOf(folder);
    const file = fileOf(copy, name);
    flip(file, at % statSync(file).size, bit);
    const { keys, damage } = await readStopped(copy);
    const log = recordingLog();
    const opened = await openLevel(copy, log).catch(
      (error: Error) => void expect(error.message).toMatch(/damaged|opened/),
    );
    const isReported = !opened || log.errors.length > 0;
    expect(damage.length > 0, `${file} ${at} ${bit}`).toBe(isReported);
    if (!isReported) expect([keys, await readAll(opened)]).toEqual([expected.map(([key]) => key), expected]);
    await opened?.close();
    rmSync(copy, { recursive: true });
  }
});
