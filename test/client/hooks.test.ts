import { expect, test } from 'vitest';
import type { Message } from '../../src/client/index.ts';
import { bodies, drain, startScene, until } from './support.ts';

const NO_RETRY = { retry: { maximumRedeliveries: 0 } };

test("aroundSend sees every send, and its headers reach the message but not the caller's object", async () => {
  const seen: string[] = [];
  const aroundSend = (send, next) => {
    seen.push(send.destination);
    send.headers.trace = 't';
    return next();
  };
  const { client, other } = await startScene({}, { aroundSend });
  const headers = { own: 1 };
  await client.send('in', '', headers);
  const worker = await client.work('in', ({ send }) => send('out', 'from a job'));
  await until(() => seen.length === 2);
  await worker.stop();
  const transaction = client.begin();
  transaction.send('out', 'from a transaction');
  await transaction.commit();
  expect([seen, headers]).toEqual([['in', 'out', 'out'], { own: 1 }]);
  expect((await drain(other, 'out')).map((message) => message.headers.trace)).toEqual(['t', 't']);
});

test('aroundSend learns of a refusal, and cannot hide it', async () => {
  const codes: string[] = [];
  const { client } = await startScene({}, { aroundSend: (_, next) => next().catch(({ code }) => codes.push(code)) });
  await expect(client.send('/queue/a.*')).rejects.toMatchObject({ code: 'bad-destination' });
  await expect(client.send('q', '', { a: '\0' })).rejects.toMatchObject({ code: 'bad-header' });
  await until(() => codes.length === 2);
  expect([codes, client.errors]).toEqual([['bad-destination', 'bad-header'], []]);
});

test('a send is refused, and stays unsent, if aroundSend awaits before next', async () => {
  const { client, other } = await startScene({}, { aroundSend: (_, next) => Promise.resolve().then(next) });
  await expect(client.send('q')).rejects.toMatchObject({ code: 'bad-option' });
  await client.close();
  expect([await drain(other, 'q'), client.errors]).toEqual([[], []]);
});

test('aroundJob wraps the handler, and what both send commits', async () => {
  const aroundJob = async (job, next) => {
    job.send('out', 'before');
    await next();
    job.send('out', 'after');
  };
  const { client, other } = await startScene({}, { aroundJob });
  await other.send('in');
  const heard: Message[] = [];
  await other.listen('out', (message) => heard.push(message));
  await client.work('in', async (job) => job.send('out', 'handler'));
  await until(() => heard.length === 3);
  expect(bodies(heard)).toEqual(['before', 'handler', 'after']);
});

test.each([
  ['swallows the error', (_, next) => next().catch(() => {}), 'broken'],
  ['does not wait', (_, next) => void next(), 'broken'],
  ['forgets next', () => {}, 'without calling next'],
])('a job fails although aroundJob %s', async (_, aroundJob, cause) => {
  const { client, other } = await startScene({}, { aroundJob });
  await other.send('in');
  await client.work('in', () => Promise.reject(new Error('broken')), NO_RETRY);
  const letter = await new Promise<Message>((resolve) => other.work('ActiveMQ.DLQ', resolve));
  expect(letter.headers.dlqDeliveryFailureCause).toContain(cause);
});
