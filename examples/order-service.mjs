// A service with a database of its own. No transaction spans that and the broker, so it commits to the database first.
// If it dies before the broker's commit, the order comes again, and the database knows that it has been booked.
import { connect, JobError } from 'hoofbeat/client';
import { Level } from 'level';

const database = new Level(process.env.ORDERS_DB ?? 'data/example-orders', { valueEncoding: 'json' });
await database.open();
const client = await connect(process.env.BROKER_URL ?? 'ws://localhost:61614');

async function book(messageId, { item, quantity }) {
  if (typeof item !== 'string' || !Number.isInteger(quantity)) {
    throw new JobError('An order needs an item and a whole quantity', { retry: false });
  }
  // In SQL: INSERT the id into a table where it is the primary key, in the same transaction as the work.
  if (await database.has(`booked:${messageId}`)) return false;
  const sold = (await database.get(`sold:${item}`)) ?? 0;
  await database
    .batch()
    .put(`booked:${messageId}`, true)
    .put(`sold:${item}`, sold + quantity)
    .write({ sync: true });
  return true;
}

// One job at a time, which is the default: `book` reads and then writes, and LevelDB has no locks to make that safe.
await client.work('/queue/example.sales', async (job) => {
  const order = job.json();
  const isNew = await book(job.id, order);
  console.log(`${isNew ? 'Booked' : 'Already booked'}: ${order.quantity} × ${order.item}`);
  // For a duplicate too. It came again because the broker's commit never happened, so neither did this send.
  job.send('/queue/example.shipping', order);
});
console.log('Waiting for orders on /queue/example.sales');

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, async () => {
    await client.close();
    await database.close();
  });
}
