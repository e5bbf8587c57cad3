import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import type { Entry, KeyRange, OpenStore, Store, Write } from '../../src/journal/store.ts';

const MIB = 1024 * 1024;
const EVERYTHING: KeyRange = { from: '\x00', to: '\xff'.repeat(41) };
const PLENTY = { count: 10_000, bytes: 64 * MIB };

const put = (key: string, text = key): Write => [key, Buffer.from(text, 'latin1')];
const numbered = (n: number) => `key-${String(n).padStart(6, '0')}`;
const keysOf = (entries: readonly Write[]) => entries.map(([key]) => key);
const textsOf = (values: (Buffer | undefined)[]) => values.map((value) => value?.toString('latin1'));

export async function readAll(store: Store, { from, to } = EVERYTHING): Promise<Entry[]> {
  const entries = await store.read({ from, to }, PLENTY);
  const last = entries.at(-1);
  return last ? [...entries, ...(await readAll(store, { from: `${last[0]}\0`, to }))] : [];
}

/** What the journal relies on in any Store. Each call of `emptyPlace` gives somewhere new to keep one. */
export function storeContract(emptyPlace: () => OpenStore): void {
  async function open(place = emptyPlace()): Promise<Store> {
    const store = await place(new AbortController().signal, () => {});
    onTestFinished(() => store.close());
    return store;
  }

  test('starts empty and held', async () => {
    const store = await open();
    expect(store.isHeld()).toBe(true);
    expect(await readAll(store)).toEqual([]);
    expect(await store.get(['a'])).toEqual([undefined]);
    for await (const entries of store.snapshot()) expect(entries).toEqual([]);
  });

  test('one write adds, replaces and deletes', async () => {
    const store = await open();
    await store.write([put('kept'), put('replaced'), put('deleted')]);
    await store.write([put('added'), put('replaced', 'anew'), ['deleted', undefined], ['never there', undefined]]);
    const values = await store.get(['kept', 'added', 'replaced', 'deleted', 'never there']);
    expect(textsOf(values)).toEqual(['kept', 'added', 'anew', undefined, undefined]);
  });

  test('an empty write and an empty get do nothing', async () => {
    const store = await open();
    await store.write([]);
    expect(await store.get([])).toEqual([]);
    expect(await readAll(store)).toEqual([]);
  });

  test('an empty value is not a missing one', async () => {
    const store = await open();
    await store.write([put('a', '')]);
    expect(await store.get(['a'])).toEqual([Buffer.alloc(0)]);
    expect(await readAll(store)).toEqual([['a', Buffer.alloc(0)]]);
  });

  test('get answers in the order asked, repeats included', async () => {
    const store = await open();
    await store.write([put('a'), put('b')]);
    expect(textsOf(await store.get(['b', 'x', 'a', 'b']))).toEqual(['b', undefined, 'a', 'b']);
  });

  test('keys sort as unsigned bytes, and every byte survives in keys and values', async () => {
    const store = await open();
    const bytes = Array.from({ length: 256 }, (_, byte) => String.fromCharCode(byte));
    const writes = bytes.flatMap((byte) => [put(byte), put(`${byte}\0`), put(`${byte}\xff`)]);
    await store.write(writes.toReversed());
    expect(await readAll(store)).toEqual(writes);
  });

  test('a range includes its start and not its end', async () => {
    const store = await open();
    await store.write(['a', 'b', 'b\0', 'c', 'd'].map((key) => put(key)));
    expect(keysOf(await readAll(store, { from: 'b', to: 'd' }))).toEqual(['b', 'b\0', 'c']);
    expect(await readAll(store, { from: 'b', to: 'b' })).toEqual([]);
  });

  test('a read stops at its count', async () => {
    const store = await open();
    await store.write(['a', 'b', 'c'].map((key) => put(key)));
    expect(keysOf(await store.read(EVERYTHING, { ...PLENTY, count: 2 }))).toEqual(['a', 'b']);
  });

  test('a read stops once it has passed its bytes, and gives one entry however large', async () => {
    const store = await open();
    await store.write(['a', 'b', 'c', 'd'].map((key) => [key, randomBytes(10_000)]));
    expect(keysOf(await store.read(EVERYTHING, { ...PLENTY, bytes: 15_000 }))).toEqual(['a', 'b']);
    expect(keysOf(await store.read(EVERYTHING, { ...PLENTY, bytes: 1 }))).toEqual(['a']);
  });

  test('keeps a value of 20 MiB, and a view into a larger buffer', async () => {
    const store = await open();
    const large = randomBytes(20 * MIB);
    await store.write([
      ['large', large],
      ['view', large.subarray(5, 50)],
    ]);
    const [whole, view] = await store.get(['large', 'view']);
    expect(whole?.equals(large)).toBe(true);
    expect(view).toEqual(large.subarray(5, 50));
  });

  test('what was written is there after a reopening', async () => {
    const place = emptyPlace();
    const first = await open(place);
    await first.write([put('a'), put('b')]);
    await first.write([['a', undefined]]);
    await first.close();
    const second = await open(place);
    await second.write([put('c')]);
    expect(await readAll(second)).toEqual([put('b'), put('c')]);
  });

  test('a closed store takes no write', async () => {
    const store = await open();
    await store.close();
    await expect(async () => store.write([put('a')])).rejects.toThrow();
  });

  test('reads beside a write see all of it or none', async () => {
    const store = await open();
    const keys = Array.from({ length: 300 }, (_, n) => numbered(n));
    const round = (n: number) => keys.map((key) => put(key, String(n)));
    await store.write(round(0));
    for (let n = 1; n <= 20; n++) {
      const [, entries, values] = await Promise.all([
        store.write(round(n)),
        store.read(EVERYTHING, PLENTY),
        store.get(keys),
      ]);
      expect(new Set(entries.map(([, value]) => String(value))).size).toBe(1);
      expect(new Set(textsOf(values)).size).toBe(1);
    }
  });

  test('a snapshot is of one moment, whatever is written meanwhile', async () => {
    const store = await open();
    const writes = Array.from({ length: 6000 }, (_, n) => put(numbered(n), String(n).padEnd(1000)));
    await store.write(writes);
    const seen: Entry[] = [];
    let pages = 0;
    for await (const entries of store.snapshot()) {
      seen.push(...entries);
      await store.write([[numbered(5999), undefined], put(numbered(5998), 'changed'), put(`later-${pages++}`)]);
    }
    expect(pages).toBeGreaterThan(1);
    expect(keysOf(seen)).toEqual(keysOf(writes));
    expect(seen.at(-2)).toEqual(writes.at(-2));
  });

  test('a snapshot can be left half read', async () => {
    const store = await open();
    await store.write([put('a')]);
    for await (const _ of store.snapshot()) break;
    await store.write([put('b')]);
    expect(keysOf(await readAll(store))).toEqual(['a', 'b']);
  });

  test('reclaim gives back the space of deleted keys, and spares the rest', async () => {
    const store = await open();
    const keys = Array.from({ length: 80 }, (_, n) => numbered(n));
    await store.write([put('a'), put('z')]);
    expect((await store.space()).usedBytes).toBeGreaterThan(0);
    for (const key of keys) await store.write([[key, randomBytes(MIB)]]);
    const full = await store.space();
    expect(full.usedBytes).toBeGreaterThan(40 * MIB);
    expect(full.freeBytes).toBeGreaterThan(0);

    await store.write(keys.map((key) => [key, undefined]));
    expect(await store.reclaim({ from: 'k', to: 'l' }, 80 * MIB)).toBe(true);
    expect((await store.space()).usedBytes).toBeLessThan(full.usedBytes / 4);
    expect(keysOf(await readAll(store))).toEqual(['a', 'z']);
  });

  test('agrees with a sorted map over any writes', async () => {
    const store = await open();
    const key = fc.string({ unit: fc.constantFrom('\0', 'a', '\x80', '\xff'), minLength: 1, maxLength: 3 });
    const value = fc.option(fc.uint8Array({ maxLength: 20 }).map(Buffer.from), { nil: undefined, freq: 3 });
    const batch = fc.uniqueArray(fc.tuple(key, value), { selector: ([name]) => name });
    const model = new Map<string, Buffer | undefined>();
    for (const [writes, from, to] of fc.sample(fc.tuple(batch, key, key), { seed: 7, numRuns: 100 })) {
      await store.write(writes);
      for (const write of writes) model.set(...write);
      const inRange = [...model].filter(([name, kept]) => kept && name >= from && name < to);
      expect(await readAll(store, { from, to })).toEqual(inRange.sort(([a], [b]) => (a < b ? -1 : 1)));
    }
  });
}
