import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { StoppedFolder } from '../../src/journal/leveldb/stopped-folder.ts';
import { StoppedJournal } from '../../src/journal/stopped-journal.ts';
import type { Entry, Write } from '../../src/journal/store.ts';
import { Audit } from '../../src/offline/audit.ts';
import { copyOf, cut, fileOf, flip, JOURNAL, LOG, TABLE, VALUES } from './damage.ts';

const STORE = join(import.meta.dirname, '../fixtures/store-v2/data');

async function mended(records: AsyncIterable<Write[]>) {
  const audit = new Audit();
  const entries: Entry[] = [];
  for await (const page of audit.salvage(records)) entries.push(...page);
  entries.sort(([a], [b]) => (a < b ? -1 : 1));
  return { entries, texts: entries.map(([key, value]) => key + value.toString('latin1')), damage: audit.damage };
}

async function salvaged(folder: string) {
  const stopped = await StoppedFolder.open(folder);
  const journal = await StoppedJournal.open(stopped);
  const { damage, ...rest } = await mended(journal.records());
  return { ...rest, damage: [...stopped.damage, ...journal.damage, ...damage] };
}

async function* once<Item>(item: Item) {
  yield item;
}

test('whatever is flipped or cut off, any loss is reported, and what is saved is a sound store', async () => {
  const whole = await salvaged(STORE);
  expect(whole.damage).toEqual([]);
  const spoils = fc.noBias(fc.tuple(fc.constantFrom(TABLE, LOG, JOURNAL, VALUES, /MANIFEST/), fc.nat(), fc.nat(9)));
  for (const [name, place, bit] of fc.sample(spoils, { seed: 5, numRuns: 300 })) {
    const copy = copyOf(STORE);
    const file = fileOf(copy, name);
    const at = place % statSync(file).size;
    if (bit < 8) flip(file, at, bit);
    else cut(file, at);
    const { entries, texts, damage } = await salvaged(copy);
    if (damage.length === 0) expect(texts, `${name} ${at} ${bit}`).toEqual(whole.texts);
    const again = await mended(once(entries));
    expect([again.texts, again.damage], `${name} ${at} ${bit}`).toEqual([texts, []]);
    rmSync(copy, { recursive: true });
  }
});
