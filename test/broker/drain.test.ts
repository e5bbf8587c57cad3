import { expect, test } from 'vitest';
import { Drain } from '../../src/connections/drain.ts';
import { loadYaml } from '../config/files.ts';
import { tcpClient } from '../support/client.ts';
import { World } from '../support/world.ts';
import { accepts, embed, get, portOf } from './support.ts';

async function worldOf(count: number) {
  const world = await World.open();
  const clients = [];
  while (clients.length < count) clients.push(await world.connect());
  const { all } = world.engine.connections;
  return { world, clients, all, drain: new Drain(all, world.clock) };
}

test('drainMs is 0 alone and 5000 on PostgreSQL, unless it is given', async () => {
  const store = 'store: { postgres: "postgres://db/app" }';
  const loaded = await Promise.all(['data: x', store, `${store}\ndrainMs: 0`].map((yaml) => loadYaml(yaml)));
  expect(loaded.map(({ drainMs }) => drainMs)).toEqual([0, 5000, 0]);
});

test('connections close at even steps, and are served until then', async () => {
  const { world, clients, all, drain } = await worldOf(4);
  void drain.closeOver(4000);
  const open = [];
  for (const ms of [500, 1000, 1000]) {
    await world.clock.advance(ms);
    await clients[3].send('/queue/a');
    open.push(all.size);
  }
  await world.clock.advance(1000);
  expect([...open, all.size]).toEqual([3, 2, 1, 0]);
  for (const client of clients) expect((await client.refusal()).code).toBe('shutting-down');
});

test('after a handover, owed receipts go out at once, and each ERROR at its turn or when its client sends', async () => {
  const { world, clients, all, drain } = await worldOf(3);
  clients[2].post('SEND', { destination: '/queue/a', receipt: 'owed' });
  while (world.engine.core.counters.published === 0) await world.clock.step();
  drain.postponeCloses();
  const closing = world.engine.close();
  await clients[2].receipt('owed');
  await world.clock.advance(10_000);
  await closing;
  expect(all.size).toBe(3);

  void drain.closeOver(3000);
  clients[1].post('SEND', { destination: '/queue/a' });
  await world.clock.advance(1);
  expect(all.size).toBe(1);
  await world.clock.advance(2000);
  for (const client of clients) expect((await client.refusal()).code).toBe('shutting-down');
});

test('a broker that drains fails /readyz, takes no one new, and ends when its last client has gone', async () => {
  const { broker, urls } = await embed({ drainMs: 600_000 });
  const [first, second] = [await (await tcpClient(urls.tcp)).logIn(), await (await tcpClient(urls.tcp)).logIn()];
  const closing = broker.close();
  expect([broker.state, (await first.refusal()).code]).toEqual(['stopping', 'shutting-down']);
  expect([(await get(`${urls.http}/readyz`)).status, await accepts(portOf(urls.ws))]).toEqual([503, false]);
  await second.send('/queue/a');
  await Promise.all([second.disconnect(), closing]);
});
