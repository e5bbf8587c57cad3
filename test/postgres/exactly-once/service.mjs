// A service for faults.ts. It takes orders with `transaction` and invoices them with `work`, and can be told to pause
// at one step of either. It runs the built package, which starts several times faster than its source.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'hoofbeat/client';
import { transaction, work } from 'hoofbeat/pg';
import pg from 'pg';

const { brokerUrl, databaseUrl, lanes, stride, jobTimeout } = JSON.parse(process.argv[2]);
let lastOrder = 0;
let trap;

process.on('disconnect', () => process.exit());
process.on('message', (message) => {
  if (message.trap) trap = message.trap;
  if (message.lastOrder) lastOrder = message.lastOrder;
  if (message.goOn) process.emit('go on');
});

/** A client and a pool of its own for each side, which report each step as they pass it. */
async function openSide(side) {
  async function reach(step) {
    if (trap?.side !== side || trap.step !== step) return;
    trap = undefined;
    process.send({ isTrapped: true });
    await once(process, 'go on');
  }
  const onError = ({ code }) => process.send({ error: code });
  const client = await connect(brokerUrl, { maxReconnectDelay: 50, onError });
  const decide = client.decide.bind(client);
  client.decide = (...given) => decide(...given).finally(() => reach('broker committed'));

  const pool = new pg.Pool({ connectionString: databaseUrl }).on('error', () => {});
  const poolQuery = pool.query.bind(pool);
  pool.query = (text, values) => poolQuery(text, values).finally(() => text.startsWith('DELETE') && reach('deleted'));
  pool.on('connect', (db) => {
    const query = db.query.bind(db);
    db.query = (text, ...rest) => {
      if (text.includes('hoofbeat.xid') && text.includes('INSERT'))
        return query(text).finally(() => reach('xid inserted'));
      if (text !== 'COMMIT') return query(text, ...rest);
      return reach('prepared').then(() => query(text).finally(() => reach('database committed')));
    };
  });
  return { client, pool, reach };
}

const [orders, jobs] = [await openSide('order'), await openSide('job')];

// Nothing in this table or handler would stop a job that ran twice from making two invoices.
async function invoice(job, db) {
  await jobs.reach('begun');
  await db.query('INSERT INTO invoices VALUES ($1)', [job.body]);
  job.send('/queue/invoices', job.body);
  await jobs.reach('changed');
}
await work(jobs.client, jobs.pool, '/queue/orders', invoice, { concurrency: 8, timeout: jobTimeout });

// An order whose outcome was not heard is tried again, and its row says whether it has been sent.
async function order(db, tx, number) {
  await orders.reach('begun');
  const { rowCount } = await db.query('INSERT INTO orders VALUES ($1) ON CONFLICT DO NOTHING', [number]);
  if (rowCount === 1) tx.send('/queue/orders', String(number));
  await orders.reach('changed');
}

/** Takes the orders whose numbers are `first`, and each `stride` after that, going on from where an earlier process was. */
async function startLane(first) {
  const latest = 'SELECT max(number) FROM orders WHERE number % $1 = $2 % $1';
  let number = (await orders.pool.query(latest, [stride, first])).rows[0].max ?? first;
  void (async () => {
    for (;;) {
      const taking = number <= lastOrder && transaction(orders.client, orders.pool, (db, tx) => order(db, tx, number));
      if (taking && (await Promise.allSettled([taking]))[0].status === 'fulfilled') number += stride;
      else await sleep(20);
    }
  })();
}
for (const first of lanes) await startLane(first);
process.send({ isReady: true });
