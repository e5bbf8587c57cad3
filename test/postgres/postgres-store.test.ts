import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { postgresStore } from '../../src/journal/postgres/postgres-store.ts';
import { OperatorError } from '../../src/runtime/errors.ts';
import { PASSWORD } from '../support/postgres.ts';
import { readAll, storeContract } from '../support/store-contract.ts';
import { Link } from './link.ts';
import {
  connect,
  contend,
  ENDLESS_LEASE_MS,
  eventually,
  LEASE_MS,
  log,
  logged,
  name,
  postgres,
  put,
  storedKeys,
  usePostgres,
  withSetting,
} from './stores.ts';

const SYNC_BYTES = 5;

usePostgres();

async function newLink() {
  const link = await Link.to(postgres.port);
  onTestFinished(() => link.close());
  return { link, url: postgres.url({ port: link.port }) };
}

async function leadThroughLink(leaseMs = LEASE_MS) {
  const { link, url } = await newLink();
  const store = await contend({ postgres: url, leaseMs }).opened;
  await store.write([put('first')]);
  return { link, store };
}

describe('as a store', () => {
  storeContract(() => postgresStore({ postgres: postgres.url(), leaseMs: 10_000, name }, log));
});

describe('starting', () => {
  test('of eight that start at once on an empty database, one leads', async () => {
    const contenders = Array.from({ length: 8 }, () => contend({ leaseMs: ENDLESS_LEASE_MS }));
    await eventually(() => {
      expect(contenders.filter(({ reasons }) => reasons.at(-1)?.includes(`pid ${process.pid}`))).toHaveLength(7);
      expect(contenders.filter(({ store }) => store)).toHaveLength(1);
    });
    expect(contenders.flatMap(({ reasons }) => reasons).join()).not.toContain('unavailable');
  });

  test('brokers with different names share nothing, whatever is in the names', async () => {
    const stores = await Promise.all(['shop', 'Shop', `x"; '$1 é`].map((other) => contend({ name: other }).opened));
    for (const [n, store] of stores.entries()) await store.write([put('key', String(n))]);
    for (const [n, store] of stores.entries()) {
      expect(await readAll(store)).toEqual([put('key', String(n))]);
      expect((await store.space()).usedBytes).toBeGreaterThan(0);
    }
  });

  test.each([
    ['a wrong password', () => ({ postgres: postgres.url({ password: `${PASSWORD}x` }) }), /password authentication/],
    ['no password', () => ({ postgres: postgres.url({ password: '' }) }), /password/],
    ['a missing database', () => ({ postgres: postgres.url({ database: 'absent' }) }), /"absent" does not exist/],
    ['no right to make tables', () => ({ postgres: `${postgres.url()}?options=-csearch_path=pg_catalog` }), /denied/],
    ['TLS that the server lacks', () => ({ postgres: `${postgres.url()}?sslmode=verify-full` }), /support SSL/],
    ['a slash in the password', () => ({ postgres: postgres.url({ password: `1/${PASSWORD}` }) }), /percent-encoded/],
    ['a port that is no number', () => ({ postgres: `postgres://a:${PASSWORD}@127.0.0.1:x/b` }), /Invalid URL/],
    ['keywords for a URL', () => ({ postgres: `host=127.0.0.1 password=${PASSWORD}` }), /must look like/],
    ['a name too long for a table', () => ({ name: 'n'.repeat(47) }), /at most 46/],
  ])('%s is for the operator to put right', async (_, overrides, cause) => {
    const error = await contend(overrides()).opened.catch((thrown) => thrown);
    expect(error).toBeInstanceOf(OperatorError);
    expect(error.message).toMatch(cause);
    expect(error.message).not.toContain(PASSWORD);
  });

  test('a login that fails after it once worked is waited out', async () => {
    const open = postgresStore({ postgres: postgres.url(), leaseMs: LEASE_MS, name }, log);
    const { signal } = new AbortController();
    await (await open(signal, () => {})).close();
    await postgres.administer('ALTER ROLE hoofbeat NOLOGIN');
    const reasons: string[] = [];
    const store = await open(signal, (reason) => {
      reasons.push(reason);
      void postgres.administer('ALTER ROLE hoofbeat LOGIN');
    });
    await store.close();
    expect(reasons).toEqual([expect.stringContaining('not permitted to log in')]);
  });

  test.each(['cut', 'blackHole'] as const)('stands by until the database can be reached (%s)', async (fault) => {
    const { link, url } = await newLink();
    link[fault]();
    const { opened, reasons } = contend({ postgres: url });
    await eventually(() => expect(reasons[0]).toContain('PostgreSQL is unavailable'));
    link.mend();
    expect((await opened).isHeld()).toBe(true);
    expect(reasons.join()).not.toContain(PASSWORD);
  });

  test('an abort ends the wait with its reason, even on a silent link', async () => {
    const { link, url } = await newLink();
    link.blackHole();
    const { opened, abort } = contend({ postgres: url, leaseMs: ENDLESS_LEASE_MS });
    await sleep(50);
    abort.abort('stopping');
    await expect(opened).rejects.toBe('stopping');
  });

  test.each([
    ['off', 'on'],
    ['local', 'on'],
    ['remote_apply', 'remote_apply'],
  ])('synchronous_commit %s becomes %s', async (set, used) => {
    await contend({ postgres: `${postgres.url()}?options=-csynchronous_commit=${set}` }).opened;
    expect(logged).toMatchObject([{ level: 'info', synchronousCommit: used, fsync: true, replicas: 0 }]);
  });

  test('warns of fsync being off', async () => {
    await withSetting('fsync', 'off');
    await contend().opened;
    expect(logged).toMatchObject([{ level: 'warn', message: expect.stringContaining('fsync off') }]);
  });
});

