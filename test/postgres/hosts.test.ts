import { describe, expect, test } from 'vitest';
import { postgresStore } from '../../src/journal/postgres/postgres-store.ts';
import { OperatorError } from '../../src/runtime/errors.ts';
import { PASSWORD } from '../support/postgres.ts';
import { readAll } from '../support/store-contract.ts';
import { startPooler } from './pooler.ts';
import {
  connect,
  contend,
  ENDLESS_LEASE_MS,
  eventually,
  log,
  name,
  postgres,
  put,
  storedKeys,
  usePostgres,
  warnings,
  withChange,
  withSetting,
} from './stores.ts';

usePostgres();

const table = (kind: string) => `hoofbeat_${name}_${kind}`;
const tables = () => ['entries', 'lease', 'fence'].map(table);
const start = (url = postgres.url()) => contend({ postgres: url, leaseMs: ENDLESS_LEASE_MS });
const publishAll = () => withChange('CREATE PUBLICATION everything FOR ALL TABLES', 'DROP PUBLICATION everything');
const withRoleSetting = (setting: string) =>
  withChange(`ALTER ROLE hoofbeat SET ${setting}`, 'ALTER ROLE hoofbeat RESET ALL');
const withRole = (role: string, options = '') =>
  withChange(`CREATE ROLE ${role} ${options}`, `DROP OWNED BY ${role}; DROP ROLE ${role}`);

/** Tables as the first release made them, holding one entry. */
const makeOlderTables = () =>
  postgres.query(`
    CREATE TABLE ${table('lease')} (holder text, host text, expires timestamptz NOT NULL);
    INSERT INTO ${table('lease')} (expires) VALUES ('-infinity');
    CREATE TABLE ${table('fence')} (holder text, seq bigint NOT NULL);
    INSERT INTO ${table('fence')} (seq) VALUES (7);
    CREATE TABLE ${table('entries')} (key bytea PRIMARY KEY, value bytea NOT NULL);
    INSERT INTO ${table('entries')} VALUES ('old', 'old')`);

/** Starts four at once, and returns the one that leads once the others stand by. */
async function startSeveral() {
  const contenders = Array.from({ length: 4 }, () => start());
  await eventually(() => {
    expect(contenders.filter(({ reasons }) => reasons.at(-1)?.includes('held by'))).toHaveLength(3);
    expect(contenders.filter(({ store }) => store)).toHaveLength(1);
  });
  expect(contenders.flatMap(({ reasons }) => reasons).join()).not.toContain('unavailable');
  return Promise.any(contenders.map(({ opened }) => opened));
}

describe('a publication of all tables', () => {
  test('may be made under a leader', async () => {
    const store = await start().opened;
    await publishAll();
    await store.write([put('a'), put('b')]);
    await store.write([put('a', 'again'), ['b', undefined]]);
    await store.close();
    expect(await readAll(await start().opened)).toEqual([put('a', 'again')]);
  });

  test.each(['new', 'older'])('may be there when several brokers start on %s tables', async (age) => {
    if (age === 'older') await makeOlderTables();
    await publishAll();
    await (await startSeveral()).write([put('a')]);
    expect(await storedKeys()).toEqual(age === 'older' ? ['a', 'old'] : ['a']);
  });

  test('does not stop an older leader once a standby has started', async () => {
    await makeOlderTables();
    await postgres.query(`UPDATE ${table('lease')} SET holder = 'older', host = 'older', expires = 'infinity'`);
    const { reasons } = start();
    await eventually(() => expect(reasons).toEqual(['the lease is held by older']));
    await publishAll();
    expect(await postgres.query(`UPDATE ${table('lease')} SET host = host RETURNING holder`)).toEqual([
      { holder: 'older' },
    ]);
    expect(await postgres.query(`UPDATE ${table('fence')} SET seq = seq + 1 RETURNING seq`)).toEqual([{ seq: '8' }]);
  });

  test('older tables that a dump has locked are used as they are, and put right at the next opening', async () => {
    await makeOlderTables();
    const dump = await connect();
    await dump.query(`BEGIN; LOCK ${tables()} IN ACCESS SHARE MODE`);
    await (await start().opened).close();
    await dump.query('COMMIT');
    await publishAll();
    await (await start().opened).write([put('a')]);
    expect(await storedKeys()).toEqual(['a', 'old']);
  });
});

