import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../src/journal/keys.ts';
import { expectWhole, hoofbeat, prepared } from '../offline/stock.ts';
import { name, postgres, usePostgres } from './stores.ts';

usePostgres();

const EARLIER = Array.from({ length: FORMAT_VERSION - 1 }, (_, index) => `store-v${index + 1}`);
const fixture = (store: string, file: string) => join(import.meta.dirname, '../fixtures', store, file);

async function brokerOnPostgres() {
  const broker = await prepared({ config: { store: { postgres: postgres.url(), name } } });
  return { broker, flags: ['--config', join(broker.dir, 'hoofbeat.yaml')] };
}

// Each postgres.sql is `pg_dump --inserts` of the tables that a broker of that format left when `stocked` had run and
// it was killed. Its lease has run out.
test.each(EARLIER)('the tables of %s are sound, and open whole', async (store) => {
  const dump = readFileSync(fixture(store, 'postgres.sql'), 'utf8');
  await postgres.query(dump.replaceAll('hoofbeat_hoofbeat_', `hoofbeat_${name}_`));
  const { broker, flags } = await brokerOnPostgres();
  const { stdout } = await hoofbeat('verify', ...flags, '--json');
  expect(JSON.parse(stdout)).toMatchObject({ messages: 10, scheduled: 2, damage: [] });
  await broker.start();
  await expectWhole(broker);
});

test.each(EARLIER)('the backup of %s restores whole into PostgreSQL', async (store) => {
  const { broker, flags } = await brokerOnPostgres();
  expect(await hoofbeat('restore', fixture(store, 'backup'), ...flags)).toMatchObject({ code: 0 });
  await broker.start();
  await expectWhole(broker);
});