describe('the lease', () => {
  test('an idle leader keeps it', async () => {
    const leader = await contend().opened;
    const standby = contend();
    await sleep(2 * LEASE_MS);
    expect(leader.isHeld()).toBe(true);
    expect(standby).toMatchObject({ store: undefined, reasons: [expect.stringContaining('the lease is held by')] });
  });

  test('close hands it over without waiting for it to lapse', async () => {
    const leader = await contend({ leaseMs: ENDLESS_LEASE_MS }).opened;
    await leader.write([put('a')]);
    const standby = contend();
    await eventually(() => expect(standby.reasons).toHaveLength(1));
    await leader.close();
    expect(leader.isHeld()).toBe(false);
    expect(await readAll(await standby.opened)).toEqual([put('a')]);
  });

  test.each(['cut', 'blackHole'] as const)(
    'a leader that is cut off stops before the next starts (%s)',
    async (fault) => {
      const { link, store } = await leadThroughLink();
      const standby = contend();
      link[fault]();
      const pending = Promise.allSettled([store.write([put('second')]), store.get(['first']), readAll(store)]);
      const next = await standby.opened;
      expect(store.isHeld()).toBe(false);
      expect((await store.lost).message).toContain('not renewed in time');
      expect((await pending).map(({ status }) => status)).toEqual(['rejected', 'rejected', 'rejected']);
      await store.close();
      expect(await readAll(next)).toEqual([put('first')]);
    },
  );

  test('a leader that wakes from a freeze knows at once, before any timer has run', async () => {
    const store = await contend().opened;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, LEASE_MS);
    expect(store.isHeld()).toBe(false);
    await expect(store.write([put('late')])).rejects.toThrow('not renewed in time');
    expect(await storedKeys()).toEqual([]);
  });

  test('a leader that loses it with many reads to refuse gets no warning of a leak from Node', async () => {
    const store = await contend().opened;
    const emitWarning = vi.spyOn(process, 'emitWarning');
    onTestFinished(() => emitWarning.mockRestore());
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, LEASE_MS);
    const reads = await Promise.allSettled(Array.from({ length: 20 }, () => store.get(['key'])));
    expect(reads.map(({ status }) => status)).toEqual(Array(20).fill('rejected'));
    expect(emitWarning).not.toHaveBeenCalled();
  });

  test('the fence refuses a leader that believes it still leads', async () => {
    const deposed = await contend({ leaseMs: ENDLESS_LEASE_MS }).opened;
    await deposed.write([put('kept')]);
    // As if the database's clock had jumped.
    await postgres.query(`UPDATE hoofbeat_${name}_lease SET expires = now()`);
    const next = await contend().opened;
    expect(deposed.isHeld()).toBe(true);
    await expect(deposed.write([put('late'), ['kept', undefined]])).rejects.toThrow('taken over');
    expect(deposed.isHeld()).toBe(false);
    await deposed.close();
    await next.write([put('next')]);
    expect(await storedKeys()).toEqual(['kept', 'next']);
  });

  test('an idle leader learns that the lease was taken', async () => {
    const store = await contend().opened;
    await postgres.query(`UPDATE hoofbeat_${name}_lease SET holder = 'another'`);
    expect((await store.lost).message).toContain('Another broker has taken the lease');
  });

  test('a leader frozen with the fence locked does not block the takeover', async () => {
    const { link, store } = await leadThroughLink();
    const intercepted = link.intercept('half sent');
    const write = store.write([put('half sent')]).catch(() => 'rejected');
    const { wire, chunk } = await intercepted;
    link.blackHole();
    wire.database.write(chunk.subarray(0, -SYNC_BYTES));
    const lockFence = `SELECT FROM hoofbeat_${name}_fence FOR UPDATE NOWAIT`;
    await eventually(() => expect(postgres.query(lockFence)).rejects.toThrow('could not obtain lock'));

    const standby = contend();
    expect(await readAll(await standby.opened)).toEqual([put('first')]);
    expect(standby.reasons.join()).not.toContain('unavailable');
    expect(await write).toBe('rejected');
  });

  test('a standby frozen half way through taking it does not block another', async () => {
    const { link, url } = await newLink();
    const intercepted = link.intercept('WITH taken');
    contend({ postgres: url });
    const { wire, chunk } = await intercepted;
    link.blackHole();
    wire.database.write(chunk.subarray(0, -SYNC_BYTES));
    const lockLease = `SELECT FROM hoofbeat_${name}_lease FOR UPDATE NOWAIT`;
    await eventually(() => expect(postgres.query(lockLease)).rejects.toThrow('could not obtain lock'));
    expect((await contend().opened).isHeld()).toBe(true);
  });

  test('a write that takes longer than the lease is waited for, and does not cost it', async () => {
    const store = await contend().opened;
    await postgres.query(
      `ALTER TABLE hoofbeat_${name}_entries ADD CHECK (pg_sleep(${(3 * LEASE_MS) / 1000})::text = '')`,
    );
    await store.write([put('slow')]);
    expect(store.isHeld()).toBe(true);
    expect(logged.filter(({ level }) => level === 'warn')).toEqual([]);
  });

  test('a table that stays locked ends the term', async () => {
    const store = await contend().opened;
    const blocker = await connect();
    await blocker.query(`BEGIN; LOCK hoofbeat_${name}_entries`);
    await expect(store.write([put('blocked')])).rejects.toThrow('PostgreSQL failed');
    expect(store.isHeld()).toBe(false);
  });
});

