// Sends three orders and works on them. One can never be shipped, so the broker retries it and then sets it aside in
// /queue/ActiveMQ.DLQ, where the console shows it. Stop this with Ctrl-C.
import { connect } from 'hoofbeat/client';

const client = await connect(process.env.BROKER_URL ?? 'ws://localhost:61614', {
  onError: (error) => console.log(`  ${error.message}`),
});
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => client.close());

const retry = {
  maximumRedeliveries: 2,
  initialRedeliveryDelay: 250,
  useExponentialBackOff: true,
  backOffMultiplier: 2,
};

function handleOrder(job) {
  const order = job.json();
  console.log(`Order ${order.id}, attempt ${job.attempt} of ${retry.maximumRedeliveries + 1}`);
  // This is sent only if the handler returns, in one transaction with the order's acknowledgement.
  job.send('/queue/example.invoices', { order: order.id });
  if (order.item === 'unicorn') throw new Error('No such product');
}

await client.work('/queue/example.orders', handleOrder, { retry });
await client.work('/queue/example.invoices', (job) => console.log(`Invoice for order ${job.json().order}`));

await client.send('/queue/example.orders', { id: 1, item: 'saddle' });
await client.send('/queue/example.orders', { id: 2, item: 'unicorn' });
await client.send('/queue/example.orders', { id: 3, item: 'blanket' });
