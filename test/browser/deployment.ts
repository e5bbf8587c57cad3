// The console as it is run in production: brokers on PostgreSQL, behind a proxy that adds TLS and a prefix to the path.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { temporaryFolder, until } from '../client/support.ts';
import type { Postgres } from '../support/postgres.ts';
import { type BrokerProcess, freePort, startProcess } from '../support/process.ts';
import { writeCertificate } from '../transports/certificate.ts';

const PREFIX = '/ops/hoofbeat';
const LEASE_MS = 3000;

/** Two brokers on an empty store, until the test ends. The first leads, and both take requests. */
export async function startBrokers(postgres: Postgres, config = {}): Promise<BrokerProcess[]> {
  const store = { postgres: postgres.url(), name: randomBytes(4).toString('hex'), leaseMs: LEASE_MS };
  async function start() {
    const broker = await startProcess({ baseConfig: { store, drainMs: 0 }, config });
    onTestFinished(() => broker.stop());
    await untilReady(broker);
    return broker;
  }
  return [await start(), await start()];
}

/** Gives a broker that led and is now an edge, and then the one that took over from it. */
export async function startAfterTakeover(postgres: Postgres, config = {}): Promise<BrokerProcess[]> {
  const [first, second] = await startBrokers(postgres, config);
  await first.kill('SIGTERM');
  await untilLeads(second);
  await first.start();
  await untilReady(first);
  return [first, second];
}

export function untilLeads(broker: BrokerProcess) {
  return until(() => broker.log.findLast(({ msg }) => msg === 'ready')?.role === 'leader');
}

function untilReady({ httpUrl }: BrokerProcess) {
  return until(async () => (await fetch(`${httpUrl}/readyz`)).ok);
}

/** Runs HAProxy, which asks the brokers in turn, and gives the URL that leads to their HTTP ports. */
export async function startProxy(brokers: BrokerProcess[]): Promise<string> {
  const [folder, port] = [temporaryFolder(), await freePort()];
  const { cert, key } = writeCertificate(folder).tls;
  const [pem, config] = [join(folder, 'proxy.pem'), join(folder, 'haproxy.cfg')];
  writeFileSync(pem, readFileSync(cert, 'utf8') + readFileSync(key, 'utf8'));
  const lines = [
    'listen console',
    'mode http',
    `bind 127.0.0.1:${port} ssl crt ${pem} alpn h2,http/1.1`,
    'balance roundrobin',
    'timeout connect 5s',
    'timeout client 60s',
    'timeout server 60s',
    'retries 1',
    'option redispatch',
    `http-request deny deny_status 404 unless { path_beg ${PREFIX}/ }`,
    `http-request replace-path ${PREFIX}(/.*) \\1`,
    ...brokers.map(({ ports }) => `server broker-${ports.http} 127.0.0.1:${ports.http}`),
  ];
  writeFileSync(config, `${lines.join('\n')}\n`);
  const haproxy = spawn('haproxy', ['-db', '-f', config], { stdio: 'ignore' });
  onTestFinished(() => void haproxy.kill('SIGKILL'));
  await once(haproxy, 'spawn');

  const url = `https://127.0.0.1:${port}${PREFIX}`;
  const ask = () => once(get(`${url}/healthz`, { rejectUnauthorized: false, agent: false }), 'response');
  await until(() =>
    ask().then(
      ([response]) => response.resume().statusCode === 200,
      () => false,
    ),
  );
  return url;
}