describe.each(['directly', 'through a pooler'])('a cancelled wait for the synchronous replica, %s', (route) => {
  const url = async () =>
    postgres.url(route === 'directly' ? {} : { port: await startPooler(postgres, 'transaction') });

  /** Cancels the wait of one commit, and returns once another waits in its place. */
  async function cancelWait() {
    const waiting = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`;
    const find = () => postgres.administer(`SELECT pid, backend_xid::text AS xid ${waiting}`);
    await eventually(async () => expect(await find()).toHaveLength(1));
    const [{ pid, xid }] = await find();
    await postgres.administer(`SELECT pg_cancel_backend(${pid})`);
    await eventually(async () => expect((await find()).filter((commit) => commit.xid !== xid)).toHaveLength(1));
  }

  test('confirms nothing until a later wait is over, though the role hides warnings', async () => {
    await withRoleSetting('client_min_messages = error');
    const store = await start(await url()).opened;
    const stopWaiting = await withSetting('synchronous_standby_names', 'absent');
    let isConfirmed = false;
    const write = store.write([put('a')]).then(() => (isConfirmed = true));
    await cancelWait();
    await cancelWait();
    expect(await storedKeys()).toEqual(['a']);
    expect(isConfirmed).toBe(false);
    await stopWaiting();
    await write;
    expect(warnings()).toMatchObject([{ cause: 'the wait for the synchronous replica was cancelled' }]);
  });

  test('opens no store, so nothing that the replica lacks is delivered', async () => {
    const address = await url();
    await (await start(address).opened).close();
    const stopWaiting = await withSetting('synchronous_standby_names', 'absent');
    await postgres.query(`SET synchronous_commit = local; INSERT INTO ${table('entries')} VALUES ('a', 'a')`);
    const next = start(address);
    await cancelWait();
    expect(next).toMatchObject({ store: undefined, reasons: [expect.stringContaining('replica was cancelled')] });
    await stopWaiting();
    expect(await readAll(await next.opened)).toEqual([put('a')]);
  });
});

test('any other warning is harmless', async () => {
  const store = await start().opened;
  await postgres.query(`
    CREATE FUNCTION grumble() RETURNS boolean LANGUAGE plpgsql AS $$BEGIN RAISE WARNING 'vacuum soon'; RETURN true; END$$;
    ALTER TABLE ${table('entries')} ADD CHECK (grumble())`);
  await store.write([put('a')]);
  expect(warnings()).toEqual([]);
});

describe('public roles', () => {
  const ANY_RIGHT = 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER';
  const ROLES = ['anon', 'authenticated', 'visitor', 'gateway', 'service_role', 'readers', 'backup', 'auditor'];

  async function grantNewTables() {
    await withRole('anon', 'LOGIN');
    await withRole('authenticated', 'ROLE hoofbeat');
    await withRole('visitor');
    await withRole('gateway', 'LOGIN NOINHERIT IN ROLE anon, authenticated, visitor');
    await withRole('service_role', 'BYPASSRLS');
    await withRole('readers');
    await withRole('backup', 'LOGIN IN ROLE readers');
    await withRole('auditor');
    const defaults = 'ALTER DEFAULT PRIVILEGES FOR ROLE hoofbeat IN SCHEMA public';
    await withChange(
      `${defaults} GRANT ALL ON TABLES TO PUBLIC, anon, authenticated, visitor, service_role;
       ${defaults} GRANT SELECT ON TABLES TO readers`,
      `${defaults} REVOKE ALL ON TABLES FROM PUBLIC`,
    );
  }

  async function expectRightsOf(expected: string[], names = tables()) {
    for (const each of names) {
      const roles = await postgres.query(
        `SELECT role FROM unnest('{${ROLES}}'::text[]) AS role WHERE has_table_privilege(role, '${each}', '${ANY_RIGHT}')`,
      );
      expect(roles.map(({ role }) => role)).toEqual(expected);
    }
  }

  test("get no right to new tables, while the operator's roles do", async () => {
    await grantNewTables();
    await start().opened;
    await expectRightsOf(['service_role', 'readers', 'backup'], [...tables(), table('contact')]);
    expect(warnings()).toEqual([]);
  });

  test('lose their rights to older tables, while a role that was granted them keeps them', async () => {
    await grantNewTables();
    await makeOlderTables();
    await postgres.query(`GRANT SELECT ON ${tables()} TO auditor`);
    await expectRightsOf(ROLES);
    await startSeveral();
    await expectRightsOf(['service_role', 'readers', 'backup', 'auditor']);
    expect(await storedKeys()).toEqual(['old']);
  });

  test('a broker that does not own its tables leads, and says what the owner has to run', async () => {
    await withRole('tenant', `LOGIN PASSWORD '${PASSWORD}'`);
    await makeOlderTables();
    await postgres.query(`GRANT ALL ON ${tables()} TO tenant; GRANT SELECT ON ${table('entries')} TO PUBLIC`);
    const url = postgres.url({ user: 'tenant' });
    await (await start(url).opened).close();
    expect(warnings()).toHaveLength(4);
    for (const { statement } of warnings()) await postgres.query(statement as string);
    const { announcer } = await start(url).opened;
    expect((await announcer.announce('127.0.0.1', 7000)).map(({ length }) => length)).toEqual([72, 72]);
    expect(warnings()).toHaveLength(4);
  });
});

describe('search_path', () => {
  const withSchema = () => withChange('CREATE SCHEMA app AUTHORIZATION hoofbeat', 'DROP SCHEMA app CASCADE');

  test('a broker keeps to its tables when it changes, and a new one refuses to start empty', async () => {
    await withSchema();
    const open = postgresStore({ postgres: postgres.url(), leaseMs: ENDLESS_LEASE_MS, name }, log);
    const reopen = () => open(new AbortController().signal, () => {});
    const first = await reopen();
    await withRoleSetting('search_path = app');
    await first.write([put('a')]);
    await first.close();
    const second = await reopen();
    expect(await readAll(second)).toEqual([put('a')]);
    await second.close();
    const error = await start().opened.catch((thrown) => thrown);
    expect(error).toBeInstanceOf(OperatorError);
    expect(error.message).toContain(`schema "public", which is not on this role's search_path`);
  });

  test('one in the URL chooses a store of its own', async () => {
    await withSchema();
    await (await start().opened).write([put('a')]);
    expect(await readAll(await start(`${postgres.url()}?options=-csearch_path=app`).opened)).toEqual([]);
  });

  test('an empty one is for the operator to put right', async () => {
    await withRoleSetting(`search_path = ''`);
    await expect(start().opened).rejects.toThrow('SET search_path');
  });
});

