import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@stomp/stompjs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { Connection } from '../../bench/stomp/connection.ts';
import { tempFolder } from '../broker/support.ts';
import { bodies, drain, numbered, open } from '../client/support.ts';
import { Postgres } from '../support/postgres.ts';
import { freePort } from '../support/process.ts';
import { type Member, startCluster, until } from './cluster.ts';

let postgres: Postgres;
beforeAll(async () => {
  postgres = await Postgres.create();
});
afterAll(() => postgres.destroy());

/** Runs the example config, with nothing changed but its addresses. */
async function startHaproxy([a, b]: Member[]) {
  const [ws, tcp, http] = [await freePort(), await freePort(), await freePort()];
  const ports: Record<string, number> = {
    ':61614': ws,
    ':61613': tcp,
    ':8161': http,
    'broker-a:8161': a.broker.ports.http,
    'broker-b:8161': b.broker.ports.http,
    'broker-a:61614': a.broker.ports.ws,
    'broker-a:61613': a.broker.ports.tcp,
    'broker-b:61614': b.broker.ports.ws,
    'broker-b:61613': b.broker.ports.tcp,
  };
  const example = readFileSync('examples/failover/haproxy.cfg', 'utf8');
  const config = join(tempFolder(), 'haproxy.cfg');
  writeFileSync(
    config,
    example.replace(/\S*:\d+/g, (address) => `127.0.0.1:${ports[address]}`),
  );
  const haproxy = spawn('haproxy', ['-db', '-f', config], { stdio: 'ignore' });
  onTestFinished(() => void haproxy.kill('SIGKILL'));
  await once(haproxy, 'spawn');
  return { wsUrl: `ws://127.0.0.1:${ws}`, tcpUrl: `tcp://127.0.0.1:${tcp}` };
}

test.each(['SIGKILL', 'SIGSTOP'] as const)(
  'hoofbeat/client finds the next leader after %s, and each send is kept once, in order',
  async (signal) => {
    const { leader, standby } = await (await startCluster(postgres)).roles();
    const client = await open([leader.broker.wsUrl, standby.broker.wsUrl], { heartbeat: 1000 });
    const sends = numbered(5000).map((body) => client.send('/queue/orders', body));
    await sends[0];
    leader.broker.signal(signal);
    await Promise.all(sends);
    // On a slow machine the lease may lapse during the drain, and a message then comes again under its id.
    const byId = new Map((await drain(client, '/queue/orders')).map((job) => [job.headers['message-id'], job]));
    expect(bodies([...byId.values()])).toEqual(numbered(5000));
    expect(client.losses).not.toEqual([]);
  },
);

test.each(['SIGKILL', 'SIGSTOP'] as const)('behind HAProxy, plain clients go on after %s', async (signal) => {
  const { members, roles } = await startCluster(postgres);
  const { wsUrl, tcpUrl } = await startHaproxy(members);
  const received: string[] = [];
  const page = new Client({
    webSocketFactory: () => new WebSocket(wsUrl),
    reconnectDelay: 500,
    // With no heart-beats, only the proxy can tell it that the leader has frozen.
    heartbeatIncoming: 0,
    onConnect: () => page.subscribe('/queue/orders', ({ body }) => received.push(body), { ack: 'client-individual' }),
  });
  page.activate();
  onTestFinished(() => page.deactivate({ force: true }));
  async function send(body: string) {
    const sender = await until(() => Connection.open({ url: tcpUrl }).catch(() => undefined));
    sender.send('SEND', { destination: '/queue/orders' }, body);
    await sender.close();
  }

  await send('before');
  await until(() => received.length === 1);
  (await roles()).leader.broker.signal(signal);
  await until(() => received.length === 2);
  await send('after');
  await until(() => received.length === 3);
  expect(received).toEqual(['before', 'before', 'after']);
});
