import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { Level } from 'level';
import { expect, onTestFinished, test } from 'vitest';
import type { Message } from '../../src/client/index.ts';
import { drain, open, startBroker, startNetwork, temporaryFolder, until } from '../client/support.ts';
import { startProcess } from '../support/process.ts';

const pathOf = (name: string) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));

function run(name: string, env: Record<string, string>, ...args: string[]) {
  const child = spawn(process.execPath, [pathOf(name), ...args], { env: { ...process.env, ...env } });
  const lines: string[] = [];
  for (const output of [child.stdout, child.stderr]) createInterface(output).on('line', (line) => lines.push(line));
  const exited = once(child, 'close').then(([code]) => code);
  const kill = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(() => kill('SIGKILL'));
  async function printed(start: string) {
    const find = () => lines.find((line) => line.startsWith(start));
    await until(find).catch(() => expect(lines).toContain(start));
    return find() as string;
  }
  return { lines, exited, kill, printed };
}

test('the sender reaches a subscriber, and exits', async () => {
  const { url } = await startBroker();
  const heard: string[] = [];
  await (await open(url)).listen('/topic/shopping-discount', ({ body }) => heard.push(body));
  expect(await run('send.mjs', { BROKER_URL: url }, '全场八折').exited).toBe(0);
  await until(() => heard.length > 0);
  expect(heard).toEqual(['全场八折']);
});

test('the order worker invoices the good orders, and its poison order ends in ActiveMQ.DLQ', async () => {
  const { url } = await startBroker();
  const client = await open(url);
  const worker = run('order-worker.mjs', { BROKER_URL: url });
  const deadLetter = await new Promise<Message>((resolve) => client.work('/queue/ActiveMQ.DLQ', resolve));
  expect(deadLetter.json()).toEqual({ id: 2, item: 'unicorn' });
  expect(deadLetter.headers.dlqDeliveryFailureCause).toContain('No such product');
  await worker.printed('Invoice for order 3');
  expect(await worker.kill('SIGINT')).toBe(0);
  expect(worker.lines.filter((line) => line.startsWith('Order 2'))).toHaveLength(3);
  expect(worker.lines.filter((line) => line.startsWith('Invoice'))).toEqual([
    'Invoice for order 1',
    'Invoice for order 3',
  ]);
});

test('the order service, killed between its two commits, books the order once and ships it once', async () => {
  const { url } = await startBroker();
  const [client, network] = [await open(url), await startNetwork(url)];
  const env = { BROKER_URL: network.url, ORDERS_DB: temporaryFolder() };
  const first = run('order-service.mjs', env);
  await first.printed('Waiting');
  // It gets the order and commits to its database, but its commit to the broker goes nowhere.
  network.losesToBroker = true;
  await client.send('/queue/example.sales', { item: 'saddle', quantity: 2 });
  await first.printed('Booked: 2');
  await first.kill('SIGKILL');
  network.cut();
  expect(await drain(client, '/queue/example.shipping')).toEqual([]);

  const second = run('order-service.mjs', env);
  await second.printed('Already booked: 2');
  await client.send('/queue/example.sales', { item: 'saddle', quantity: 3 });
  await second.printed('Booked: 3');
  expect(await second.kill('SIGTERM')).toBe(0);

  const shipped = await drain(client, '/queue/example.shipping');
  expect(shipped.map((message) => message.json())).toMatchObject([{ quantity: 2 }, { quantity: 3 }]);
  const database = new Level(env.ORDERS_DB, { valueEncoding: 'json' });
  onTestFinished(() => database.close());
  expect(await database.get('sold:saddle')).toBe(5);
});

test('the backend pushes to the customer who ordered, and to no other', async () => {
  const secrets = { JWT_SECRET: 'a secret of at least thirty-two bytes', SHOP_PASSWORD: 'the password' };
  const broker = await startProcess({ config: readFileSync(pathOf('push/hoofbeat.yaml'), 'utf8'), env: secrets });
  onTestFinished(() => broker.stop());
  const backend = run('push/backend.mjs', { ...secrets, BROKER_URL: broker.wsUrl, PORT: '0' });
  const BACKEND_URL = (await backend.printed('Listening on ')).slice('Listening on '.length);
  const [ann, bob] = ['ann', 'bob'].map((name) =>
    run('push/customer.mjs', { BROKER_URL: broker.wsUrl, BACKEND_URL }, name),
  );
  await Promise.all([ann.printed('Waiting'), bob.printed('Waiting')]);

  const order = (cookie: string) => fetch(`${BACKEND_URL}/orders`, { method: 'POST', headers: { cookie } });
  expect([(await order('session=of-ann')).status, (await order('session=of-eve')).status]).toEqual([202, 401]);
  await ann.printed('Thank you');

  const token = await (await fetch(`${BACKEND_URL}/token`, { headers: { cookie: 'session=of-bob' } })).text();
  const asBob = await open(broker.wsUrl, { token });
  await expect(asBob.send('/user/ann@shop.example/topic/alerts', 'forged')).rejects.toMatchObject({
    code: 'forbidden',
  });
  expect([ann.lines.length, bob.lines]).toEqual([2, ['Waiting for alerts']]);
});

test('the tracing example makes one trace, in which each span is the child of the step before it', async () => {
  const example = run('tracing.mjs', { BROKER_URL: (await startBroker()).url });
  expect(await example.exited).toBe(0);
  const spans = example.lines.map((line) => JSON.parse(line));
  const chain: string[] = [];
  for (let span = spans.find(({ parentId }) => !parentId); span; ) {
    chain.push(span.name.replace('/queue/example.traced.', ''));
    span = spans.find(({ parentId, traceId }) => parentId === span.spanId && traceId === span.traceId);
  }
  expect(chain).toEqual(['send orders', 'process orders', 'send invoices', 'process invoices']);
});