test.each(['directly', 'through a pooler'])("the role's time-outs cut nothing short, %s", async (route) => {
  await (await start().opened).close();
  await postgres.query(`ALTER TABLE ${table('entries')} ADD CHECK (pg_sleep(0.7)::text = '')`);
  for (const kind of ['statement', 'lock', 'idle_session', 'idle_in_transaction_session']) {
    await withRoleSetting(`${kind}_timeout = 500`);
  }
  const url = postgres.url(route === 'directly' ? {} : { port: await startPooler(postgres, 'transaction') });
  const store = await start(url).opened;
  await store.write([put('a')]);
  const pages = store.snapshot()[Symbol.asyncIterator]();
  expect((await pages.next()).value).toEqual([put('a')]);
  await store.write([put('b')]);
  expect((await pages.next()).done).toBe(true);
});

describe('a read-only database', () => {
  test('is waited out by a broker that starts, which says why', async () => {
    const allowWrites = await withSetting('default_transaction_read_only', 'on');
    const { opened, reasons } = start();
    await eventually(() => expect(reasons[0]).toContain('default_transaction_read_only must be off'));
    await allowWrites();
    expect((await opened).isHeld()).toBe(true);
  });

  test('holds up the writes of a leader while its lease lasts', async () => {
    const store = await start().opened;
    const allowWrites = await withSetting('default_transaction_read_only', 'on');
    const write = store.write([put('a')]);
    await eventually(() => expect(warnings()).toHaveLength(1));
    expect(await storedKeys()).toEqual([]);
    await allowWrites();
    await write;
    expect(await storedKeys()).toEqual(['a']);
  });
});

test('a write that finds the disk full is tried again after a vacuum', async () => {
  const store = await start().opened;
  await postgres.query(`
    CREATE FUNCTION has_room() RETURNS boolean LANGUAGE plpgsql AS $$BEGIN
      IF pg_stat_get_vacuum_count('${table('entries')}'::regclass) = 0 THEN RAISE disk_full; END IF;
      RETURN true;
    END$$;
    ALTER TABLE ${table('entries')} ADD CHECK (has_room())`);
  await store.write([put('a')]);
  expect(warnings()).toMatchObject([{ cause: expect.stringContaining("make room on the database's disk") }]);
});

test('a host that withholds pg_terminate_backend can be used', async () => {
  const right = 'EXECUTE ON FUNCTION pg_terminate_backend';
  await withChange(`REVOKE ${right} FROM PUBLIC`, `GRANT ${right} TO PUBLIC`);
  expect((await start().opened).isHeld()).toBe(true);
});

test('a lease and a fence that have lost their rows get new ones', async () => {
  await makeOlderTables();
  await postgres.query(`TRUNCATE ${table('lease')}, ${table('fence')}`);
  await (await startSeveral()).write([put('a')]);
  expect(await storedKeys()).toEqual(['a', 'old']);
  expect(await postgres.query(`SELECT FROM ${table('lease')}, ${table('fence')}`)).toHaveLength(1);
});
