import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../src/journal/keys.ts';
import { addHistory, expectHistory, expectWhole, hoofbeat, KEEPING_HISTORY, prepared, stocked } from './stock.ts';

const FIXTURES = join(import.meta.dirname, '../fixtures');
const STORES = readdirSync(FIXTURES).filter((name) => name.startsWith('store-v'));
const hasHistory = (name: string) => Number(name.slice('store-v'.length)) >= 3;

// For a new format, run this with KEEP_STORE=test/fixtures/store-vN. Never write an old one again.
test('a store that this version leaves in a crash opens whole', async () => {
  const writer = await stocked();
  await addHistory(writer);
  const { KEEP_STORE } = process.env;
  await writer.kill();
  if (KEEP_STORE)
    cpSync(writer.dir, KEEP_STORE, { recursive: true, filter: (path) => !/LOG|LOCK|RESERVE|yaml/.test(path) });
  const broker = await prepared({ config: KEEPING_HISTORY, flags: ['--data', writer.dataDir] });
  await broker.start();
  if (KEEP_STORE) await hoofbeat('backup', join(process.cwd(), KEEP_STORE, 'backup'), '--url', broker.httpUrl);
  await expectHistory(broker, 'true');
  await expectWhole(broker);
});

test('the current format has a fixture', () => {
  expect(STORES).toContain(`store-v${FORMAT_VERSION}`);
});

test.each(STORES)('%s is sound, and opens whole', async (name) => {
  const broker = await prepared({ config: KEEPING_HISTORY });
  cpSync(join(FIXTURES, name, 'data'), broker.dataDir, { recursive: true });
  const { stdout } = await hoofbeat('verify', '--data', broker.dataDir, '--json');
  expect(JSON.parse(stdout)).toMatchObject({
    messages: 10,
    scheduled: 2,
    inHistory: hasHistory(name) ? 3 : 0,
    damage: [],
  });
  await broker.start();
  if (hasHistory(name)) await expectHistory(broker, 'true');
  await expectWhole(broker);
});

test.each(STORES)('the backup of %s restores whole', async (name) => {
  const broker = await prepared({ config: KEEPING_HISTORY });
  await hoofbeat('restore', join(FIXTURES, name, 'backup'), '--data', broker.dataDir);
  await broker.start();
  if (hasHistory(name)) await expectHistory(broker, 'false');
  await expectWhole(broker);
});
