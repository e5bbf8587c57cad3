import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { bodies } from '../support/client.ts';
import { TestClock } from '../support/clock.ts';
import type { Fields } from '../support/wire.ts';
import { numbered, scriptedBroker, startBridge, until } from './support.ts';

const server = (name: string) => ({ version: '1.2', server: name });
const [ACTIVEMQ, RABBITMQ, HOOFBEAT] = ['ActiveMQ/6.1.8', 'RabbitMQ/4.1.0', 'hoofbeat/1.0.0'].map(server);

async function scene(source?: Fields, target?: Fields, options = {}) {
  const [from, to, clock] = [await scriptedBroker(source), await scriptedBroker(target), new TestClock()];
  const bridge = startBridge(from.url, to.url, ['/queue/a'], { clock, ...options });
  await Promise.all([from.got('SUBSCRIBE'), to.got('CONNECT')]);
  /** Moves time on in small steps, so that sockets keep up. */
  const waitOut = (isDone: () => unknown) => until(async () => isDone() || void (await clock.advance(50)));
  return { from, to, clock, bridge, waitOut };
}

describe('acknowledging', () => {
  test.each([
    [{ version: '1.2' }, 'client-individual', { id: 'ack-1' }],
    [{ version: '1.1' }, 'client-individual', { 'message-id': '1', subscription: 'bridge' }],
    [{}, 'client', { 'message-id': '1', subscription: 'bridge' }],
  ])('a source of %j has an ACK only for what the target has confirmed', async (connected, mode, ack) => {
    const { from, to, bridge } = await scene(connected);
    for (const id of ['1', '2']) from.deliver(id, id);
    to.confirm((await to.got('SEND', 2))[0]);
    await bridge.hasMoved(1);
    to.cut();
    await bridge.stop();
    expect([from.all('SUBSCRIBE')[0].headers.ack, from.all('ACK').map(({ headers }) => headers)]).toEqual([
      mode,
      [ack],
    ]);
  });

  test('a stop waits for the receipts that are owed, and takes nothing new', async () => {
    const { from, to, bridge } = await scene();
    from.deliver('1', 'a');
    const [send] = await to.got('SEND');
    const stopped = bridge.stop();
    from.deliver('2', 'b');
    to.confirm(send);
    expect(await stopped).toMatchObject({ ending: { kind: 'stopped' }, destinations: [{ moved: 1 }] });
    expect([from.all('ACK').length, from.all('DISCONNECT').length, to.all('SEND').length]).toEqual([1, 1, 1]);
  });

  test('a target that stays open after a refusal gets only that message again', async () => {
    const { from, to, bridge, waitOut } = await scene();
    for (const id of numbered(3)) from.deliver(id, id);
    const [first, second, third] = await to.got('SEND', 3);
    to.confirm(first);
    to.refuse(second);
    to.confirm(third);
    await waitOut(() => to.all('SEND').length > 3);
    to.confirm(to.all('SEND')[3]);
    await bridge.hasMoved(3);
    expect(bodies(to.all('SEND'))).toEqual(['0', '1', '2', '1']);
    expect(bridge.remarks[0]).toMatch(/It refused message "1": No room$/);
  });

  test('ActiveMQ gets transactions, and none is committed that had a refusal', async () => {
    const { from, to, bridge, waitOut } = await scene(undefined, ACTIVEMQ);
    const nextSend = async (index: number) => (await to.got('SEND', index + 1))[index];
    for (const id of numbered(3)) from.deliver(id, id);
    await until(() => bridge.held === 3);
    to.confirm(await nextSend(0));
    to.refuse(await nextSend(1));
    to.confirm(await nextSend(2));
    await waitOut(() => to.all('SEND').length > 3);
    expect([to.all('COMMIT').length, bridge.moved]).toEqual([1, 1]);
    for (const index of [3, 4]) to.confirm(await nextSend(index));
    await bridge.hasMoved(3);
    expect(bodies(to.all('SEND'))).toEqual(['0', '1', '2', '1', '2']);
  });

  test('a source that keeps to no prefetch is not read without end', async () => {
    const { from, to, bridge } = await scene();
    to.cut();
    for (const id of numbered(15_000)) from.deliver(id, 'x'.repeat(200));
    await until(() => bridge.held >= 10_000);
    for (let turn = 0; turn < 50; turn++) await new Promise(setImmediate);
    expect(bridge.held).toBeLessThan(11_000);
  });
});

