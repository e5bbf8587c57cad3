import { createServer, type Socket } from 'node:net';
import { onTestFinished, vi } from 'vitest';
import { Bridge, type BridgeOptions } from '../../src/bridge/bridge.ts';
import { type Endpoint, parseEndpoint } from '../../src/bridge/endpoint.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { listening } from '../broker/support.ts';
import { type Client, tcpClient } from '../support/client.ts';
import { decode, encode, type Fields, type Received } from '../support/wire.ts';

export const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 50_000, interval: 2 });

export const numbered = (count: number) => Array.from({ length: count }, (_, index) => String(index));

export const logIn = async (url: string, fields: Fields = {}) => (await tcpClient(url)).logIn(fields);

/** A bridge in this process, which is stopped when the test ends. */
export function startBridge(from: string, to: string, destinations: string[], options: Partial<BridgeOptions> = {}) {
  const seen = { remarks: [] as string[], moved: 0, held: 0 };
  const bridge = new Bridge({
    from: parseEndpoint(from) as Endpoint,
    to: parseEndpoint(to) as Endpoint,
    destinations,
    headers: [],
    untilEmpty: false,
    scheduled: false,
    allowEmpty: false,
    connectTimeoutMs: 30_000,
    clock: systemClock,
    onProgress: (moved, held) => Object.assign(seen, { moved, held }),
    onRemark: (line) => seen.remarks.push(line),
    ...options,
  });
  const ended = bridge.run();
  const stop = () => {
    bridge.stop();
    return ended;
  };
  // With a test's own clock, a stop that has to wait would never end.
  onTestFinished(() => (options.clock ? bridge.stop() : stop().then(() => {})));
  return Object.assign(seen, { ended, stop, hasMoved: (count: number) => until(() => seen.moved >= count) });
}

/** Takes all that waits in a queue. A marker of the lowest priority, sent now, shows where that ends. */
export async function drain(client: Client, queue: string) {
  await client.send(queue, 'end', { marker: true, priority: 0, persistent: true });
  await client.subscribe(queue);
  await until(() => client.inbox.at(-1)?.headers.marker);
  await client.unsubscribe(queue);
  return client.inbox.splice(0).slice(0, -1);
}

/** Resolves once a bridge reads `topic`, which it shows by carrying a message to `reader`. */
export async function untilBridged(topic: string, writer: Client, reader: Client) {
  await until(async () => {
    await writer.send(topic, 'probe');
    return reader.inbox.some(({ body }) => body === 'probe');
  });
}

/** The bodies that have come, but for the probes. */
export const heard = ({ inbox }: Client) => inbox.map(({ body }) => body).filter((body) => body !== 'probe');

/** A broker that the test speaks for. It answers CONNECT, and by itself confirms all but SEND. */
export async function scriptedBroker(connected: Fields = { version: '1.2' }) {
  const version = String(connected.version ?? '1.0');
  const sockets: Socket[] = [];
  const frames: Received[] = [];
  const write = (command: string, fields: Fields, body = '') =>
    sockets.at(-1)?.write(encode(command, fields, body, command === 'CONNECTED' ? '1.0' : version));
  const server = createServer((socket) => {
    if (broker.isDown) return socket.destroy();
    let input = Buffer.alloc(0);
    sockets.push(socket.setNoDelay().on('error', () => {}));
    socket.on('data', (bytes) => {
      input = Buffer.concat([input, bytes]);
      for (;;) {
        for (; input[0] === 10; input = input.subarray(1)) broker.beats++;
        const { frame, size } = decode(input, version);
        if (!frame) return;
        input = input.subarray(size);
        frames.push(frame);
        if (frame.command === 'CONNECT') write('CONNECTED', connected);
        else if (frame.command !== 'SEND' && frame.headers.receipt) broker.confirm(frame);
      }
    });
  });
  const all = (command: string) => frames.filter((frame) => frame.command === command);
  const broker = {
    url: `tcp://127.0.0.1:${await listening(server)}`,
    beats: 0,
    /** New connections are dropped. */
    isDown: false,
    sockets,
    all,
    write,
    /** Resolves with the first `count` frames of that command. */
    got: (command: string, count = 1) => until(() => all(command).length >= count).then(() => all(command)),
    deliver: (id: string, body: string, fields: Fields = {}) =>
      write('MESSAGE', { subscription: 'bridge', 'message-id': id, ack: `ack-${id}`, ...fields }, body),
    confirm: ({ headers }: Received) => write('RECEIPT', { 'receipt-id': headers.receipt }),
    refuse: ({ headers }: Received) => write('ERROR', { 'receipt-id': headers.receipt, message: 'No room' }),
    cut: () => sockets.at(-1)?.destroy(),
  };
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
  });
  return broker;
}
