import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { JobError } from '../../../src/client/index.ts';
import { settle, transaction, work } from '../../../src/pg/index.ts';
import { bodies, drain, gate, numbered, open, startBroker, startScene, until } from '../../client/support.ts';
import { PASSWORD, Postgres } from '../../support/postgres.ts';
import { Link } from '../link.ts';
import { startPooler } from '../pooler.ts';

const [ORDERS, INVOICES, DLQ] = ['/queue/orders', '/queue/invoices', '/queue/ActiveMQ.DLQ'];
const AT_ONCE = { initialRedeliveryDelay: 0, redeliveryDelay: 0 };

let postgres: Postgres;
beforeAll(async () => {
  postgres = await Postgres.create();
});
afterAll(() => postgres.destroy());

function poolTo(url: string, options: pg.PoolConfig = {}) {
  const pool = new pg.Pool({ connectionString: url, ...options }).on('error', () => {});
  onTestFinished(() => pool.end());
  return pool;
}

/** A schema of its own, with a table whose rule is checked only at the COMMIT. */
async function startDatabase() {
  const schema = `s${randomBytes(4).toString('hex')}`;
  await postgres.query(
    `CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.rows (text text UNIQUE DEFERRABLE INITIALLY DEFERRED)`,
  );
  const newPool = (at = {}, options: pg.PoolConfig = {}) =>
    poolTo(postgres.url(at), { options: `-c search_path=${schema} -c synchronous_commit=off`, ...options });
  const column = async (text: string) => (await postgres.query(text)).flatMap(Object.values);
  return {
    schema,
    newPool,
    pool: newPool(),
    rows: () => column(`SELECT text FROM ${schema}.rows ORDER BY text`),
    xids: () => column(`SELECT xid FROM ${schema}.hoofbeat_commits`),
  };
}

const start = async (options = {}) => ({ ...(await startScene({}, options)), ...(await startDatabase()) });

const insert = (db: pg.PoolClient, text: string) => db.query('INSERT INTO rows VALUES ($1)', [text]);

const order = (text: string) => async (db, tx) => {
  await insert(db, text);
  tx.send(ORDERS, text);
  return text;
};

const preparedCount = async (client) => (await client.prepared()).transactions.length;

/** Holds the next COMMIT of a pool's connections back, until the test lets it go. */
function holdCommit(pool: pg.Pool) {
  const [reached, held] = [gate(), gate()];
  onTestFinished(held.release);
  pool.on('connect', (db) => {
    const query = db.query.bind(db);
    db.query = (text, ...rest) => {
      if (text !== 'COMMIT') return query(text, ...rest);
      reached.release();
      return held.passed.then(() => query(text));
    };
  });
  return { reached: reached.passed, release: held.release };
}

/** Calls `act` after each of the first statements that insert an xid. The prepare is written just after those. */
function beforePrepares(pool: pg.Pool, count: number, act: () => void) {
  let left = count;
  pool.on('connect', (db) => {
    const query = db.query.bind(db);
    db.query = (text, ...rest) => {
      const isRecord = rest.length === 0 && /INSERT INTO \S+hoofbeat_commits/.test(text);
      return isRecord && left-- > 0 ? query(text).finally(act) : query(text, ...rest);
    };
  });
}