describe('a write in doubt', () => {
  test('is confirmed if it was committed and only its reply was lost', async () => {
    const { link, store } = await leadThroughLink(ENDLESS_LEASE_MS);
    const intercepted = link.intercept('second');
    const write = store.write([put('second'), ['first', undefined]]);
    const { wire, chunk } = await intercepted;
    wire.silence();
    wire.database.write(chunk);
    await eventually(async () => expect(await storedKeys()).toEqual(['second']));
    wire.reset();
    await write;
    await store.write([put('third')]);
    expect(await storedKeys()).toEqual(['second', 'third']);
  });

  test('is sent again if its connection falls silent, and its first copy cannot land later', async () => {
    const { link, store } = await leadThroughLink();
    const intercepted = link.intercept('stray');
    const write = store.write([put('stray')]);
    const { wire, chunk } = await intercepted;
    wire.silence();
    await write;
    expect(await storedKeys()).toEqual(['first', 'stray']);

    await store.write([['stray', undefined]]);
    const answer = new Promise((resolve) =>
      wire.database.on('data', (data) => data.includes('SELECT 0') && resolve(0)),
    );
    wire.database.write(chunk);
    await answer;
    expect(await storedKeys()).toEqual(['first']);
  });

  test.each(['fast', 'crash'] as const)('rides out a %s restart of the database within the lease', async (how) => {
    const store = await contend({ leaseMs: ENDLESS_LEASE_MS }).opened;
    await store.write([put('before')]);
    await postgres.stop(how);
    const pending = Promise.all([store.write([put('during')]), store.get(['before'])]);
    await postgres.start();
    expect(await pending).toEqual([undefined, [Buffer.from('before')]]);
    expect(await storedKeys()).toEqual(['before', 'during']);
  });

  test('is not confirmed while a synchronous replica has not got it', async () => {
    const store = await contend().opened;
    await withSetting('synchronous_standby_names', 'absent');
    await expect(store.write([put('unreplicated')])).rejects.toThrow('not renewed in time');
  });

  test('ends the term if the database has gone back to an older state', async () => {
    const store = await contend().opened;
    await store.write([put('a')]);
    await postgres.query(`UPDATE hoofbeat_${name}_fence SET seq = seq - 1`);
    await expect(store.write([put('b')])).rejects.toThrow('older state');
  });

  test('applies nothing, and quotes no value, if the database refuses a part', async () => {
    const store = await contend().opened;
    await store.write([put('kept')]);
    await postgres.query(`ALTER TABLE hoofbeat_${name}_entries ADD CONSTRAINT refuse CHECK (key <> 'bad')`);
    const error = await store.write([put('good'), ['kept', undefined], put('bad')]).catch((thrown) => thrown);
    expect(error).toEqual(
      new Error(
        `PostgreSQL failed: new row for relation "hoofbeat_${name}_entries" violates check constraint "refuse".`,
      ),
    );
    expect(await storedKeys()).toEqual(['kept']);
  });
});

