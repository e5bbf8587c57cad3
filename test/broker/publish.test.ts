import { expect, test } from 'vitest';
import { StompError } from '../../src/index.ts';
import { bodies, tcpClient } from '../support/client.ts';
import { embed } from './support.ts';

test('what the program publishes needs no rule, keeps its order and headers, and outlives the broker', async () => {
  const auth = {
    anonymous: true,
    authorize: { match: ['/queue/jobs'], url: ({ action }) => ({ allow: action === 'read' }) },
  };
  const { broker, config } = await embed({ auth });
  const reused = Buffer.from('b');
  const sent = [
    broker.publish('/queue/jobs', 'a', { attempt: 1, absent: undefined, JMSXUserID: 'forged' }),
    broker.publish('/amq/queue/jobs', reused),
  ];
  reused.fill('x');
  await Promise.all(sent);
  for (const body of ['c', 'again']) await broker.publish('jobs', body, { 'idempotency-key': 'once' });
  await broker.close();

  const client = await (await tcpClient((await embed(config)).urls.tcp)).logIn();
  await client.subscribe('/queue/jobs', { browser: true });
  const messages = await client.receiveMany(4);
  expect(bodies(messages)).toEqual(['a', 'b', 'c', '']);
  const { attempt, absent, JMSXUserID } = messages[0].headers;
  expect([attempt, absent, JMSXUserID]).toEqual(['1', undefined, undefined]);
});

test('a refusal rejects with its code', async () => {
  const limits = { maxFrameBytes: 2000, maxHeaderBytes: 1024 };
  const { broker } = await embed({ limits, destinations: [{ match: '/queue/small', maxMessages: 1 }] });
  const codeOf = (...args: Parameters<typeof broker.publish>) =>
    broker.publish(...args).catch((error) => (error instanceof StompError ? error.code : error.name));
  expect([
    await codeOf('/queue/small', 'fits'),
    await codeOf('/queue/small', 'does not'),
    await codeOf('/topic/*', ''),
    await codeOf('/queue/a', '', { 'destination-type': 'MULTICAST' }),
    await codeOf('/topic/Hoofbeat.Advisory.user.online', ''),
    await codeOf('a', 'x'.repeat(2001)),
    await codeOf('a', '', { long: 'x'.repeat(1024) }),
    await codeOf('a', '', { priority: 'high' }),
    await codeOf('a', { not: 'text' } as never),
  ]).toEqual([
    undefined,
    'destination-full',
    'bad-destination',
    'bad-destination',
    'forbidden',
    'frame-too-large',
    'headers-too-large',
    'bad-header',
    'TypeError',
  ]);
  await broker.close();
  expect(await codeOf('a', '')).toBe('store-unavailable');
});