describe('transaction', () => {
  test('commits rows and messages, gives the result, and leaves nothing behind, with a pool of one', async () => {
    const { client, newPool, rows, xids } = await start();
    const pool = newPool({}, { max: 1 });
    const texts = numbered(10);
    expect(await Promise.all(texts.map((text) => transaction(client, pool, order(text))))).toEqual(texts);
    expect([await rows(), bodies(await drain(client, ORDERS))]).toEqual([texts, texts]);
    await until(async () => (await xids()).length === 0);
    expect([await preparedCount(client), client.errors]).toEqual([0, []]);
  });

  test.each([
    ['its handler throws', () => Promise.reject(new Error('no stock')), { message: 'no stock' }],
    ['the COMMIT breaks a rule', (db) => insert(db, 'a'), { code: '23505' }],
    ['its handler hides an error', (db) => db.query('SELECT 1/0').catch(() => {}), { code: '25P02' }],
    ['its handler rolls back', (db) => db.query('ROLLBACK'), { code: 'transaction-finished' }],
    ['its handler begins again', (db) => db.query('ROLLBACK; BEGIN'), { code: 'transaction-finished' }],
    ['the broker refuses a send', (_db, tx) => tx.send('/queue/*'), { code: 'bad-destination' }],
  ])('commits nothing when %s', async (_name, spoil, error) => {
    const { client, pool, rows } = await start();
    const spoilt = transaction(client, pool, (db, tx) => order('a')(db, tx).then(() => spoil(db, tx)));
    await expect(spoilt).rejects.toMatchObject(error);
    expect(await preparedCount(client)).toBe(0);
    await transaction(client, pool, order('b'));
    expect([await rows(), bodies(await drain(client, ORDERS))]).toEqual([['b'], ['b']]);
  });

  test('that sends nothing needs no broker, and still reports an error that its handler hid', async () => {
    const { client, pool, rows, goOffline } = await start();
    await settle(client, pool);
    await goOffline();
    const tx = await transaction(client, pool, (db, tx) => insert(db, 'a').then(() => tx));
    expect(() => tx.send(ORDERS, 'late')).toThrow('over');
    const hiding = transaction(client, pool, (db) => db.query('SELECT 1/0').catch(() => {}));
    await expect(hiding).rejects.toMatchObject({ code: 'database-failed' });
    expect(await rows()).toEqual(['a']);
  });

  test('lets its handler set the isolation and the search_path, and makes the commit durable and its wait limited', async () => {
    const { client, pool, schema, rows } = await start();
    await postgres.query(`
      CREATE FUNCTION ${schema}.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO ${schema}.rows VALUES (current_setting('synchronous_commit')),
          (current_setting('idle_in_transaction_session_timeout'));
        RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON ${schema}.rows INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.text = 'a') EXECUTE FUNCTION ${schema}.note()`);
    await transaction(client, pool, async (db, tx) => {
      await db.query('SET TRANSACTION ISOLATION LEVEL SERIALIZABLE');
      await order('a')(db, tx);
      await db.query('SET LOCAL search_path = public');
    });
    expect(await rows()).toEqual(['15s', 'a', 'on']);
  });

  test.each([
    ['arrives, and its answer is lost', true],
    ['is lost', false],
  ])('finds out what happened when its COMMIT %s', async (_name, arrives) => {
    const { client, newPool, rows } = await start();
    const link = await Link.to(postgres.port);
    onTestFinished(() => link.close());
    const intercepted = link.intercept('COMMIT\0');
    const outcome = Promise.allSettled([transaction(client, newPool({ port: link.port }), order('a'))]);
    const { wire, chunk } = await intercepted;
    wire.silence();
    wire.database.end(arrives ? chunk : '');
    const inTransaction = "SELECT FROM pg_stat_activity WHERE usename = 'hoofbeat' AND xact_start IS NOT NULL";
    await until(async () => (await postgres.administer(inTransaction)).length === 0);
    wire.broker.destroy();
    const expected = arrives ? ['a'] : [];
    expect((await outcome)[0].status).toBe(arrives ? 'fulfilled' : 'rejected');
    expect([await rows(), bodies(await drain(client, ORDERS)), await preparedCount(client)]).toEqual([
      expected,
      expected,
      0,
    ]);
  });

  test('is in doubt while the database cannot be reached, and is settled once it can', async () => {
    const { client, newPool, rows } = await start();
    const link = await Link.to(postgres.port);
    onTestFinished(() => link.close());
    const intercepted = link.intercept('COMMIT\0');
    const outcome = transaction(client, newPool({ port: link.port }), order('a')).catch((error) => error);
    const { wire, chunk } = await intercepted;
    wire.silence();
    wire.database.write(chunk);
    await until(async () => (await rows()).length === 1);
    link.cut();
    expect([(await outcome).code, await preparedCount(client)]).toEqual(['in-doubt', 1]);
    link.mend();
    await until(async () => (await preparedCount(client)) === 0);
    expect(bodies(await drain(client, ORDERS))).toEqual(['a']);
  });

  test('gives up, and frees its connection, when the database ends it while the broker is away', async () => {
    const { client, other, newPool, rows, goOffline, goOnline } = await start();
    const pool = newPool({}, { max: 1 });
    await settle(client, pool);
    await goOffline();
    const failed = transaction(client, pool, order('a')).catch((error) => error);
    const endWaiting = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE state = 'idle in transaction' AND query LIKE '%hoofbeat_commits VALUES (nullif%'`;
    await until(async () => (await postgres.administer(endWaiting)).length > 0);
    expect([(await failed).code, (await pool.query('SELECT 1')).rowCount]).toEqual(['rolled-back', 1]);
    await goOnline();
    await client.send(INVOICES, 'follows the prepare');
    await settle(client, pool);
    expect([await rows(), await drain(other, ORDERS), await preparedCount(other)]).toEqual([[], [], 0]);
  });

  test.each([
    ['is prepared again when its prepare is lost on the way', 2, 'a', ['a']],
    ['is rolled back, and says so, when three prepares are lost', 3, 'rolled-back', []],
  ])('%s', async (_name, losses, outcome, expected) => {
    const { client, other, network, pool, newPool, rows, xids } = await start();
    await settle(client, pool);
    const cutting = newPool();
    beforePrepares(cutting, losses, () => network.cut());
    expect(await transaction(client, cutting, order('a')).catch(({ code }) => code)).toBe(outcome);
    await until(async () => (await xids()).length === 0);
    const sent = bodies(await drain(other, ORDERS));
    expect([await rows(), sent, await preparedCount(other), client.errors]).toEqual([expected, expected, 0, []]);
  });

  test('sends once when a prepare that it gave up on arrives late', async () => {
    const { client, other, network, pool, newPool, rows } = await start();
    let lostXid = '';
    beforePrepares(pool, 1, () => network.cut());
    await transaction(client, pool, async (db, tx) => {
      lostXid = (await db.query('SHOW hoofbeat.xid')).rows[0]['hoofbeat.xid'];
      await order('a')(db, tx);
      const decide = client.decide.bind(client);
      // While the row is still in the table.
      client.decide = async (...given) => {
        client.decide = decide;
        const late = other.begin();
        late.send(ORDERS, 'a');
        await late.prepare(lostXid);
        await settle(other, newPool());
        return decide(...given);
      };
    });
    expect([await rows(), bodies(await drain(other, ORDERS)), await preparedCount(other)]).toEqual([['a'], ['a'], 0]);
  });

  test("reports an admin's decision against the database", async () => {
    const { client, other, pool } = await start();
    const commit = holdCommit(pool);
    const done = transaction(client, pool, order('a'));
    await commit.reached;
    await other.decide((await other.prepared()).transactions[0].xid, 'rollback');
    commit.release();
    await done;
    expect(client.errors).toMatchObject([{ code: 'outcome-mismatch' }]);
  });

  test('works through PgBouncer, which lends a connection for one transaction', async () => {
    const client = await open((await startBroker()).url);
    const pool = poolTo(postgres.url({ port: await startPooler(postgres, 'transaction', 2) }));
    await Promise.all(numbered(10).map((text) => transaction(client, pool, (_db, tx) => tx.send(ORDERS, text))));
    expect(bodies(await drain(client, ORDERS)).sort()).toEqual(numbered(10));
  });

  test('names the cure for a role that may not make the table, and for arguments in the wrong order', async () => {
    const { client, pool, newPool, schema } = await start();
    await postgres.administer(`CREATE ROLE ${schema} LOGIN PASSWORD '${PASSWORD}'`);
    await postgres.query(`GRANT USAGE ON SCHEMA ${schema} TO ${schema}`);
    const limited = newPool({ user: schema });
    const send = (_db, tx) => tx.send(ORDERS, 'a');
    await expect(transaction(client, limited, send)).rejects.toThrow(/hoofbeat_commits is missing.*grant CREATE/);
    await settle(client, pool);
    await postgres.query(`GRANT SELECT, INSERT, DELETE ON ${schema}.hoofbeat_commits TO ${schema}`);
    await transaction(client, limited, send);
    await expect(transaction(pool, client, send)).rejects.toMatchObject({ code: 'bad-option' });
    await expect(transaction(client, new pg.Client(), send)).rejects.toThrow('pg.Pool');
  });
});

describe('work', () => {
  test("commits a job's rows, sends and ACK together, and nothing of an attempt that fails", async () => {
    const { client, pool, rows } = await start();
    const handler = async (job, db) => {
      await insert(db, job.body);
      job.send(INVOICES, job.body);
      if (job.body === 'poison') throw new JobError('no such product', { retry: false });
      if (job.body === 'flaky' && job.attempt === 1) throw new Error('try again');
      if (job.body === 'twice') await insert(db, job.body);
    };
    await work(client, pool, ORDERS, handler, { retry: { ...AT_ONCE, maximumRedeliveries: 1 } });
    const causes: string[] = [];
    await client.work(DLQ, ({ headers }) => causes.push(headers.dlqDeliveryFailureCause));
    for (const text of ['good', 'flaky', 'poison', 'twice']) await client.send(ORDERS, text);
    await until(() => causes.length === 2);
    expect(causes).toEqual([expect.stringContaining('no such product'), expect.stringContaining('duplicate key')]);
    expect([await rows(), bodies(await drain(client, INVOICES))]).toEqual([
      ['flaky', 'good'],
      ['good', 'flaky'],
    ]);
  });

  test('spends no retry while the database cannot be reached, and says so once', async () => {
    const { client, newPool, rows } = await start();
    const link = await Link.to(postgres.port);
    onTestFinished(() => link.close());
    const pool = newPool({ port: link.port });
    const handler = (job, db) => insert(db, `${job.body} at attempt ${job.attempt}`);
    await work(client, pool, ORDERS, handler, { retry: { maximumRedeliveries: 0 } });
    link.cut();
    await until(() => pool.totalCount === 0);
    for (const text of ['a', 'b']) await client.send(ORDERS, text);
    const outages = () => client.errors.filter(({ code }) => code !== 'settle-failed');
    await until(() => outages().length > 0);
    link.mend();
    expect(outages()).toMatchObject([{ code: 'database-unavailable' }]);
    await until(async () => (await rows()).length === 2);
    expect([await rows(), outages().length]).toEqual([['a at attempt 1', 'b at attempt 1'], 1]);
  });

  test('finishes a job whose prepare lost only its receipt, and spends no retry', async () => {
    const { client, other, network, pool, rows } = await start();
    const handler = (job, db) => {
      network.losesToClient = true;
      job.send(INVOICES, job.body);
      return insert(db, job.body);
    };
    await work(client, pool, ORDERS, handler, { retry: { maximumRedeliveries: 0 } });
    await other.send(ORDERS, 'a');
    await until(() => preparedCount(other));
    network.cut();
    await until(async () => (await preparedCount(other)) === 0);
    const sent = [bodies(await drain(other, INVOICES)), await drain(other, DLQ)];
    expect([await rows(), ...sent, client.errors]).toEqual([['a'], ['a'], [], []]);
  });

  test("reports a refused prepare as the refusal, and not as the handler's failure", async () => {
    const { client, pool, rows } = await start();
    const handler = (job, db) => insert(db, job.body).then(() => job.send('/queue/*'));
    await work(client, pool, ORDERS, handler, { retry: { maximumRedeliveries: 0 } });
    await client.send(ORDERS, 'a');
    await until(() => client.errors.length > 0);
    const dead = bodies(await drain(client, DLQ));
    expect([client.errors.map(({ code }) => code), await rows(), dead]).toEqual([['bad-destination'], [], ['a']]);
  });

  test('reports a prepare that never reached the broker as rolled back, and commits the job when it comes again', async () => {
    const { client, other, network, pool, rows } = await start();
    const handler = (job, db) => {
      if (job.attempt === 1) {
        const { prepare } = job;
        job.prepare = (xid) => {
          network.cut();
          return prepare(xid);
        };
      }
      return insert(db, job.body);
    };
    await work(client, pool, ORDERS, handler, { retry: AT_ONCE });
    await other.send(ORDERS, 'a');
    await until(async () => (await rows()).length === 1);
    expect(client.errors.map(({ code }) => code)).toEqual(['rolled-back']);
  });

  test('frees the locks of a job that is lost, while its handler still runs', async () => {
    const { client, other, pool, newPool, rows, goOffline } = await start();
    const [started, stuck] = [gate(), gate()];
    onTestFinished(stuck.release);
    await work(client, pool, ORDERS, async (job, db) => {
      await insert(db, job.body);
      started.release();
      await stuck.passed;
    });
    await other.send(ORDERS, 'a');
    await started.passed;
    await work(other, newPool(), ORDERS, (job, db) => insert(db, job.body));
    await goOffline();
    await until(async () => (await rows()).length === 1);
  });
});

describe('another process', () => {
  test('leaves a transaction that is still running, and commits it once its owner cannot', async () => {
    const { client, other, pool, newPool, xids, goOffline } = await start();
    const [commit, othersPool] = [holdCommit(pool), newPool()];
    const done = transaction(client, pool, order('a'));
    await commit.reached;
    await goOffline();
    await client.close({ timeout: 0 });
    await settle(other, othersPool);
    expect(await preparedCount(other)).toBe(1);
    commit.release();
    expect([await done, client.errors.map(({ code }) => code)]).toEqual(['a', ['commit-delayed']]);
    await until(async () => (await xids()).length === 0);
    expect(bodies(await drain(other, ORDERS))).toEqual(['a']);
  });

  test('rolls back a prepare whose receipt never reached its owner', async () => {
    const { client, other, network, pool, newPool, rows, goOffline } = await start();
    await settle(client, pool);
    network.losesToClient = true;
    const failed = transaction(client, pool, order('a')).catch((error) => error);
    await until(() => preparedCount(other));
    await goOffline();
    await client.close({ timeout: 0 });
    expect((await failed).code).toBe('rolled-back');
    await settle(other, newPool());
    expect([await rows(), await drain(other, ORDERS), await preparedCount(other)]).toEqual([[], [], 0]);
  });

  test("touches neither another database's xids nor another broker's rows", async () => {
    const { client, other, pool, newPool, xids, goOffline } = await start();
    const commit = holdCommit(pool);
    const done = transaction(client, pool, order('a'));
    await commit.reached;
    await goOffline();
    await client.close({ timeout: 0 });
    commit.release();
    await done;
    await settle(other, (await startDatabase()).pool);
    await settle(await open((await startBroker()).url), newPool());
    expect([await preparedCount(other), (await xids()).length]).toEqual([1, 1]);
    await settle(other, newPool());
    expect(bodies(await drain(other, ORDERS))).toEqual(['a']);
  });
});
