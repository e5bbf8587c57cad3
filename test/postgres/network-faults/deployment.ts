import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Postgres } from '../../support/postgres.ts';
import { BrokerProcess } from '../../support/process.ts';
import { ADDRESSES, MACHINES, type Machine, type Network } from './network.ts';

export const LEASE_MS = 3000;
export const LOGIN = { login: 'ann', passcode: 'ann-password' };
export const PROXY = { ws: `ws://${ADDRESSES.proxy}:61614`, tcp: `tcp://${ADDRESSES.proxy}:61613` };

const EXAMPLE = new URL('../../../examples/failover/haproxy.cfg', import.meta.url);
const FLAGS = ['--ws-port', '61614', '--tcp-port', '61613', '--http-port', '8161'];
const CONFIG = {
  host: '0.0.0.0',
  http: { host: '0.0.0.0' },
  auth: { users: [{ name: LOGIN.login, password: LOGIN.passcode, groups: ['admins'] }] },
  drainMs: 500,
};

export interface Member {
  machine: Machine;
  broker: BrokerProcess;
}

/** PostgreSQL, three brokers and HAProxy. The process that starts them must be in the network's hub. */
export class Deployment {
  readonly members: Member[] = [];
  private postgres: Postgres | undefined;
  private haproxy: ChildProcess | undefined;

  constructor(readonly network: Network) {}

  async start(destinations: object[]): Promise<void> {
    this.postgres = await Postgres.create(ADDRESSES.database);
    const config = { ...CONFIG, destinations, store: { postgres: this.postgres.url(), leaseMs: LEASE_MS } };
    for (const machine of MACHINES) {
      const broker = await BrokerProcess.create({ config, flags: FLAGS, launcher: this.network.launcher(machine) });
      this.members.push({ machine, broker });
    }
    await Promise.all(this.members.map(({ broker }) => broker.start()));
    const file = join(this.members[0].broker.dir, 'haproxy.cfg');
    writeFileSync(file, haproxyConfig());
    this.haproxy = spawn('haproxy', ['-db', '-f', file], { stdio: 'ignore' });
    await once(this.haproxy, 'spawn');
  }

  async stop(): Promise<void> {
    this.haproxy?.kill('SIGKILL');
    await Promise.all(this.members.map(({ broker }) => broker.stop()));
    await this.postgres?.destroy();
  }
}

/** The example, with a line for each machine in place of its two servers. */
function haproxyConfig(): string {
  const lineFor = (line: string, machine: Machine) =>
    line.replace('broker-a', ADDRESSES[machine]).replace(/(?<=server |\/)a\b/g, machine);
  return readFileSync(EXAMPLE, 'utf8')
    .replace(/^ +server b .*\n/gm, '')
    .replace(/^ +server a .*\n/gm, (line) => MACHINES.map((machine) => lineFor(line, machine)).join(''));
}
