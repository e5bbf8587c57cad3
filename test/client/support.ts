import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createConnection, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { type Client, type ClientError, type ConnectOptions, connect, type Message } from '../../src/client/index.ts';
import { type BrokerOptions, createBroker } from '../../src/index.ts';

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function startBroker(options: BrokerOptions = {}) {
  const ports = { ws: { port: 0 }, tcp: { port: false }, http: { port: false } } as const;
  const broker = await createBroker({ data: temporaryFolder(), ...ports, logLevel: 'silent', ...options });
  onTestFinished(() => broker.close());
  return { broker, url: broker.urls.ws as string };
}

/** A client that is closed when the test ends, with the errors and the reasons for reconnecting that it has reported. */
export async function open(urls: string | string[], options: ConnectOptions = {}) {
  const errors: ClientError[] = [];
  const losses: string[] = [];
  const client = await connect(urls, {
    maxReconnectDelay: 20,
    onError: (error) => errors.push(error),
    onStatus: (status, reason) => status === 'reconnecting' && losses.push(reason?.code as string),
    ...options,
  });
  onTestFinished(() => client.close({ timeout: 0 }));
  return Object.assign(client, { errors, losses });
}

export function until(condition: () => unknown) {
  return vi.waitUntil(condition, { timeout: 20_000, interval: 5 });
}

/** Takes all that waits in a queue. A marker of the lowest priority, sent now, shows where that ends. */
export async function drain(client: Client, queue: string) {
  const messages: Message[] = [];
  let isDrained = false;
  await client.send(queue, '', { marker: true, priority: 0 });
  const worker = await client.work(
    queue,
    (job) => {
      if (job.headers.marker) isDrained = true;
      else messages.push(job);
    },
    { prefetch: 500 },
  );
  await until(() => isDrained);
  await worker.stop();
  return messages;
}

export function bodies(messages: Message[]) {
  return messages.map(({ body }) => body);
}

export function numbered(count: number) {
  return Array.from({ length: count }, (_, index) => String(index));
}

/** A promise that the test resolves. */
export function gate() {
  let release = () => {};
  const passed = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { passed, release };
}

/** Runs `act`, and gives a function that fires the timers of `ms` that it set, so that no test waits for a time-out. */
export function withTimeout<Result>(ms: number, act: () => Result) {
  const spy = vi.spyOn(globalThis, 'setTimeout');
  const result = act();
  const tasks = spy.mock.calls.filter(([, delay]) => delay === ms).map(([task]) => task);
  spy.mockRestore();
  const expire = () => {
    for (const task of tasks) task();
  };
  return { result, expire };
}

/** The network between a client and a broker, with the ways in which one goes wrong. */
export async function startNetwork(brokerUrl: string) {
  const sockets = new Set<Socket>();
  const network = {
    url: '',
    /** Bytes that way vanish. */
    losesToBroker: false,
    losesToClient: false,
    /** New connections are dropped. */
    isDown: false,
    /** A connection breaks once it has carried this many bytes to the client. */
    mostBytesToClient: Infinity,
    /** Breaks every connection. Later ones lose nothing. */
    cut({ stayDown = false } = {}) {
      for (const socket of sockets) socket.destroy();
      Object.assign(network, { losesToBroker: false, losesToClient: false, isDown: stayDown });
    },
  };
  function forward(from: Socket, to: Socket, isLost: () => boolean, mostBytes = () => Infinity) {
    let carried = 0;
    sockets.add(from.setNoDelay());
    from.on('data', (bytes) => {
      if (isLost()) return;
      to.write(bytes.subarray(0, Math.max(0, mostBytes() - carried)));
      carried += bytes.length;
      if (carried >= mostBytes()) from.destroy();
    });
    from.on('error', () => {});
    from.on('close', () => {
      sockets.delete(from);
      to.end();
    });
  }
  const server = createServer((client) => {
    if (network.isDown) return client.destroy();
    const broker = createConnection(Number(new URL(brokerUrl).port), '127.0.0.1');
    forward(client, broker, () => network.losesToBroker);
    forward(
      broker,
      client,
      () => network.losesToClient,
      () => network.mostBytesToClient,
    );
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  network.url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  onTestFinished(() => {
    server.close();
    network.cut();
  });
  return network;
}

/** A broker, a client that reaches it through a network, and another that reaches it directly. */
export async function startScene(brokerOptions: BrokerOptions = {}, options: ConnectOptions = {}) {
  const { broker, url } = await startBroker(brokerOptions);
  const network = await startNetwork(url);
  const client = await open(network.url, options);
  const other = await open(url);
  async function goOffline() {
    network.cut({ stayDown: true });
    await until(() => client.status === 'reconnecting');
  }
  async function goOnline() {
    network.isDown = false;
    await until(() => client.status === 'connected');
  }
  return { broker, url, network, client, other, goOffline, goOnline };
}
