import pg from 'pg';
import { connect } from '../../src/client/index.ts';
import { transaction, work } from '../../src/pg/index.ts';
import { Postgres } from '../../test/support/postgres.ts';
import { type Figures, secondsFor } from '../harness/report.ts';
import type { Scenarios, Stage } from '../harness/stage.ts';

const BODY = 'x'.repeat(200);
const ROUNDS = 3;

interface Load {
  concurrency: number;
  /** How many transactions each part of a round has. */
  count: number;
  /** How many rows each inserts, with a statement for each. */
  rows: number;
}

async function insert(db: pg.PoolClient, rows: number): Promise<void> {
  for (let row = 0; row < rows; row++) await db.query('INSERT INTO orders (body) VALUES ($1)', [BODY]);
}

async function bare(pool: pg.Pool, rows: number): Promise<void> {
  const db = await pool.connect();
  await db.query('BEGIN');
  await insert(db, rows);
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
async function compare(stage: Stage, pool: pg.Pool, { concurrency, count, rows }: Load): Promise<Figures> {
  await stage.start({ transport: 'tcp' });
  const client = await connect(stage.broker.urls.tcp);
  const seconds = { bare: 0, transaction: 0, work: 0 };
  const produce = (): Promise<void> =>
    transaction(client, pool, async (db, tx) => {
      await insert(db, rows);
      tx.send('/queue/orders', BODY);
    });
  async function workOff(): Promise<void> {
    let left = count;
    let finish = (): void => {};
    const finished = new Promise<void>((resolve) => {
      finish = resolve;
    });
    const handle: Parameters<typeof work>[3] = async (job, db) => {
      await insert(db, rows);
      job.send('/queue/invoices', BODY);
      if (--left === 0) finish();
    };
    const worker = await work(client, pool, '/queue/orders', handle, { concurrency });
    await finished;
    await worker.stop();
  }
  for (let round = 0; round <= ROUNDS; round++) {
    const weight = Math.min(round, 1);
    seconds.bare += weight * (await secondsForAll(count, concurrency, () => bare(pool, rows)));
    seconds.transaction += weight * (await secondsForAll(count, concurrency, produce));
    seconds.work += weight * (await secondsFor(workOff));
  }
  await client.close();
  const [{ found }] = (await pool.query('SELECT count(*)::int AS found FROM orders')).rows;
  if (found !== 3 * (ROUNDS + 1) * count * rows)
    throw new Error(`There are ${found} rows, so some are missing or repeated.`);
  return {
    'bare transactions/s': (ROUNDS * count) / seconds.bare,
    'transaction()/s': (ROUNDS * count) / seconds.transaction,
    'work() jobs/s': (ROUNDS * count) / seconds.work,
    '% of bare by transaction()': (100 * seconds.bare) / seconds.transaction,
    '% of bare by work()': (100 * seconds.bare) / seconds.work,
  };
}

const scenario = (about: string, load: Load): Scenarios[string] => ({
  about,
  async run(stage) {
    const postgres = await Postgres.create();
    const pool = new pg.Pool({ connectionString: postgres.url(), max: load.concurrency });
    try {
      await pool.query('CREATE TABLE orders (id bigserial PRIMARY KEY, body text)');
      return await compare(stage, pool, { ...load, count: stage.scaled(load.count) });
    } finally {
      await pool.end();
      await postgres.destroy();
    }
  },
});

/** These need a PostgreSQL server to be installed. */
export const EXACTLY_ONCE: Scenarios = {
  'pg-helper': scenario('hoofbeat/pg against BEGIN, one INSERT and COMMIT, 32 at a time', {
    concurrency: 32,
    count: 5000,
    rows: 1,
  }),
  'pg-helper-order': scenario('the same with five INSERTs, as for an order and its lines', {
    concurrency: 32,
    count: 3000,
    rows: 5,
  }),
  'pg-helper-single': scenario('one INSERT, one transaction at a time', { concurrency: 1, count: 1000, rows: 1 }),
};
