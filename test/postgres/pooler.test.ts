import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { postgresStore } from '../../src/journal/postgres/postgres-store.ts';
import { OperatorError } from '../../src/runtime/errors.ts';
import { queryOnce } from '../support/postgres.ts';
import { readAll, storeContract } from '../support/store-contract.ts';
import { Link } from './link.ts';
import { startPooler } from './pooler.ts';
import { connect, contend, ENDLESS_LEASE_MS, log, name, postgres, put, usePostgres, warnings } from './stores.ts';

usePostgres();

const SESSION_STATE = `
  SELECT (SELECT json_object_agg(name, setting) FROM pg_settings) AS settings,
         (SELECT count(*) FROM pg_prepared_statements) AS prepared,
         (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory') AS locks`;

describe.each(['session', 'transaction'])('PgBouncer in %s mode', (mode) => {
  let port: number;
  const url = () => postgres.url({ port });
  beforeEach(async () => {
    port = await startPooler(postgres, mode);
  });

  storeContract(() => postgresStore({ postgres: url(), leaseMs: 10_000, name }, log));

  test('nothing is left in any session', async () => {
    const [untouched] = await queryOnce(url(), SESSION_STATE);
    const store = await contend({ postgres: url(), leaseMs: ENDLESS_LEASE_MS }).opened;
    await store.write([put('a')]);
    await Promise.all([store.get(['a']), readAll(store), store.space()]);
    expect(await store.reclaim({ from: 'a', to: 'b' }, Number.POSITIVE_INFINITY)).toBe(true);
    await store.close();
    // Each open transaction keeps a backend, so these ten see the whole pool.
    for (let held = 0; held < 10; held++) {
      const other = await connect(url());
      await other.query('BEGIN');
      expect((await other.query(SESSION_STATE)).rows).toEqual([untouched]);
    }
  });

  test('a leader frozen before its COMMIT does not block the takeover', async () => {
    const link = await Link.to(port);
    onTestFinished(() => link.close());
    const store = await contend({ postgres: postgres.url({ port: link.port }), leaseMs: ENDLESS_LEASE_MS }).opened;
    await store.write([put('first')]);
    const intercepted = link.intercept('COMMIT\0');
    void store.write([put('uncommitted')]).catch(() => {});
    await intercepted;
    await postgres.query(`UPDATE hoofbeat_${name}_lease SET expires = now()`);
    expect(await readAll(await contend({ postgres: url() }).opened)).toEqual([put('first')]);
  });
});

test('one backend can be shared with an application that changes its session', async () => {
  const url = postgres.url({ port: await startPooler(postgres, 'transaction', 1) });
  const store = await contend({ postgres: url, leaseMs: ENDLESS_LEASE_MS }).opened;
  await postgres.query(`ALTER TABLE hoofbeat_${name}_entries ADD CHECK (current_setting('synchronous_commit') = 'on')`);
  const other = await connect(url);
  await other.query(`SET synchronous_commit = off; SET search_path = ''; SET bytea_output = escape`);
  const before = (await other.query(SESSION_STATE)).rows;
  await store.write([put('a')]);
  expect(await readAll(store)).toEqual([put('a')]);
  expect((await other.query(SESSION_STATE)).rows).toEqual(before);
  expect(warnings()).toEqual([]);
});

test.each([
  ['statement mode', 'statement', {}, 'pool_mode to session or transaction'],
  ['a wrong password', 'session', { password: 'wrong' }, 'authentication failed'],
  ['an unknown database', 'session', { database: 'absent' }, 'no such database'],
])('%s is for the operator to put right', async (_, mode, overrides, cause) => {
  const url = postgres.url({ port: await startPooler(postgres, mode), ...overrides });
  const error = await contend({ postgres: url }).opened.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(OperatorError);
  expect(error.message).toContain(cause);
});
