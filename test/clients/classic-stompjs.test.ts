import Stomp from 'stompjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { portOf } from '../broker/support.ts';
import { DLQ, filled, impatientBroker, TEXT } from './support.ts';

const overWebSocket = ({ ws }) => Stomp.over(new WebSocket(ws, ['v10.stomp', 'v11.stomp']));

async function connected(open) {
  const client = open(await impatientBroker());
  await new Promise((resolve, reject) => client.connect('admin', 'admin', resolve, reject));
  onTestFinished(() => client.disconnect());
  const collect = (destination: string) => {
    const messages = [];
    client.subscribe(destination, (message) => messages.push(message));
    return messages;
  };
  return { client, collect };
}

describe.each([
  ['WebSocket', overWebSocket],
  ['TCP', ({ tcp }) => Stomp.overTCP('127.0.0.1', portOf(tcp))],
])('stompjs 2.3.3 over %s', (_, open) => {
  test('sends text, with a header that it does not escape', async () => {
    const { client, collect } = await connected(open);
    const messages = collect('/topic/news');
    client.send('/topic/news', { path: 'a\\temp' }, TEXT);
    expect(await filled(messages, 1)).toMatchObject([{ body: TEXT, headers: { JMSXUserID: 'admin' } }]);
  });

  test('acknowledges in a transaction, and NACKs a job into the dead-letter queue', async () => {
    const { client, collect } = await connected(open);
    const [dead, seen] = [collect(DLQ), [] as string[]];
    const work = (job) => {
      seen.push(`${job.body} ${job.headers.JMSXDeliveryCount}`);
      if (job.body === 'poison') return job.nack();
      const tx = client.begin();
      job.ack({ transaction: tx.id });
      tx.commit();
    };
    client.subscribe('/queue/jobs', work, { ack: 'client', 'activemq.prefetchSize': 1 });
    for (const body of ['fine', 'poison']) client.send('/queue/jobs', {}, body);
    expect(await filled(dead, 1)).toMatchObject([{ body: 'poison' }]);
    expect(seen).toEqual(['fine 1', 'poison 1', 'poison 2', 'poison 3']);
  });
});

test('a large frame, which stompjs 2.3.3 sends in pieces, comes back in one', async () => {
  const { client, collect } = await connected(overWebSocket);
  const [messages, body] = [collect('/queue/large'), '折扣'.repeat(50_000)];
  client.send('/queue/large', {}, body);
  expect((await filled(messages, 1))[0].body).toBe(body);
});
