import { expect, test } from 'vitest';
import type { Job } from '../../src/client/index.ts';
import { bodies, drain, gate, startScene, until, withTimeout } from './support.ts';

test('each request gets its own reply, in whatever order they are answered', async () => {
  const { client, other } = await startScene();
  const second = gate();
  const double = async (request: Job) => {
    if (request.json() === 1) await second.passed;
    return { doubled: 2 * request.json<number>() };
  };
  await other.respond('double', double, { concurrency: 2 });
  const replies = await Promise.all([client.request('double', 1), client.request('double', 2).finally(second.release)]);
  expect(replies.map((reply) => reply.json())).toEqual([{ doubled: 2 }, { doubled: 4 }]);
});

test("a responder's throw rejects the request, and drops what it sent", async () => {
  const { client, other } = await startScene();
  await other.respond('ask', (request) => {
    request.send('audit', 'never');
    throw new Error('Out of stock');
  });
  await expect(client.request('ask')).rejects.toMatchObject({ code: 'request-failed', message: 'Out of stock' });
  expect([await drain(client, 'audit'), other.errors.length]).toEqual([[], 1]);
});

test('a request times out, and its late reply harms no one', async () => {
  const { client, other } = await startScene();
  const [asked, late] = [gate(), gate()];
  await other.respond('ask', ({ body }) => {
    asked.release();
    return late.passed.then(() => body);
  });
  const slow = withTimeout(100_000, () => client.request('ask', 'slow', { timeout: 100_000 }));
  await asked.passed;
  slow.expire();
  await expect(slow.result).rejects.toMatchObject({ code: 'timeout' });
  late.release();
  expect([(await client.request('ask', 'next')).body, client.losses, other.losses]).toEqual(['next', [], []]);
});

test('a request made offline is answered on return, unless it has timed out', async () => {
  const { client, other, goOffline, goOnline } = await startScene();
  const asked: string[] = [];
  await other.respond('ask', ({ body }) => asked.push(body));
  await goOffline();
  const patient = client.request('ask', 'patient');
  await expect(client.request('ask', 'hasty', { timeout: 20 })).rejects.toMatchObject({ code: 'timeout' });
  await goOnline();
  await patient;
  await client.request('ask', 'last');
  expect(asked).toEqual(['patient', 'last']);
});

test('a request whose reply can no longer come rejects without waiting for its time-out', async () => {
  const { client, network } = await startScene();
  const request = client.request('unanswered', '', { timeout: 3600_000 });
  await client.send('elsewhere');
  network.cut();
  await expect(request).rejects.toMatchObject({ code: 'connection-lost' });
});

test('a request that is refused, or cut short by close, says so', async () => {
  const { client } = await startScene();
  await expect(client.request('/queue/a.*')).rejects.toMatchObject({ code: 'bad-destination' });
  const outcome = client.request('unanswered').catch((error) => error.code);
  await client.close();
  expect([await outcome, client.losses]).toEqual(['closed', []]);
});

test('a responder writes to no address but a temporary one, unless it is told that it may', async () => {
  const { client, other } = await startScene();
  await other.respond('strict', () => 'reply');
  await other.respond('open', () => 'reply', { mayReplyTo: (address) => address === '/queue/replies' });
  await client.send('strict', 'borrowing', { 'reply-to': '/queue/replies' });
  await client.send('open', 'allowed', { 'reply-to': '/queue/replies' });
  await client.request('strict');
  await client.send('open', 'no address');
  await until(() => other.errors.length === 2);
  await other.close();
  expect(bodies(await drain(client, '/queue/replies'))).toEqual(['reply']);
  expect(bodies(await drain(client, '/queue/ActiveMQ.DLQ'))).toEqual(['borrowing', 'no address']);
});
