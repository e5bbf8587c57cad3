import { describe, expect, test } from 'vitest';
import { embed } from '../broker/support.ts';
import { launch } from '../cli/support.ts';
import { startNetwork } from '../client/support.ts';
import { bodies } from '../support/client.ts';
import { drain, heard, logIn, numbered, scriptedBroker, startBridge, until, untilBridged } from './support.ts';

async function broker(options = {}) {
  const { urls } = await embed(options);
  return { ...urls, client: await logIn(urls.tcp) };
}

async function networkTo(url: string) {
  const network = await startNetwork(url);
  return Object.assign(network, { tcp: network.url.replace('ws:', 'tcp:') });
}

describe('queues', () => {
  test.each([
    ['tcp', 'ws'],
    ['ws', 'tcp'],
  ] as const)('bodies, headers, priority and expiry carry over from %s to %s', async (reading, writing) => {
    const [from, to] = [await broker(), await broker()];
    const bytes = Buffer.from([0, 255, 10, 0, 128]);
    const kept = {
      priority: '7',
      expires: String(Date.now() + 3_600_000),
      'a:b': ' c:\\new\r\n ',
      'reply-to': '/queue/r',
    };
    await from.client.send('/queue/a', bytes, { ...kept, 'idempotency-key': 'order-1' });
    await from.client.send('/queue/a', '\ufeffhé', { persistent: false });
    await from.client.send('/queue/a', '');
    await startBridge(from[reading], to[writing], ['/queue/a']).hasMoved(3);
    const [first, second, third] = await drain(to.client, '/queue/a');
    expect(first.bytes).toEqual(bytes);
    expect(first.headers).toMatchObject({ ...kept, persistent: 'true', 'original-idempotency-key': 'order-1' });
    expect([second.body, second.headers.persistent, second.headers.expires, third.body]).toEqual([
      '\ufeffhé',
      undefined,
      '0',
      '',
    ]);
  });

  test('a wildcard keeps each name and each order, and leaves the source empty', async () => {
    const [from, to] = [await broker(), await broker()];
    await from.client.sendAll('/queue/shop.a', numbered(1500));
    await from.client.sendAll('/queue/shop.b', numbered(20));
    const bridge = startBridge(from.tcp, to.tcp, ['/queue/shop.>']);
    await bridge.hasMoved(1520);
    expect((await bridge.stop()).destinations).toMatchObject([{ destination: '/queue/shop.>', moved: 1520 }]);
    expect(bodies(await drain(to.client, '/queue/shop.a'))).toEqual(numbered(1500));
    expect(bodies(await drain(to.client, '/queue/shop.b'))).toEqual(numbered(20));
    expect(await drain(from.client, '/queue/shop.a')).toEqual([]);
  });

  test('a full queue pauses its own messages in order, and no others', async () => {
    const [from, to] = [await broker(), await broker({ destinations: [{ match: '/queue/a', maxMessages: 5 }] })];
    await from.client.sendAll('/queue/a', numbered(12));
    const bridge = startBridge(from.tcp, to.tcp, ['/queue/a', '/queue/b']);
    await until(() => bridge.remarks.length > 0);
    await from.client.send('/queue/b', 'other');
    await bridge.hasMoved(6);
    expect([bridge.moved, bridge.held]).toEqual([6, 7]);
    await to.client.subscribe('/queue/a');
    expect(bodies(await to.client.receiveMany(12))).toEqual(numbered(12));
    await bridge.hasMoved(13);
    expect(bridge.remarks).toEqual([
      expect.stringMatching(/^\/queue\/a to .*Paused.*maxMessages/),
      expect.stringMatching(/Resumed/),
    ]);
  });

  test('sends whose receipts were lost are stored once', async () => {
    const [from, to] = [await broker(), await broker()];
    const network = await networkTo(to.tcp);
    const bridge = startBridge(from.tcp, network.tcp, ['/queue/a']);
    await to.client.subscribe('/queue/a');
    await from.client.send('/queue/a', 'first');
    await bridge.hasMoved(1);
    network.losesToClient = true;
    await from.client.sendAll('/queue/a', numbered(50));
    await until(() => to.client.inbox.length === 51);
    network.cut();
    await from.client.send('/queue/a', 'last');
    await until(() => to.client.inbox.at(-1)?.body === 'last');
    expect(bodies(to.client.inbox)).toEqual(['first', ...numbered(50), 'last']);
  });

  test('a lost source connection neither delays a message nor dead-letters it', async () => {
    const strict = { match: '/queue/a', redelivery: { maximumRedeliveries: 0, initialRedeliveryDelay: 600_000 } };
    const [from, to] = [await broker({ destinations: [strict] }), await broker()];
    const [source, target] = [await networkTo(from.tcp), await networkTo(to.tcp)];
    target.isDown = true;
    await from.client.sendAll('/queue/a', numbered(5));
    const bridge = startBridge(source.tcp, target.tcp, ['/queue/a']);
    await until(() => bridge.held === 5);
    source.cut();
    await until(() => bridge.held === 0);
    target.isDown = false;
    await bridge.hasMoved(5);
    expect(bodies(await drain(to.client, '/queue/a'))).toEqual(numbered(5));
  });

  test('a new bridge takes no later message while the source still counts on the one before', async () => {
    const [from, to] = [await broker(), await broker()];
    const nowhere = await networkTo(to.tcp);
    nowhere.isDown = true;
    await from.client.sendAll('/queue/a', numbered(5));
    const stuck = startBridge(from.tcp, nowhere.tcp, ['/queue/a'], { headers: [['activemq.prefetchSize', '2']] });
    await until(() => stuck.held === 2);
    const next = startBridge(from.tcp, to.tcp, ['/queue/a']);
    const consumers = async () => (await (await fetch(`${from.http}/api/destinations`)).json()).items[0].consumers;
    await until(async () => (await consumers()) === 2);
    await stuck.stop();
    await next.hasMoved(5);
    expect(bodies(await drain(to.client, '/queue/a'))).toEqual(numbered(5));
  });

  test('messages that share an id all arrive, and none twice when they are delivered again', async () => {
    const [from, to] = [await scriptedBroker(), await broker()];
    const bridge = startBridge(from.url, to.tcp, ['/queue/a']);
    for (const round of [1, 2]) {
      await from.got('SUBSCRIBE', round);
      const again = { redelivered: round === 2, 'idempotency-key': 'same' };
      for (const body of ['a', 'b', 'b']) from.deliver('1', body, again);
      from.deliver('1', 'a', { ...again, colour: 'red' });
      await bridge.hasMoved(4 * round);
      from.cut();
    }
    expect(bodies(await drain(to.client, '/queue/a'))).toEqual(['a', 'b', 'b', 'a']);
  });

  test('a dead letter keeps its origin and its cause, and can be replayed', async () => {
    const [from, to] = [await broker(), await broker()];
    await from.client.send('/queue/a', 'poison');
    await from.client.subscribe('/queue/a', { ack: 'client-individual' });
    await from.client.nack(await from.client.receive(), { requeue: false, reason: 'No stock' });
    await startBridge(from.tcp, to.tcp, ['/queue/ActiveMQ.DLQ']).hasMoved(1);
    const replay = ['replay', '/queue/ActiveMQ.DLQ', '--cause', 'NACK with requeue:false: No stock', '--url', to.http];
    expect((await launch(replay).ended).code).toBe(0);
    expect(bodies(await drain(to.client, '/queue/a'))).toEqual(['poison']);
  });

  test('a selector leaves the other messages at the source', async () => {
    const [from, to] = [await broker(), await broker()];
    for (const region of ['us', 'eu']) await from.client.send('/queue/a', region, { region });
    const bridge = startBridge(from.tcp, to.tcp, ['/queue/a'], { headers: [['selector', "region = 'eu'"]] });
    await bridge.hasMoved(1);
    await bridge.stop();
    expect([bodies(await drain(from.client, '/queue/a')), bodies(await drain(to.client, '/queue/a'))]).toEqual([
      ['us'],
      ['eu'],
    ]);
  });
});

