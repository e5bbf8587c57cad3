import { describe, expect, test } from 'vitest';
import type { ListenOptions } from '../../src/client/index.ts';
import { numbered, startScene, until } from './support.ts';

async function listening(topic: string, kept: number, options: ListenOptions = {}) {
  const scene = await startScene({ destinations: [{ match: '/topic/feed.>', history: { messages: kept } }] });
  const heard: string[] = [];
  const onGap = () => heard.push('gap');
  const listener = await scene.client.listen(topic, ({ body }) => heard.push(body), { onGap, ...options });
  const publish = (texts: Iterable<string>, to = '/topic/feed.a') =>
    Promise.all([...texts].map((text) => scene.other.send(to, text)));
  const heardUpTo = (last: string) => until(() => heard.includes(last)).then(() => heard);
  return { ...scene, listener, publish, heardUpTo };
}

test('a listener that has heard nothing yet still catches up', async () => {
  const { publish, heardUpTo, goOffline, goOnline } = await listening('/topic/feed.a', 10);
  await goOffline();
  await publish('ab');
  await goOnline();
  expect(await heardUpTo('b')).toEqual([...'ab']);
});

test('none comes twice and none is skipped, however the connection is cut', async () => {
  const { client, other, network } = await listening('/topic/feed.other', 5000);
  const heard: string[] = [];
  await client.listen('/topic/feed.a', ({ body }) => heard.push(body));
  network.mostBytesToClient = 200_000;
  await Promise.all(numbered(3000).map((n) => other.send('/topic/feed.a', n.padEnd(500))));
  await until(() => heard.length >= 3000);
  expect([heard.map((body) => body.trim()), client.errors]).toEqual([numbered(3000), []]);
  // The bodies alone, at 1,500,000 bytes, need eight connections.
  expect(client.losses.length).toBeGreaterThanOrEqual(7);
});

test('onGap comes once, before what is still kept', async () => {
  const { publish, heardUpTo, goOffline, goOnline } = await listening('/topic/feed.a', 2);
  await goOffline();
  await publish('abcd');
  await goOnline();
  await heardUpTo('d');
  await goOffline();
  await publish('e');
  await goOnline();
  expect(await heardUpTo('e')).toEqual(['gap', ...'cde']);
});

test('after a gap under a wildcard, what was heard before is not heard again', async () => {
  const { publish, heardUpTo, goOffline, goOnline } = await listening('/topic/feed.*', 2);
  await publish('xy', '/topic/feed.quiet');
  await heardUpTo('y');
  await goOffline();
  await publish('abcd');
  await goOnline();
  expect(await heardUpTo('d')).toEqual([...'xy', 'gap', ...'cd']);
});

test('on a topic with no history and with no onGap, a reconnect is reported as a gap', async () => {
  const { client, other, goOffline, goOnline } = await listening('/topic/plain', 1, { onGap: undefined });
  await goOffline();
  await other.send('/topic/plain', 'missed');
  await goOnline();
  await until(() => client.errors.length > 0);
  expect(client.errors).toMatchObject([{ code: 'gap' }]);
});

test("a later listener goes on from a stopped one's position", async () => {
  const { other, listener, publish, heardUpTo } = await listening('/topic/feed.a', 10);
  await publish('a');
  const heard = await heardUpTo('a');
  await listener.stop();
  await publish('bc');
  await other.listen('/topic/feed.a', ({ body }) => heard.push(`later ${body}`), { after: listener.position });
  expect(await heardUpTo('later c')).toEqual(['a', 'later b', 'later c']);
});

test('a handler that throws is reported, and hears the next message', async () => {
  const { client } = await startScene();
  await client.listen('/topic/t', (message) => message.json());
  await Promise.all([client.send('/topic/t', 'not JSON'), client.send('/topic/t', 'nor this')]);
  await until(() => client.errors.length === 2);
  expect(client.errors[1]).toMatchObject({ code: 'handler-failed', cause: expect.any(SyntaxError) });
});

test('a listener on a durable subscription hears once what the broker repeats after a cut', async () => {
  const { client, other, network, goOnline } = await startScene({}, { clientId: 'tab' });
  const heard: string[] = [];
  const options = { headers: { 'activemq.subscriptionName': 'n' }, onGap() {} };
  await client.listen('/topic/t', ({ body }) => heard.push(body), options);
  // The broker never gets the pong that would settle it.
  network.losesToBroker = true;
  await other.send('/topic/t', 'first');
  await until(() => heard.length === 1);
  network.cut();
  await until(() => client.losses.length === 1);
  await goOnline();
  await other.send('/topic/t', 'second');
  await until(() => heard.includes('second'));
  expect(heard).toEqual(['first', 'second']);
});

test("a user's inbox loses nothing to a connection that was dead when the message went out", async () => {
  const { client, other, network } = await startScene({}, { login: 'ann' });
  const heard: string[] = [];
  await client.listen('/user/queue/inbox', ({ body }) => heard.push(body));
  network.losesToClient = true;
  await other.send('/user/ann/queue/inbox', 'hello');
  network.cut();
  await until(() => heard.length > 0);
  expect(heard).toEqual(['hello']);
});

describe('beginning in the past', () => {
  test("retroactive gives each topic's last value, and not again after a reconnect", async () => {
    const { client, publish, goOffline, goOnline } = await listening('/topic/feed.other', 1);
    await publish('ab');
    await publish('x', '/topic/feed.b');
    const heard: string[] = [];
    const onGap = () => heard.push('gap');
    await client.listen('/topic/feed.*', ({ body }) => heard.push(body), { retroactive: true, onGap });
    await until(() => heard.length === 2);
    await goOffline();
    await publish('c');
    await goOnline();
    await until(() => heard.includes('c'));
    expect(heard).toEqual([...'bxc']);
  });

  /** Publishes `old`, and then `recent` at a later time, which it returns. */
  async function withPast(old: string, recent: string) {
    const scene = await listening('/topic/feed.other', 10);
    await scene.publish(old);
    const since = Date.now() + 1;
    await until(() => Date.now() > since);
    await scene.publish(recent);
    const heard: string[] = [];
    const listen = (options: ListenOptions) =>
      scene.client.listen('/topic/feed.a', ({ body }) => heard.push(body), {
        onGap: () => heard.push('gap'),
        ...options,
      });
    return { ...scene, since, heard, listen };
  }

  test('since begins at a time, and a reconnect goes on from the last message', async () => {
    const { since, heard, listen, publish, goOffline, goOnline } = await withPast('ab', 'cd');
    await listen({ since: new Date(since) });
    await until(() => heard.includes('d'));
    await goOffline();
    await publish('e');
    await goOnline();
    await until(() => heard.includes('e'));
    expect(heard).toEqual([...'cde']);
  });

  test('after beats since', async () => {
    const { since, heard, listen, listener } = await withPast('ab', 'cd');
    await listen({ since, after: listener.position });
    await until(() => heard.includes('d'));
    expect(heard).toEqual([...'abcd']);
  });

  test.each([
    ['/topic/t', { since: new Date('soon') }],
    ['/topic/t', { since: -1 }],
    ['/topic/t', { since: '2027' }],
    ['/queue/q', { since: 0 }],
    ['/user/queue/inbox', { retroactive: true }],
  ])('%s refuses %j', async (destination, options) => {
    const { client } = await startScene();
    await expect(client.listen(destination, () => {}, options)).rejects.toMatchObject({ code: 'bad-option' });
  });
});
