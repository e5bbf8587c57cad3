import { expect, onTestFinished, test } from 'vitest';
import type { Message } from '../../../src/client/index.ts';
import { open, startBroker } from '../../client/support.ts';
import { run } from '../../examples/support.ts';
import { Postgres } from '../../support/postgres.ts';

test('the order service takes orders, and its worker invoices all but the poison one', async () => {
  const postgres = await Postgres.create();
  onTestFinished(() => postgres.destroy());
  const { url } = await startBroker();
  const env = { BROKER_URL: url, DATABASE_URL: postgres.url(), PORT: '0' };
  const [service, worker] = [run('order-service.mjs', env), run('order-worker.mjs', env)];
  const address = (await service.printed('Listening on ')).slice('Listening on '.length);
  const statuses: number[] = [];
  for (const item of ['saddle', 'unicorn', 7, 'blanket']) {
    statuses.push((await fetch(address, { method: 'POST', body: JSON.stringify({ item }) })).status);
  }
  expect(statuses).toEqual([201, 201, 400, 201]);

  const client = await open(url);
  const deadLetter = await new Promise<Message>((resolve) => client.work('/queue/ActiveMQ.DLQ', resolve));
  expect(deadLetter.json()).toEqual({ id: 2, item: 'unicorn' });
  expect(deadLetter.headers.dlqDeliveryFailureCause).toContain('No such product');
  await Promise.all([worker.printed('Shipping order 1'), worker.printed('Shipping order 3')]);
  expect([await worker.kill('SIGINT'), await service.kill('SIGTERM')]).toEqual([0, 0]);
  expect(worker.lines.filter((line) => line.startsWith('Order 2'))).toHaveLength(3);
  expect(worker.lines.filter((line) => line.startsWith('Shipping'))).toHaveLength(2);
  const invoices = await postgres.query('SELECT order_id FROM example_invoices ORDER BY 1');
  expect(invoices).toEqual([{ order_id: 1 }, { order_id: 3 }]);
  expect(await postgres.query('SELECT FROM hoofbeat_commits')).toEqual([]);
});
