import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get as request } from 'node:http';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { connect as connectTls } from 'node:tls';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { FREE_PORTS, get, portOf, tempFolder } from '../broker/support.ts';
import { type Client, Refusal, StreamClient, tcpClient, webSocketClient } from '../support/client.ts';
import { writeCertificate } from './certificate.ts';

const LIMIT = 200;
const LIBRARY = new URL('../../dist/index.js', import.meta.url).href;

/** A program that embeds the broker, and may open only `LIMIT` files. */
async function limited(config: object = {}, isAttached = false) {
  const program = `
    import { once } from 'node:events';
    import { createServer } from 'node:http';
    import { createBroker } from '${LIBRARY}';
    const print = (fields) => console.log(JSON.stringify(fields));
    const logger = { debug() {}, info() {}, warn: print, error: print };
    const server = ${isAttached} ? createServer().listen(0, '127.0.0.1') : undefined;
    if (server) await once(server, 'listening');
    print({ urls: (await createBroker({ ...JSON.parse(process.argv[1]), server, logger })).urls });`;
  const options = JSON.stringify({ data: tempFolder(), ...FREE_PORTS, ...config });
  const node = [process.execPath, '--input-type=module', '-e', program, options];
  const child = spawn('sh', ['-c', `ulimit -n ${LIMIT} && exec "$@"`, 'sh', ...node]);
  const exited = once(child, 'close');
  onTestFinished(async () => void (await (child.kill('SIGKILL') && exited)));
  const lines: { urls?: Record<string, string>; reason?: string }[] = [];
  createInterface(child.stdout).on('line', (line) => lines.push(JSON.parse(line)));
  const urls = await vi.waitUntil(() => lines.find((line) => line.urls)?.urls, { timeout: 60_000 });
  const logged = (words: RegExp) => vi.waitUntil(() => lines.some(({ reason }) => reason?.match(words)), 30_000);
  return { urls, logged };
}

/** Opens more silent sockets than the broker could hold, and waits until it has closed the first. */
async function crowd(url: string) {
  const sockets = Array.from({ length: 2 * LIMIT }, () =>
    connect(portOf(url), '127.0.0.1')
      .on('error', () => {})
      .resume(),
  );
  onTestFinished(() => void sockets.map((socket) => socket.destroy()));
  await vi.waitUntil(() => sockets.filter(({ closed }) => closed).length > 1.5 * LIMIT, 30_000);
}

async function logInUntilRefused(open: () => Promise<Client>) {
  const clients: Client[] = [];
  for (;;) {
    const result = await (await open()).logIn().catch((error: Error) => error);
    if (result instanceof Error) return { clients, refusal: result };
    clients.push(result);
  }
}

describe.skipIf(process.platform === 'win32')('with few file descriptors', () => {
  test('logins past the limit are told the cure, and the store, health and the API go on', async () => {
    const { urls, logged } = await limited();
    const { clients, refusal } = await logInUntilRefused(() => tcpClient(urls.tcp));
    expect(refusal).toBeInstanceOf(Refusal);
    expect(refusal).toMatchObject({ code: 'too-many-connections', message: expect.stringContaining('ulimit -n') });
    expect(clients.length).toBeGreaterThan(LIMIT / 5);
    await logged(/file descriptors allow.*ulimit -n/);
    await clients[0].send('/queue/jobs', 'x'.repeat(100_000));
    for (const path of ['/readyz', '/api/destinations']) expect((await get(urls.http + path)).status).toBe(200);
    await clients[1].disconnect();
    await (await webSocketClient(urls.ws)).logIn();
  });

  test('silent sockets on any port make way, and neither a client nor a stream of the API does', async () => {
    const { urls, logged } = await limited();
    const early = await (await webSocketClient(urls.ws)).logIn();
    const [tail] = await once(request(`${urls.http}/api/tail?destination=/topic/news`, { agent: false }), 'response');
    let tailed = '';
    tail
      .on('error', () => {})
      .on('data', (text: Buffer) => {
        tailed += text;
      });
    for (const url of Object.values(urls)) await crowd(url);
    await (await tcpClient(urls.tcp)).logIn();
    await early.send('/topic/news', 'still here');
    await vi.waitUntil(() => tailed.includes('still here'), 30_000);
    await logged(/closed the oldest socket.*ulimit -n/);
  });

  test('a client that has logged in over TLS does not make way', async () => {
    const { tls, ca } = writeCertificate(tempFolder());
    const { urls } = await limited({ tcp: { port: 0, tls } });
    const open = () =>
      new StreamClient(connectTls({ host: '127.0.0.1', port: portOf(urls.tcp), servername: 'localhost', ca }));
    const early = await open().logIn();
    await crowd(urls.tcp);
    await open().logIn();
    expect((await early.send('/queue/jobs', 'x')).command).toBe('RECEIPT');
  });

  test("the limit holds on the program's own server too", async () => {
    const { urls } = await limited({ ws: undefined }, true);
    const { refusal } = await logInUntilRefused(() => webSocketClient(urls.ws));
    expect(refusal).toMatchObject({ code: 'too-many-connections' });
  });
});
