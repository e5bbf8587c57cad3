import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Entry } from '../../src/journal/store.ts';
import { backupBytes, backupPages } from '../../src/offline/backup-format.ts';
import { OperatorError } from '../../src/runtime/errors.ts';

const PAGES = ['a', 'b', 'c'].map((key): Entry[] => [[`${key}\xff\0`, Buffer.from(key.repeat(9))]]);

const chunksOf = (pages: Entry[][]): Promise<Buffer[]> => Readable.from(backupBytes(Readable.from(pages))).toArray();
const read = (chunks: Buffer[]) => Readable.from(backupPages(Readable.from(chunks), 'The file')).toArray();

test('gives back any entries, however its bytes are split', async () => {
  const bytes = fc.uint8Array({ maxLength: 30 }).map((array) => Buffer.from(array));
  const entry = fc.tuple(
    bytes.map((key) => key.toString('latin1')),
    bytes,
  );
  const property = fc.asyncProperty(fc.array(fc.array(entry)), fc.integer({ min: 1, max: 99 }), async (pages, size) => {
    const file = await buffer(backupBytes(Readable.from(pages)));
    const count = Math.ceil(file.length / size);
    const pieces = Array.from({ length: count }, (_, n) => file.subarray(n * size, (n + 1) * size));
    expect((await read(pieces)).flat()).toEqual(pages.flat());
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test('is refused when cut at any byte, or with any bit flipped', async () => {
  const file = Buffer.concat(await chunksOf(PAGES));
  for (let at = 0; at < file.length; at++) {
    await expect(read([file.subarray(0, at)])).rejects.toThrow(/is cut off|is not a Hoofbeat backup/);
    for (let bit = 0; bit < 8; bit++) {
      await expect(read([Buffer.from(file.with(at, file[at] ^ (1 << bit)))])).rejects.toThrow(OperatorError);
    }
  }
});

test.each([
  ['dropped', [0, 1, 3, 4]],
  ['repeated', [0, 1, 2, 2, 3, 4]],
  ['moved', [0, 2, 1, 3, 4]],
  ['after the end', [0, 1, 2, 3, 4, 1]],
])('is refused with a whole chunk %s', async (_, order) => {
  const chunks = await chunksOf(PAGES);
  await expect(read(order.map((index) => chunks[index]))).rejects.toThrow('The file is damaged');
});

test('a newer format is refused by name', async () => {
  await expect(read([Buffer.from('Hoofbeat backup 2\n')])).rejects.toThrow(/format 2.*up to 1\. Upgrade/);
});

test('takes a page only when the one before has been taken, and lets go of the snapshot if it is dropped', async () => {
  const events: string[] = [];
  async function* snapshot() {
    try {
      for (const page of PAGES) {
        events.push('page');
        yield page;
      }
    } finally {
      events.push('released');
    }
  }
  for await (const _ of backupPages(backupBytes(snapshot()), 'The copy')) break;
  expect(events).toEqual(['page', 'released']);
});
