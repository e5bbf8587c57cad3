import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { DEFAULT_SETTINGS } from '../../src/config/settings.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { Handshakes } from '../../src/transports/handshakes.ts';
import { bind, listen } from '../../src/transports/port-listener.ts';
import { SocketBudget } from '../../src/transports/socket-budget.ts';
import { accepts, CONNECT, embed, get, greeting, listening, openWebSocket, portOf } from '../broker/support.ts';

const hasIpv6 = Object.values(networkInterfaces()).some((all) => all?.some(({ address }) => address === '::1'));

test('the highest STOMP subprotocol offered is chosen, on any path', async () => {
  const { urls } = await embed();
  const offers = [['v10.stomp', 'v11.stomp'], ['stomp', 'v12.stomp', 'v11.stomp'], ['mqtt', 'stomp'], []];
  const sockets = await Promise.all(offers.map((offer) => openWebSocket(`${urls.ws}/any/path?a=b`, {}, offer)));
  expect(sockets.map(({ protocol }) => protocol)).toEqual(['v11.stomp', 'v12.stomp', 'stomp', '']);
});

test('a plain GET on the WebSocket port is told what the port is for, and health answers there', async () => {
  const { urls } = await embed();
  expect(await get(urls.ws)).toMatchObject({ status: 200, text: expect.stringContaining('STOMP client') });
  for (const path of ['/healthz', '/readyz?probe']) {
    expect(await get(urls.ws + path)).toMatchObject({ status: 200, text: 'serving\n' });
  }
});

test.each([
  ['POST', '/api/messages', 405],
  ['POST', '/', 405],
  ['PUT', '/healthz', 405],
  ['GET', '/api/destinations', 404],
])('%s %s on the WebSocket port gets %i, and is told where the API is', async (method, path, status) => {
  const { urls } = await embed();
  const text = expect.stringMatching(/HTTP API.*HTTP port/);
  expect(await get(urls.ws + path, { method })).toMatchObject({ status, text });
  expect(await get(`${urls.ws}/readyz`, { method: 'HEAD' })).toMatchObject({ status: 200 });
});

test.runIf(hasIpv6)('by default each port is open on both loopbacks', async () => {
  const { urls } = await embed();
  for (const url of Object.values(urls)) {
    expect([await accepts(portOf(url)), await accepts(portOf(url), '::1')]).toEqual([true, true]);
  }
  expect(await greeting(`ws://[::1]:${portOf(urls.ws)}`)).toBe('CONNECTED');
});

test.runIf(hasIpv6)('a port that is taken on IPv6 alone is busy, since localhost might lead there', async () => {
  const port = await listening(createServer(), 0, '::1');
  await expect(embed({ tcp: { port } })).rejects.toThrow(/already in use.*--tcp-port/);
  expect(await accepts(port)).toBe(false);
});

test('a machine with no IPv6 listens on IPv4 alone', async () => {
  const withoutIpv6 = createServer();
  withoutIpv6.listen = () => {
    process.nextTick(() => withoutIpv6.emit('error', Object.assign(new Error(), { code: 'EADDRNOTAVAIL' })));
    return withoutIpv6;
  };
  const servers = [createServer(), withoutIpv6];
  const bound = await bind('ws', '127.0.0.1', 0, (host, port) =>
    listen(servers.shift() ?? createServer(), { host, port }),
  );
  expect(bound.map((server) => server.address())).toMatchObject([{ address: '127.0.0.1' }]);
  bound[0].close();
});

test('a socket that never finishes its request is dropped, and one that did is not', async () => {
  const { urls } = await embed({ limits: { connectTimeout: 1000 } });
  const ws = await openWebSocket(urls.ws);
  ws.send(CONNECT);
  await once(ws, 'message');
  const stalled = [urls.ws, urls.http].map((url) => connect(portOf(url), '127.0.0.1').resume());
  stalled[0]?.write('GET / HTTP/1.1\r\nHost: local');
  await Promise.all(stalled.map((socket) => once(socket, 'close')));
  ws.send('DISCONNECT\nreceipt:bye\n\n\0');
  expect(String(await once(ws, 'message'))).toContain('receipt-id:bye');
});

test('the oldest unfinished handshake makes way for a new one', () => {
  const handshakes = new Handshakes(
    { clock: systemClock, settings: DEFAULT_SETTINGS },
    false,
    new SocketBudget(Infinity),
  );
  const sockets = Array.from({ length: 16_386 }, () => new PassThrough() as unknown as Socket);
  for (const [index, socket] of sockets.entries()) {
    handshakes.begin(socket);
    if (index === 0) handshakes.finish(socket);
  }
  expect(sockets.flatMap((socket, index) => (socket.destroyed ? [index] : []))).toEqual([1]);
  handshakes.dropAll();
  expect(sockets.filter((socket) => !socket.destroyed)).toHaveLength(1);
});

test('a request that is not HTTP, or a broken upgrade, harms no one else', async () => {
  const { urls } = await embed();
  const upgrade = 'GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n';
  for (const bytes of [CONNECT, upgrade]) {
    const socket = connect(portOf(urls.ws), '127.0.0.1');
    socket.write(bytes);
    expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 400/);
    socket.resetAndDestroy();
  }
  expect(await greeting(urls.ws)).toBe('CONNECTED');
});
