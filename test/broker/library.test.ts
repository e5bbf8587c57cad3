import { subtle } from 'node:crypto';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { describe, expect, test, vi } from 'vitest';
import { WebSocketServer } from 'ws';
import { OperatorError } from '../../src/index.ts';
import { freePort } from '../support/process.ts';
import { ANYONE, accepts, embed, get, greeting, listening, openWebSocket, portOf, tempFolder } from './support.ts';

test('a broker says where it is, and once closed has given back its ports and its folder', async () => {
  const { broker, config, urls, log } = await embed();
  expect(broker.state).toBe('serving');
  expect(log).toContainEqual({
    msg: 'ready',
    role: 'leader',
    ...urls,
    demo: `${urls.http}/demo/`,
    console: `${urls.http}/console/`,
  });
  await openWebSocket(urls.ws);
  await Promise.all([broker.close(), broker.close()]);
  expect([broker.state, broker.urls]).toEqual(['stopped', {}]);
  for (const url of Object.values(urls)) expect(await accepts(portOf(url))).toBe(false);
  expect((await embed(config)).broker.state).toBe('serving');
});

test('a port of false leaves that listener out', async () => {
  const { urls } = await embed({ tcp: { port: false }, http: { port: false } });
  expect(urls).toEqual({ ws: expect.stringMatching(/^ws:/) });
});

test('a start that fails on its last port leaves nothing open', async () => {
  const [data, ws, http] = [tempFolder(), await freePort(), await freePort()];
  const tcp = await listening(createTcpServer());
  const starting = embed({ data, ws: { port: ws }, http: { port: http }, tcp: { port: tcp } });
  await expect(starting).rejects.toThrow(OperatorError);
  expect([await accepts(ws), await accepts(http)]).toEqual([false, false]);
  expect((await embed({ data })).broker.state).toBe('serving');
});

test('an unknown option, or a path with no server, is refused', async () => {
  await expect(embed({ prot: 1 } as object)).rejects.toThrow(/prot/);
  await expect(embed({ path: '/stomp' })).rejects.toThrow(/needs the option server/);
});

describe('a reload', () => {
  test('applies what it can, and names what needs a restart', async () => {
    const { broker, config, urls } = await embed();
    const auth = { users: [{ name: 'shop', password: 'right' }] };
    const moved = { data: tempFolder(), host: '::1', ws: { port: 1 }, http: { port: 0, host: '::1' } };
    expect(await broker.reload({ ...config, ...moved, auth })).toEqual({
      needRestart: ['data', 'host', 'http.host', 'ws.port'],
    });
    expect([broker.urls, await greeting(urls.ws)]).toEqual([urls, 'ERROR']);
    expect(await broker.reload({ ...config, auth: ANYONE })).toEqual({ needRestart: [] });
    expect(await greeting(urls.ws)).toBe('CONNECTED');
  });

  // Loading a key is a step in which other calls may come.
  const TOKENS_ONLY = { jwt: { secret: 's'.repeat(32) } };

  test('that is called last wins, however long an earlier one takes', async () => {
    const { broker, config, urls } = await embed({ auth: ANYONE });
    await Promise.all([TOKENS_ONLY, ANYONE].map((auth) => broker.reload({ ...config, auth })));
    expect(await greeting(urls.ws)).toBe('CONNECTED');
  });

  test('with no config does not undo one that is under way', async () => {
    const { broker, config, urls } = await embed({ auth: ANYONE });
    let isDone = false;
    const meanwhile: Promise<unknown>[] = [];
    const importKey = subtle.importKey.bind(subtle);
    vi.spyOn(subtle, 'importKey').mockImplementation((...given) => {
      if (!isDone) meanwhile.push(broker.reload());
      return importKey(...given);
    });
    await broker.reload({ ...config, auth: TOKENS_ONLY });
    isDone = true;
    await Promise.all(meanwhile);
    expect(await greeting(urls.ws)).toBe('ERROR');
  });

  test('cannot remove auth', async () => {
    const { broker, config, urls } = await embed({ auth: { users: [{ name: 'shop', password: 'right' }] } });
    await expect(broker.reload({ ...config, auth: undefined })).rejects.toThrow(/cannot remove auth/);
    expect(await greeting(urls.ws)).toBe('ERROR');
  });
});

describe("on the caller's server", () => {
  test('the broker takes its path, and leaves requests and other upgrades alone', async () => {
    const others = new WebSocketServer({ noServer: true });
    const server = createServer((_, response) => response.end('the site')).on('upgrade', (request, socket, head) => {
      if (request.url === '/chat')
        others.handleUpgrade(request, socket, head, (ws) => ws.on('message', () => ws.send('hi')));
    });
    const { broker } = await embed({ server, path: '/stomp' });
    expect(broker.urls.ws).toBeUndefined();
    const site = `ws://127.0.0.1:${await listening(server)}`;
    expect(broker.urls.ws).toBe(`${site}/stomp`);
    expect([await greeting(`${site}/stomp?a=b`), await greeting(`${site}/chat`)]).toEqual(['CONNECTED', 'hi']);
    expect(await greeting(`${site}/stomp`, { origin: 'https://shop.example' })).toBe('403');

    await broker.close();
    expect([(await get(`${site}/stomp`)).text, server.listenerCount('upgrade')]).toEqual(['the site', 1]);
  });

  test('an upgrade that no one wants is answered, not left hanging', async () => {
    const server = createServer();
    await embed({ server, path: '/stomp' });
    expect(await greeting(`ws://127.0.0.1:${await listening(server)}/other`)).toBe('404');
  });
});
