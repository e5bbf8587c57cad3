// Takes orders over HTTP. Each order's row and its message commit together, so whenever this process, the broker or the
// database dies, there is never one without the other.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { connect } from 'hoofbeat/client';
import { settle, transaction } from 'hoofbeat/pg';
import pg from 'pg';

const client = await connect(process.env.BROKER_URL ?? 'ws://localhost:61614');
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on('error', (error) => console.log(`An idle connection failed: ${error.message}`));
await pool.query('CREATE TABLE IF NOT EXISTS example_orders (id serial PRIMARY KEY, item text NOT NULL)');
// Finishes what an earlier run left, with no need to wait for the first order.
await settle(client, pool);

function takeOrder({ item }) {
  return transaction(client, pool, async (db, tx) => {
    const { rows } = await db.query('INSERT INTO example_orders (item) VALUES ($1) RETURNING id, item', [item]);
    tx.send('/queue/example.orders', rows[0]);
    return rows[0];
  });
}

const server = createServer(async (request, response) => {
  const order = request.method === 'POST' && (await json(request).catch(() => undefined));
  if (typeof order?.item !== 'string') return response.writeHead(400).end('POST JSON such as {"item":"saddle"}\n');
  try {
    const taken = await takeOrder(order);
    response.writeHead(201).end(`${JSON.stringify(taken)}\n`);
  } catch (error) {
    console.log(`An order failed: ${error.message}`);
    response.writeHead(503).end();
  }
});
server.listen(process.env.PORT ?? 3000, '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => server.close(() => client.close().then(() => pool.end())));
}
