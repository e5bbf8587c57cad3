import pg from 'pg';
import { connect } from '../../src/client/index.ts';
import { transaction, work } from '../../src/pg/index.ts';
import { Postgres } from '../../test/support/postgres.ts';
import { type Figures, secondsFor } from '../harness/report.ts';
import type { Scenarios, Stage } from '../harness/stage.ts';

const BODY = 'x'.repeat(200);
const ROUNDS = 3;

const insert = (db: pg.PoolClient) => db.query('INSERT INTO orders (body) VALUES ($1)', [BODY]);

async function bare(pool: pg.Pool): Promise<void> {
  const db = await pool.connect();
  await db.query('BEGIN');
  await insert(db);
  await db.query('COMMIT');
  db.release();
}

/** How many seconds `count` runs of `one` take, with `concurrency` at a time. */
function secondsForAll(count: number, concurrency: number, one: () => Promise<unknown>): Promise<number> {
  let left = count;
  const loop = async (): Promise<void> => {
    while (left-- > 0) await one();
  };
  return secondsFor(() => Promise.all(Array.from({ length: concurrency }, loop)));
}

/** Each round times all three, so that a machine whose speed drifts favours none. The first only warms up. */
async function compare(stage: Stage, pool: pg.Pool, concurrency: number, count: number): Promise<Figures> {
  await stage.start({ transport: 'tcp' });
  const client = await connect(stage.broker.urls.tcp);
  const seconds = { bare: 0, transaction: 0, work: 0 };
  const produce = (): Promise<void> =>
    transaction(client, pool, async (db, tx) => {
      await insert(db);
      tx.send('/queue/orders', BODY);
    });
  async function workOff(): Promise<void> {
    let left = count;
    let finish = (): void => {};
    const finished = new Promise<void>((resolve) => {
      finish = resolve;
    });
    const handle: Parameters<typeof work>[3] = async (job, db) => {
      await insert(db);
      job.send('/queue/invoices', BODY);
      if (--left === 0) finish();
    };
    const worker = await work(client, pool, '/queue/orders', handle, { concurrency });
    await finished;
    await worker.stop();
  }
  for (let round = 0; round <= ROUNDS; round++) {
    const weight = Math.min(round, 1);
    seconds.bare += weight * (await secondsForAll(count, concurrency, () => bare(pool)));
    seconds.transaction += weight * (await secondsForAll(count, concurrency, produce));
    seconds.work += weight * (await secondsFor(workOff));
  }
  await client.close();
  const [{ rows }] = (await pool.query('SELECT count(*)::int AS rows FROM orders')).rows;
  if (rows !== 3 * (ROUNDS + 1) * count) throw new Error(`There are ${rows} rows, so some are missing or repeated.`);
  return {
    'bare transactions/s': (ROUNDS * count) / seconds.bare,
    'transaction()/s': (ROUNDS * count) / seconds.transaction,
    'work() jobs/s': (ROUNDS * count) / seconds.work,
    '% of bare by transaction()': (100 * seconds.bare) / seconds.transaction,
    '% of bare by work()': (100 * seconds.bare) / seconds.work,
  };
}

const scenario = (about: string, concurrency: number, count: number): Scenarios[string] => ({
  about,
  async run(stage) {
    const postgres = await Postgres.create();
    const pool = new pg.Pool({ connectionString: postgres.url(), max: concurrency });
    try {
      await pool.query('CREATE TABLE orders (id bigserial PRIMARY KEY, body text)');
      return await compare(stage, pool, concurrency, stage.scaled(count));
    } finally {
      await pool.end();
      await postgres.destroy();
    }
  },
});

/** These need a PostgreSQL server to be installed. */
export const EXACTLY_ONCE: Scenarios = {
  'pg-helper': scenario('hoofbeat/pg against BEGIN, one INSERT and COMMIT, 32 at a time', 32, 10_000),
  'pg-helper-single': scenario('the same, one at a time', 1, 1000),
};