describe('topics', () => {
  async function listeningBrokers(count: number) {
    const brokers = await Promise.all(Array.from({ length: count }, () => broker()));
    for (const { client } of brokers) await client.subscribe('/topic/t');
    return brokers;
  }

  test('what is published while the bridge is away comes when it is back, to each target', async () => {
    const [from, ...targets] = await listeningBrokers(3);
    for (const to of targets) {
      const bridge = startBridge(from.tcp, to.tcp, ['/topic/t']);
      await untilBridged('/topic/t', from.client, to.client);
      await bridge.stop();
    }
    await from.client.sendAll('/topic/t', numbered(3));
    for (const to of targets) {
      startBridge(from.tcp, to.tcp, ['/topic/t']);
      await until(() => heard(to.client).length >= 3);
      expect(heard(to.client)).toEqual(numbered(3));
    }
  });

  test.each(['tcp', 'ws'] as const)('two opposite bridges do not loop, with the way back over %s', async (back) => {
    const [a, b] = await listeningBrokers(2);
    startBridge(a.tcp, b.tcp, ['/topic/t']);
    await untilBridged('/topic/t', a.client, b.client);
    const backward = startBridge(b[back], a[back], ['/topic/t']);
    await until(() => b.client.send('/topic/t', 'probe').then(() => backward.moved > 0));
    // An echo of each would come ahead of the next.
    for (const [index, body] of numbered(4).entries()) {
      await [a, b][index % 2].client.send('/topic/t', body);
      await until(() => heard(a.client).includes(body) && heard(b.client).includes(body));
    }
    expect([heard(a.client), heard(b.client)]).toEqual([numbered(4), numbered(4)]);
  });

  test('a ring of three carries a message to each broker once', async () => {
    const ring = await listeningBrokers(3);
    for (const [index, from] of ring.entries()) {
      const bridge = startBridge(from.tcp, ring[(index + 1) % 3].tcp, ['/topic/t']);
      await until(() => from.client.send('/topic/t', 'probe').then(() => bridge.moved > 0));
    }
    for (const [index, body] of numbered(4).entries()) {
      await ring[(3 - (index % 3)) % 3].client.send('/topic/t', body);
      await until(() => ring.every(({ client }) => heard(client).includes(body)));
    }
    expect(ring.map(({ client }) => heard(client))).toEqual([numbered(4), numbered(4), numbered(4)]);
  });
});