describe('time', () => {
  test('--until-empty ends 3,000 ms after the last receipt, and not while one is owed', async () => {
    const { from, to, clock, bridge } = await scene(undefined, undefined, { untilEmpty: true });
    from.deliver('1', 'a');
    const [send] = await to.got('SEND');
    await clock.advance(10_000);
    to.confirm(send);
    await bridge.hasMoved(1);
    await clock.advance(2999);
    from.deliver('2', 'b');
    to.confirm((await to.got('SEND', 2))[1]);
    await bridge.hasMoved(2);
    await clock.advance(3000);
    expect((await bridge.ended).ending).toEqual({ kind: 'empty' });
  });

  test('a source that is down does not count as empty', async () => {
    const { from, to, clock, bridge, waitOut } = await scene(undefined, undefined, { untilEmpty: true });
    from.isDown = true;
    from.cut();
    await until(() => bridge.remarks.length > 0);
    await clock.advance(9000);
    from.isDown = false;
    await waitOut(() => from.all('SUBSCRIBE').length === 2);
    from.deliver('1', 'late');
    expect(bodies(await to.got('SEND'))).toEqual(['late']);
  });

  test('it beats for a broker that asks, and leaves one that has gone silent', async () => {
    const { from, to, clock, bridge } = await scene({ version: '1.2', 'heart-beat': '10000,10000' });
    await clock.advance(30_000);
    await until(() => from.beats === 6);
    expect([to.beats, bridge.remarks]).toEqual([0, []]);
    await clock.advance(5000);
    expect(bridge.remarks).toEqual([expect.stringMatching(/gone silent/)]);
  });
});

describe('headers', () => {
  const NOW = new TestClock().now();
  const none = undefined;

  test.each([
    ["RabbitMQ's time to live", RABBITMQ, ACTIVEMQ, { expiration: 500 }, { expires: `${NOW + 500}`, expiration: none }],
    ['an expiry, to RabbitMQ', HOOFBEAT, RABBITMQ, { expires: NOW + 500 }, { expiration: '500' }],
    ['no expiry', ACTIVEMQ, HOOFBEAT, { expires: -1 }, { expires: none }],
    [
      "a program's own expiration",
      ACTIVEMQ,
      HOOFBEAT,
      { expiration: '12/30' },
      { expiration: none, 'original-expiration': '12/30' },
    ],
    [
      'a wait that is over',
      server('ActiveMQ-Artemis/2'),
      HOOFBEAT,
      { AMQ_SCHEDULED_DELAY: 9 },
      { AMQ_SCHEDULED_DELAY: none },
    ],
    ['unknown persistence', server('x'), HOOFBEAT, {}, { persistent: 'true' }],
    ["ActiveMQ's bytes", ACTIVEMQ, ACTIVEMQ, { 'content-type': 'text/plain' }, { 'content-length': '4' }],
    ['JSON, to ActiveMQ', HOOFBEAT, ACTIVEMQ, { 'content-type': 'application/json' }, { 'content-length': none }],
  ])('%s', async (_, source, target, given, expected) => {
    const { from, to } = await scene(source, target);
    from.deliver('1', 'body', given);
    const [{ headers }] = await to.got('SEND');
    expect(Object.fromEntries(Object.keys(expected).map((name) => [name, headers[name]]))).toEqual(expected);
  });

  test("a Java program's message that shows no body stays in ActiveMQ, unless it is allowed", async () => {
    const { from, to, bridge } = await scene(ACTIVEMQ);
    from.deliver('ID:host-1-2-3:4:-1:1:1', '');
    to.confirm((await to.got('SEND'))[0]);
    from.deliver('ID:host-1-2-3:4:1:1:1', '');
    expect((await bridge.ended).ending).toMatchObject({ kind: 'failed', message: expect.stringMatching(/MapMessage/) });
    expect([to.all('SEND').length, from.all('ACK').length]).toEqual([1, 1]);

    const allowing = await scene(ACTIVEMQ, undefined, { allowEmpty: true });
    allowing.from.deliver('ID:host-1-2-3:4:1:1:1', '');
    expect(bodies(await allowing.to.got('SEND'))).toEqual(['']);
  });
});

test("on a WebSocket each frame is a text message of its own, as ActiveMQ's needs", async () => {
  const target = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => target.close());
  const messages: [command: string, frames: number, isBinary: boolean][] = [];
  target.on('connection', (socket) => {
    onTestFinished(() => socket.terminate());
    socket.once('message', () => socket.send('CONNECTED\nversion:1.2\n\n\0'));
    socket.on('message', (data, isBinary) =>
      messages.push([`${data}`.split('\n')[0], `${data}`.split('\0').length - 1, isBinary]),
    );
  });
  await once(target, 'listening');
  const from = await scriptedBroker();
  startBridge(from.url, `ws://127.0.0.1:${(target.address() as AddressInfo).port}`, ['/queue/a'], {
    clock: new TestClock(),
  });
  await from.got('SUBSCRIBE');
  for (const id of ['1', '2']) from.deliver(id, 'é');
  await until(() => messages.length === 3);
  expect(messages).toEqual([
    ['CONNECT', 1, false],
    ['SEND', 1, false],
    ['SEND', 1, false],
  ]);
});

test("an application's own schedule headers reach Hoofbeat under other names, and cancel nothing", async () => {
  const { from, to } = await scene(ACTIVEMQ, HOOFBEAT);
  from.deliver('1', 'a', { 'schedule-key': 'k', 'schedule-cancel': 'true' });
  const [{ headers }] = await to.got('SEND');
  expect(Object.keys(headers).filter((name) => name.includes('schedule'))).toEqual([
    'original-schedule-key',
    'original-schedule-cancel',
  ]);
});
