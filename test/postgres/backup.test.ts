import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { expectWhole, hoofbeat, prepared, stocked } from '../offline/stock.ts';
import { Postgres } from '../support/postgres.ts';
import type { BrokerProcess } from '../support/process.ts';

let postgres: Postgres;

beforeAll(async () => {
  postgres = await Postgres.create();
});
afterAll(() => postgres.destroy());

const storeNamed = (name: string) => ({ store: { postgres: postgres.url(), leaseMs: 1000, name } });
const configOf = ({ dir }: BrokerProcess) => ['--config', join(dir, 'hoofbeat.yaml')];

async function backupOf(broker: BrokerProcess) {
  const file = join(broker.dir, 'backup');
  expect(await hoofbeat('backup', file, '--url', broker.httpUrl)).toMatchObject({ code: 0 });
  return file;
}

test('a data folder moves to PostgreSQL, which then takes no second restore', async () => {
  const file = await backupOf(await stocked());
  const broker = await prepared({ config: storeNamed('moved') });
  expect((await hoofbeat('verify', ...configOf(broker))).stderr).toMatch(/holds nothing to verify/);
  expect((await hoofbeat('restore', file, ...configOf(broker))).stdout).toMatch(/into PostgreSQL/);
  expect((await hoofbeat('restore', file, ...configOf(broker))).stderr).toMatch(/is not empty/);
  expect((await hoofbeat('verify', ...configOf(broker))).stdout).toMatch(/is sound: 10 messages/);
  await broker.start();
  await expectWhole(broker);
});

test('PostgreSQL moves to a data folder, and is not touched while a broker leads', async () => {
  const source = await stocked(storeNamed('left'));
  const file = await backupOf(source);
  expect((await hoofbeat('restore', file, ...configOf(source))).stderr).toMatch(/the lease is held by/);
  const broker = await prepared();
  await hoofbeat('restore', file, ...configOf(source), '--data', broker.dataDir);
  await broker.start();
  await expectWhole(broker);
});

test('a damaged row is reported with its queue, and the rest is salvaged', async () => {
  const source = await stocked(storeNamed('spoiled'));
  await source.kill('SIGTERM');
  await postgres.query(
    `UPDATE hoofbeat_spoiled_entries SET value = set_bit(value, 0, 1 - get_bit(value, 0)) WHERE position('for ann' IN value) > 0`,
  );
  const file = join(source.dir, 'rest.backup');
  const { code, stdout } = await hoofbeat('verify', ...configOf(source), '--salvage', file, '--json');
  expect(code).toBe(5);
  expect(JSON.parse(stdout).damage).toEqual(['/user/ann/queue/inbox has 1 of its 1 messages damaged']);
  const broker = await prepared({ config: storeNamed('saved') });
  await hoofbeat('restore', file, ...configOf(broker));
  expect((await hoofbeat('verify', ...configOf(broker))).stdout).toMatch(/is sound: 9 messages/);
});
