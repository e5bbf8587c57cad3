import { expect, test } from 'vitest';
import { basic } from '../admin/support.ts';
import { loadYaml, refusal } from '../config/files.ts';
import { webSocketClient } from '../support/client.ts';
import { embed, get } from './support.ts';

const ROOT = { name: 'root', password: 'root-password', groups: ['admins'] };
const SHOP = { name: 'shop', password: 'shop-password' };

test.for([0, 1])('with %i workers, one port serves clients, the API and the pages', async (workers) => {
  const { urls } = await embed({ workers, http: { port: 'shared' }, auth: { users: [ROOT, SHOP] } });
  expect(urls.http).toBe(urls.ws.replace('ws', 'http'));
  const client = await (await webSocketClient(urls.ws)).logIn({ login: ROOT.name, passcode: ROOT.password });
  await client.subscribe('/queue/a');
  const sent = { method: 'POST', body: 'hello', headers: basic(ROOT) };
  expect((await fetch(`${urls.http}/api/messages?destination=/queue/a`, sent)).status).toBe(204);
  expect((await client.receive()).body).toBe('hello');

  const statusesOf = (path: string) =>
    Promise.all(
      [{}, basic(SHOP), basic(ROOT)].map(async (headers) => (await get(urls.http + path, { headers })).status),
    );
  expect(await statusesOf('/readyz')).toEqual([200, 200, 200]);
  expect(await statusesOf('/api/overview')).toEqual([401, 403, 200]);
  expect(await statusesOf('/metrics')).toEqual([401, 403, 200]);
  expect(JSON.parse((await get(`${urls.http}/demo/config.json`)).text)).toMatchObject({ isShared: true });
  const foreign = { headers: { ...basic(ROOT), Origin: 'https://elsewhere.example' } };
  expect((await get(`${urls.http}/api/overview`, foreign)).status).toBe(403);
});

test.for([
  ['http: { port: shared }', /Add an auth section/],
  ['http: { port: shared }\nauth: { anonymous: true }\nws: { port: false }', /no WebSocket port to share/],
  ['workers: -1', /workers must be a whole number/],
  ['cluster: { advertise: 0.0.0.0 }', /cluster.advertise must be a host that other machines can reach/],
  ['cluster: { advertise: "a:70000" }', /cluster.advertise must be/],
])('%j is refused', async ([yaml, reason]) => {
  expect(await refusal(loadYaml(yaml))).toMatch(reason);
});