test('a snapshot whose connection breaks fails, and does not carry on from a later moment', async () => {
  const { link, store } = await leadThroughLink(ENDLESS_LEASE_MS);
  const pages = store.snapshot()[Symbol.asyncIterator]();
  await pages.next();
  link.cut();
  link.mend();
  await expect(pages.next()).rejects.toThrow();
});

test('refuses a value too large to read back', async () => {
  const store = await contend().opened;
  await expect(store.write([['huge', Buffer.allocUnsafe(256 * 1024 * 1024)]])).rejects.toThrow('read back');
});

test('the table and its index stop growing while keys that only rise are written and deleted', async () => {
  const store = await contend({ leaseMs: ENDLESS_LEASE_MS }).opened;
  const keysOf = (round: number) =>
    Array.from({ length: 10_000 }, (_, n) => String(round * 10_000 + n).padStart(32, '0'));
  const sizes: number[] = [];
  for (let round = 1; round <= 20; round++) {
    await store.write(keysOf(round).map((key) => put(key)));
    await store.write(keysOf(round - 1).map((key) => [key, undefined]));
    await store.reclaim({ from: '0', to: ':' }, Number.POSITIVE_INFINITY);
    sizes.push((await store.space()).usedBytes);
  }
  expect(Math.max(...sizes.slice(10))).toBeLessThan(1.2 * Math.max(...sizes.slice(0, 10)));
});
