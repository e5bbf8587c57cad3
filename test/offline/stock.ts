import { execFile } from 'node:child_process';
import { expect, onTestFinished } from 'vitest';
import { bodies, type Fields, tcpClient } from '../support/client.ts';
import { BrokerProcess, CLI, type ProcessOptions } from '../support/process.ts';

// The stores in test/fixtures were written by `stocked`, and are checked by `expectWhole`. So neither may change.
const HOUR = 3_600_000;
const CENTURY = 100 * 365 * 24 * HOUR;
const LONG_AGO = Date.UTC(2020, 0, 1);
const BINARY = Buffer.from([0, 255, 10, 0]);
const READERS = ['ann', 'bob'];
export const LARGE = 'A large body. '.repeat(500);

export function hoofbeat(...args: string[]) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    execFile(process.execPath, [CLI, ...args], (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

/** A broker that has not been started, and is cleared away when the test ends. */
export async function prepared(options?: ProcessOptions) {
  const broker = await BrokerProcess.create(options);
  onTestFinished(() => broker.stop());
  return broker;
}

export const clientOf = async (broker: BrokerProcess, fields?: Fields) =>
  (await tcpClient(broker.tcpUrl)).logIn(fields);

/** Consumes a queue, up to a message that it sends there itself. */
export async function drain(broker: BrokerProcess, queue: string) {
  const client = await clientOf(broker);
  await client.send(queue, 'the end', { priority: 0 });
  await client.subscribe(queue);
  const messages = [await client.receive()];
  while (messages.at(-1)?.body !== 'the end') messages.push(await client.receive());
  await client.disconnect();
  return messages.slice(0, -1);
}

/** A running broker with every kind of record, some from before a restart. Its clock is years behind, so its waits end. */
export async function stocked(config: object = {}) {
  const broker = await prepared({
    config: { ...config, destinations: [{ match: '/queue/once', dedupWindow: CENTURY }] },
    env: { NODE_OPTIONS: `--import=data:text/javascript,Date.now=()=>new(Date)-${Date.now() - LONG_AGO}` },
  });
  await broker.start();
  for (const name of READERS) {
    const reader = await clientOf(broker, { 'client-id': name });
    await reader.subscribe('/topic/news', { 'activemq.subscriptionName': 'all', selector: "kind <> 'gossip'" });
    await reader.subscribe(`/queue/Consumer.${name}.VirtualTopic.sales`);
    await reader.disconnect();
  }
  let client = await clientOf(broker);
  await client.sendAll('/queue/orders', ['acknowledged', 'first'], { note: 'é:\n\\' });
  await client.send('/topic/news', LARGE, { kind: 'report' });
  await client.send('/user/ann/queue/inbox', 'for ann');
  await client.send('/queue/once', 'once', { 'idempotency-key': 'k' });
  await client.send('/queue/later', 'twice', {
    AMQ_SCHEDULED_DELAY: HOUR,
    AMQ_SCHEDULED_PERIOD: 1,
    AMQ_SCHEDULED_REPEAT: 1,
  });
  await client.send('/queue/later', 'not yet', { AMQ_SCHEDULED_DELAY: CENTURY });
  await client.send('/queue/stale', 'expired', { expiration: HOUR });
  await broker.restart('SIGTERM');

  client = await clientOf(broker);
  await client.subscribe('/queue/orders', { ack: 'client-individual' });
  await client.ack(await client.receive());
  await client.unsubscribe('/queue/orders');
  client.inbox.length = 0;
  await client.send('/queue/orders', BINARY, { JMSXGroupID: 'g' });
  await client.send('/queue/orders', `Urgent. ${LARGE}`, { priority: 9 });
  await client.send('/queue/orders', 'fleeting', { persistent: false });
  await client.sendAll('/queue/jobs', ['poison', 'retried']);
  await client.subscribe('/queue/jobs', { ack: 'client-individual' });
  await client.nack(await client.receive(), { requeue: false, reason: 'no stock' });
  await client.nack(await client.receive(), { delay: HOUR });
  await client.disconnect();
  return broker;
}

/** Consumes all that `stocked` left, from a running broker. */
export async function expectWhole(broker: BrokerProcess) {
  const take = async (destination: string, count: number, login?: Fields, fields?: Fields) => {
    const client = await clientOf(broker, login);
    await client.subscribe(destination, fields);
    const messages = await client.receiveMany(count);
    await client.disconnect();
    expect(client.inbox).toEqual([]);
    return messages;
  };
  expect(await drain(broker, '/queue/orders')).toMatchObject([
    { body: `Urgent. ${LARGE}`, headers: { priority: '9' } },
    { body: 'first', headers: { note: 'é:\n\\' } },
    { bytes: BINARY, headers: { JMSXGroupID: 'g' } },
  ]);
  expect(await take('/queue/jobs', 1)).toMatchObject([{ body: 'retried', headers: { JMSXDeliveryCount: '2' } }]);
  expect(await take('/queue/ActiveMQ.DLQ', 2)).toMatchObject([
    { body: 'poison', headers: { dlqDeliveryFailureCause: expect.stringContaining('no stock') } },
    { body: 'expired', headers: { 'original-destination': '/queue/stale' } },
  ]);
  expect(bodies(await take('/queue/later', 2))).toEqual(['twice', 'twice']);
  expect(bodies(await take('/user/queue/inbox', 1, { login: 'ann' }))).toEqual(['for ann']);

  const client = await clientOf(broker);
  await client.send('/queue/once', 'again', { 'idempotency-key': 'k' });
  expect(bodies(await drain(broker, '/queue/once'))).toEqual(['once']);
  for (const kind of ['gossip', 'fact']) await client.send('/topic/news', kind, { kind });
  await client.send('/topic/VirtualTopic.sales', 'sold');
  for (const name of READERS) {
    const news = await take('/topic/news', 2, { 'client-id': name }, { 'activemq.subscriptionName': 'all' });
    expect(bodies(news)).toEqual([LARGE, 'fact']);
    expect(bodies(await drain(broker, `/queue/Consumer.${name}.VirtualTopic.sales`))).toEqual(['sold']);
  }
}

/** Keeps what `addHistory` has sent, however long ago that was. */
export const KEEPING_HISTORY = { destinations: [{ match: '/user/topic/>', history: { maxAge: 0 } }] };

/** Stores of format 3 and later have this too. */
export async function addHistory(broker: BrokerProcess) {
  const client = await clientOf(broker);
  await client.send('/user/ann/topic/alerts', 'packed');
  await client.send('/user/ann/topic/offers', LARGE, { priority: 9 });
  await client.send('/user/ann/topic/alerts', 'shipped');
  await client.send('/user/bob/topic/alerts', 'fleeting', { persistent: false });
  await client.disconnect();
}

/** `recovered` is what a page should be told that resumes from the first message. */
export async function expectHistory(broker: BrokerProcess, recovered: string) {
  const page = await clientOf(broker, { login: 'ann' });
  await page.subscribe('/user/topic/>', { 'activemq.retroactive': true });
  const messages = await page.receiveMany(3);
  expect(bodies(messages)).toEqual(['packed', LARGE, 'shipped']);
  const receipt = await page.subscribe('/user/topic/alerts', { 'last-message-id': messages[0].headers['message-id'] });
  expect(receipt.headers.recovered).toBe(recovered);
  await page.disconnect();
}
