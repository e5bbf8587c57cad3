import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { RunningBroker } from '../../src/broker.ts';
import { settingsFrom } from '../../src/config/load.ts';
import { levelStore } from '../../src/journal/leveldb/level-store.ts';
import type { OpenStore, Store } from '../../src/journal/store.ts';
import { freePort } from '../support/process.ts';
import {
  accepts,
  CONNECT,
  FREE_PORTS,
  get,
  greeting,
  openWebSocket,
  portOf,
  recordingLog,
  tempFolder,
} from './support.ts';

const PATIENCE = { timeout: 20_000, interval: 10 };

/** LevelDB behind a door that the test opens and shuts. */
function gatedStore(door: 'open' | 'taken' | 'slow' | 'broken') {
  const level = levelStore(tempFolder());
  const gate = { door, store: undefined as Store | undefined };
  const openStore: OpenStore = async (signal, standingBy) => {
    if (gate.door === 'taken') standingBy('another broker has it');
    await vi.waitUntil(() => gate.door === 'open' || gate.door === 'broken' || signal.aborted, PATIENCE);
    signal.throwIfAborted();
    if (gate.door === 'broken') throw new Error('the disk is gone');
    gate.store = await level(signal, standingBy);
    return gate.store;
  };
  return { gate, openStore };
}

async function start(openStore: OpenStore, config = {}, signal?: AbortSignal) {
  const log = recordingLog();
  const broker = await RunningBroker.start(await settingsFrom({ ...FREE_PORTS, ...config }), {
    log,
    openStore,
    signal,
  });
  onTestFinished(() => broker.close());
  const reaches = (state: string) => vi.waitUntil(() => broker.state === state, PATIENCE);
  const health = () =>
    Promise.all(['healthz', 'readyz'].map(async (path) => (await get(`${broker.urls.http}/${path}`)).status));
  return { broker, said: () => log.lines.map(({ msg }) => msg), reaches, health };
}

test('a standby has only its HTTP port open, and takes over with the config that it has by then', async () => {
  const { gate, openStore } = gatedStore('taken');
  const ws = { port: await freePort() };
  const { broker, said, reaches, health } = await start(openStore, { ws });
  expect([broker.state, await health(), await accepts(ws.port)]).toEqual(['standby', [200, 503], false]);
  await broker.reload(() => settingsFrom({ ...FREE_PORTS, ws, auth: { users: [{ name: 'a', password: 'b' }] } }));

  gate.door = 'open';
  await reaches('serving');
  expect([await health(), await greeting(broker.urls.ws as string)]).toEqual([[200, 200], 'ERROR']);
  expect(said()).toEqual(expect.arrayContaining(['standing by', 'ready']));
});

test('a standby can be closed', async () => {
  const { broker } = await start(gatedStore('taken').openStore);
  const port = portOf(broker.urls.http as string);
  await broker.close();
  expect([broker.state, await accepts(port)]).toEqual(['stopped', false]);
});

test('client ports stay shut while the store opens, and a start that is given up leaves nothing open', async () => {
  const [ws, http] = [{ port: await freePort() }, { port: await freePort() }];
  const stop = new AbortController();
  const starting = start(gatedStore('slow').openStore, { ws, http }, stop.signal);
  await vi.waitUntil(() => accepts(http.port), PATIENCE);
  expect(await get(`http://127.0.0.1:${http.port}/readyz`)).toMatchObject({ status: 503, text: 'starting\n' });
  expect(await accepts(ws.port)).toBe(false);
  stop.abort();
  await expect(starting).rejects.toBe(stop.signal.reason);
  expect(await accepts(http.port)).toBe(false);
});

test('after a failed write the broker steps down, keeps trying, and comes back on the same ports', async () => {
  const { gate, openStore } = gatedStore('open');
  const { broker, said, reaches, health } = await start(openStore);
  const urls = broker.urls as Record<'ws' | 'tcp' | 'http', string>;
  const client = await openWebSocket(urls.ws);
  const heard: string[] = [];
  client.on('message', (frame) => heard.push(String(frame)));
  client.send(`${CONNECT}SEND\ndestination:/queue/a\nreceipt:first\n\nconfirmed\0`);
  await vi.waitUntil(() => heard.length === 2, PATIENCE);

  gate.door = 'broken';
  vi.spyOn((gate.store as Store).log, 'append').mockRejectedValue(new Error('no space left'));
  client.send('SEND\ndestination:/queue/a\nreceipt:second\n\nnot confirmed\0');
  await once(client, 'close');
  expect(heard.slice(2)).toEqual([expect.stringMatching(/^ERROR\n.*code:store-unavailable/s)]);
  await vi.waitUntil(() => said().filter((msg) => msg.includes('try again')).length >= 2, PATIENCE);
  expect([broker.state, await health()]).toEqual(['recovering', [200, 503]]);
  expect([await accepts(portOf(urls.ws)), await accepts(portOf(urls.tcp))]).toEqual([false, false]);

  gate.door = 'open';
  await reaches('serving');
  expect(broker.urls).toEqual(urls);
  const back = await openWebSocket(urls.ws);
  back.on('message', (frame) => heard.push(String(frame)));
  back.send(`${CONNECT}SUBSCRIBE\nid:1\ndestination:/queue/a\n\n\0`);
  await vi.waitFor(() => expect(heard.at(-1)).toMatch(/\n\nconfirmed\0$/), PATIENCE);
});
