import { once } from 'node:events';
import { promisify } from 'node:util';
import stompit from 'stompit';
import { expect, onTestFinished, test } from 'vitest';
import { portOf } from '../broker/support.ts';
import { DLQ, filled, impatientBroker, TEXT } from './support.ts';

async function connected() {
  const client = await promisify(stompit.connect)({ host: '127.0.0.1', port: portOf((await impatientBroker()).tcp) });
  onTestFinished(() => void client.on('error', () => {}).destroy());
  const subscribe = (headers, handle) =>
    client.subscribe(headers, (error, message) => {
      if (!error) message.readString('utf-8', (_, body) => handle(body, message));
    });
  const collect = (destination: string) => {
    const messages = [];
    subscribe({ destination }, (body, { headers }) => messages.push({ body, headers }));
    return messages;
  };
  return { client, subscribe, collect };
}

test('stompit streams a body with no content-length, gets its receipt, and disconnects cleanly', async () => {
  const { client, collect } = await connected();
  const messages = collect('/queue/jobs');
  await new Promise((onReceipt) => {
    const frame = client.send({ destination: '/queue/jobs', note: 'a:b\nc' }, { onReceipt });
    for (const piece of TEXT) frame.write(piece);
    frame.end();
  });
  expect(await filled(messages, 1)).toMatchObject([{ body: TEXT, headers: { note: 'a:b\nc' } }]);
  await promisify(client.disconnect).call(client);
});

test('it commits a send, NACKs it to the end, and can read the dead letter, however long the reason', async () => {
  const { client, subscribe, collect } = await connected();
  const [dead, counts] = [collect(DLQ), [] as string[]];
  subscribe({ destination: '/queue/jobs', ack: 'client-individual' }, (_, message) => {
    counts.push(message.headers.JMSXDeliveryCount);
    client.nack(message, { reason: ':'.repeat(900) });
  });
  const tx = client.begin();
  tx.send({ destination: '/queue/jobs' }).end('poison');
  tx.commit();
  expect(await filled(dead, 1)).toMatchObject([{ body: 'poison' }]);
  expect(counts).toEqual(['1', '2', '3']);
});

test('it is shown an ERROR', async () => {
  const { client } = await connected();
  client.send({ destination: '/queue/*' }).end();
  const [error] = await once(client, 'error');
  expect(error.message).toContain('/queue/*');
});
