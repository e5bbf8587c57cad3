// Invoices each order exactly once: the invoice's row, the message to shipping and the order's acknowledgement commit
// together. An order that can never be shipped is retried, and then set aside in /queue/ActiveMQ.DLQ.
import { connect } from 'hoofbeat/client';
import { work } from 'hoofbeat/pg';
import pg from 'pg';

const client = await connect(process.env.BROKER_URL ?? 'ws://localhost:61614', {
  onError: (error) => console.log(`  ${error.message}`),
});
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on('error', (error) => console.log(`An idle connection failed: ${error.message}`));
await pool.query('CREATE TABLE IF NOT EXISTS example_invoices (id serial PRIMARY KEY, order_id integer NOT NULL)');

const retry = {
  maximumRedeliveries: 2,
  initialRedeliveryDelay: 250,
  useExponentialBackOff: true,
  backOffMultiplier: 2,
};

async function invoice(job, db) {
  const order = job.json();
  console.log(`Order ${order.id}, attempt ${job.attempt} of ${retry.maximumRedeliveries + 1}`);
  await db.query('INSERT INTO example_invoices (order_id) VALUES ($1)', [order.id]);
  job.send('/queue/example.shipping', order);
  // A throw undoes both the row and the send.
  if (order.item === 'unicorn') throw new Error('No such product');
}

await work(client, pool, '/queue/example.orders', invoice, { retry, concurrency: 4 });
await client.work('/queue/example.shipping', (job) => console.log(`Shipping order ${job.json().id}`));
console.log('Waiting for orders');

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => client.close().then(() => pool.end()));
