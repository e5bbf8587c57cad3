import { readdirSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { Level } from 'level';
import { afterEach, expect, test, vi } from 'vitest';
import { whenDescriptorIsFree } from '../../src/journal/leveldb/system-folder.ts';
import type { Write } from '../../src/journal/store.ts';
import { openLevel, scratchFolder } from './support.ts';

// The simulation shows that the store asks for each flush that it needs. These show that the asking reaches Node and
// LevelDB, whose flushes no test can see short of cutting the power.
afterEach(() => void vi.restoreAllMocks());

/** Notes each flush of a file or folder, and each write that LevelDB's binding is given, as it ends. */
async function watched() {
  const folder = scratchFolder();
  const store = await openLevel(folder);
  const events: string[] = [];
  const watch = (prototype, method: string, event: (args) => string) => {
    const real = prototype[method];
    vi.spyOn(prototype, method).mockImplementation(async function (this: unknown, ...args) {
      await real.apply(this, args);
      events.push(event(args));
    });
  };
  const handle = await open(process.execPath);
  const other = new Level(scratchFolder());
  await other.open();
  watch(Object.getPrototypeOf(handle), 'datasync', () => 'file');
  watch(Object.getPrototypeOf(handle), 'sync', () => 'folder');
  watch(Level.prototype, '_batch', ([, options]) => `keys, sync: ${options.sync}`);
  watch(Object.getPrototypeOf(other.batch()), '_write', ([options]) => `keys, sync: ${options.sync}`);
  await Promise.all([handle.close(), other.close()]);
  return { folder, store, events };
}

const writes = (count: number, bytes: number) =>
  Array.from({ length: count }, (_, n): Write => [`a prefix${n}`, Buffer.alloc(bytes)]);

test.each([1, 1000])('a write of %i keys is flushed by LevelDB, and then the folder is', async (count) => {
  const { store, events } = await watched();
  await store.write(writes(count, 10));
  expect(events).toEqual(['keys, sync: true', 'folder']);
});

test('a value file and its name are flushed before anything points to it', async () => {
  const { folder, store, events } = await watched();
  await store.write(writes(2, 1 << 20));
  expect(readdirSync(folder)).toContain('000001.values');
  expect(events).toEqual(['file', 'folder', 'keys, sync: true', 'folder']);
});

test('each record of the log is flushed, and the name of its file once', async () => {
  const { store, events } = await watched();
  for (const number of [1, 2]) await store.log?.append(number, [Buffer.alloc(10)]);
  expect(events).toEqual(['folder', 'file', 'file']);
});

test('opening a file waits for a descriptor, and for nothing else', async () => {
  const opening = vi.fn().mockRejectedValueOnce({ code: 'EMFILE' }).mockRejectedValueOnce({ code: 'ENFILE' });
  await expect(whenDescriptorIsFree(opening.mockResolvedValueOnce('file'))).resolves.toBe('file');
  await expect(whenDescriptorIsFree(opening.mockRejectedValueOnce({ code: 'EIO' }))).rejects.toEqual({ code: 'EIO' });
});
