import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { open, startBroker, until } from '../client/support.ts';
import { startProcess } from '../support/process.ts';
import { pathOf, run } from './support.ts';

test('the sender reaches a subscriber, and exits', async () => {
  const { url } = await startBroker();
  const heard: string[] = [];
  await (await open(url)).listen('/topic/shopping-discount', ({ body }) => heard.push(body));
  expect(await run('send.mjs', { BROKER_URL: url }, '全场八折').exited).toBe(0);
  await until(() => heard.length > 0);
  expect(heard).toEqual(['全场八折']);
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
