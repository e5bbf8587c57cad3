import type { IncomingMessage } from 'node:http';
import { describe, expect, test } from 'vitest';
import { DEFAULT_SETTINGS } from '../../src/config/settings.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { RefusalLog } from '../../src/runtime/refusal-log.ts';
import { clientAddress, webSocketRefusal } from '../../src/transports/guards.ts';
import { ANYONE, embed, get, greeting, recordingLog } from '../broker/support.ts';

const SHOP = 'https://shop.example';
const from = (remoteAddress: string | undefined, headers = {}) =>
  ({ headers, socket: { remoteAddress } }) as IncomingMessage;

describe('with no auth', () => {
  test.each([
    { host: '0.0.0.0' },
    { host: '::' },
    { host: 'localhost.example' },
    { http: { host: '0.0.0.0', port: 0 } },
  ])('the broker will not listen on %j', (options) =>
    expect(embed(options)).rejects.toThrow(/With no auth.*Add an auth section/),
  );

  test('only loopback pages and listed origins open a WebSocket', async () => {
    const { urls, refusals } = await embed({ allowedOrigins: [SHOP] });
    const local = ['http://localhost:3000', 'https://127.0.0.1', 'http://[::1]:5173', 'http://app.localhost'];
    for (const origin of [undefined, SHOP, ...local]) expect(await greeting(urls.ws, { origin })).toBe('CONNECTED');
    const lookalikes = ['http://localhost.example', 'http://127.0.0.1.example', 'http://localhost@other.example'];
    for (const origin of ['null', 'file://', `${SHOP}:8443`, 'http://shop.example', 'localhost', ...lookalikes]) {
      expect(await greeting(urls.ws, { origin }), origin).toBe('403');
    }
    expect(refusals().slice(0, 2)).toEqual([
      expect.stringContaining('Serve the page from http://localhost'),
      expect.stringMatching(/shop.example:8443.*allowedOrigins/),
    ]);
  });

  test.each(['Forwarded', 'X-Forwarded-For', 'X-Real-IP'])('a request with %s came through a proxy', async (name) => {
    const { urls, refusals } = await embed();
    const headers = { [name]: '127.0.0.1' };
    expect([await greeting(urls.ws, { headers }), (await get(urls.http, { headers })).status]).toEqual(['403', 403]);
    expect(refusals()).toEqual(Array(2).fill(expect.stringMatching(/proxy. Add an auth section/)));
  });

  test.each([
    ['127.0.0.1', true],
    ['::ffff:127.0.0.1', true],
    ['::1', true],
    ['10.0.0.1', false],
    ['::ffff:10.0.0.1', false],
    [undefined, false],
  ])('a peer at %s may connect: %s', (address, allowed) => {
    expect(webSocketRefusal(from(address), DEFAULT_SETTINGS) === undefined).toBe(allowed);
  });

  test('the HTTP port refuses a foreign Host or Origin, even one that may open a WebSocket', async () => {
    const { urls } = await embed({ allowedOrigins: [SHOP] });
    const statusWith = async (headers: Record<string, string>) =>
      (await get(`${urls.http}/healthz`, { headers })).status;
    for (const host of ['localhost:8161', '[::1]', '127.0.0.1']) expect(await statusWith({ host })).toBe(200);
    for (const host of ['shop.example', 'localhost.example:8161']) expect(await statusWith({ host })).toBe(403);
    for (const origin of [SHOP, 'null']) expect(await statusWith({ origin })).toBe(403);
    expect(await statusWith({ origin: 'http://localhost:5173' })).toBe(200);
  });
});

describe('with auth', () => {
  test('any page and any proxy may connect, until allowedOrigins is set', async () => {
    const { broker, config, urls } = await embed({ auth: ANYONE });
    const headers = { 'X-Forwarded-For': '10.0.0.1' };
    const outcomes = () =>
      Promise.all(
        [undefined, SHOP, 'https://other.example', 'http://localhost'].map((origin) =>
          greeting(urls.ws, { origin, headers }),
        ),
      );
    expect(await outcomes()).toEqual(Array(4).fill('CONNECTED'));
    await broker.reload({ ...config, allowedOrigins: [SHOP] });
    expect(await outcomes()).toEqual(['CONNECTED', 'CONNECTED', '403', '403']);
  });

  test("the HTTP port answers to any name, but not to another site's pages", async () => {
    const { urls } = await embed({ auth: ANYONE });
    const statusWith = async (headers: Record<string, string>) =>
      (await get(`${urls.http}/healthz`, { headers: { host: 'mq.example', ...headers } })).status;
    expect(await statusWith({ 'X-Forwarded-For': '10.0.0.1' })).toBe(200);
    expect(await statusWith({ origin: 'https://mq.example' })).toBe(200);
    expect(await statusWith({ origin: 'https://proxy.example', 'Sec-Fetch-Site': 'same-origin' })).toBe(200);
    expect(await statusWith({ origin: SHOP, 'Sec-Fetch-Site': 'cross-site' })).toBe(403);
  });
});

test.each([
  ['127.0.0.1', '10.6.6.6, 10.0.0.7', '10.0.0.7'],
  ['127.0.0.1', 'not an address', '127.0.0.1'],
  ['127.0.0.1', undefined, '127.0.0.1'],
  ['10.0.0.1', '10.6.6.6', '10.0.0.1'],
])('a request from %s, forwarded for %s, is counted against %s', (peer, hops, address) => {
  expect(clientAddress(from(peer, { 'x-forwarded-for': hops }))).toBe(address);
});

test('refusals cannot flood the log, and those left out are counted', () => {
  let now = 0;
  const log = recordingLog();
  const refusals = new RefusalLog({ log, clock: { ...systemClock, uptime: () => now } });
  for (let n = 0; n < 100; n++) refusals.note('the same', '10.0.0.1');
  expect(log.lines).toHaveLength(1);
  for (let n = 0; n < 100; n++) refusals.note(`reason ${n}`, '10.0.0.1');
  expect(log.lines).toHaveLength(20);
  now = 60_000;
  refusals.note('the same', '10.0.0.1');
  expect(log.lines.at(-1)).toMatchObject({ reason: 'the same', unlogged: 81 });
});
