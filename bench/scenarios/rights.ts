import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { AuthConfig } from '../../src/config/config.ts';
import { type Figures, noted } from '../harness/report.ts';
import type { Scenarios, Stage } from '../harness/stage.ts';
import { Flow } from '../load/flow.ts';
import { numbered, tokenLogin, withAuth } from './parts.ts';
import { QUEUE } from './workloads.ts';

const ORGS = numbered(100, (index) => `org${index}`);
const EVERYONE = { read: ['everyone'], write: ['everyone'] };
const NO_QUOTA = { group: 'visitors', subscriptions: -1, memoryBytes: -1, framesPerSecond: -1, bytesPerSecond: -1 };

/** The queue workload, over more queues than a connection remembers its rights to, so that nearly each SEND is checked. */
async function measure(stage: Stage, rights: AuthConfig): Promise<Figures> {
  await stage.clear();
  const clients = await stage.start({
    config: { auth: { ...withAuth(0).config.auth, rules: [], quotas: [NO_QUOTA], ...rights } },
    connectHeaders: { login: undefined, ...(await tokenLogin('ann', { orgs: ORGS })) },
  });
  const destinations = stage.scaled(1000);
  return new Flow(clients, { ...QUEUE, prefix: `/queue/org.${ORGS.at(-1)}.`, destinations }).run(stage.options);
}

/** Measures `rights`, after a rule with a plain wildcard that allows the same. */
async function compare(stage: Stage, name: string, rights: AuthConfig): Promise<Figures> {
  const plain = await measure(stage, { rules: [{ match: '/queue/org.*.>', ...EVERYONE }] });
  const other = await measure(stage, rights);
  const ratio = (other['µs CPU/msg'] as number) / (plain['µs CPU/msg'] as number);
  return { ...noted('wildcard', plain), ...noted(name, { '× CPU': ratio, ...other }) };
}

export const RIGHTS: Scenarios = {
  claims: {
    about: '1,000 queues under a rule with a claim of 100 values, against a rule with a wildcard',
    run: (stage) => compare(stage, 'claim', { rules: [{ match: '/queue/org.{orgs}.>', ...EVERYONE }] }),
  },
  authorizer: {
    about: '1,000 queues that auth.authorize allows, against a rule with a wildcard',
    async run(stage) {
      const application = createServer((_, response) => response.end('{"allow":true}')).listen(0, '127.0.0.1');
      await once(application, 'listening');
      const url = `http://127.0.0.1:${(application.address() as AddressInfo).port}/`;
      const authorize = { match: ['/queue/org.>'], url, secret: 'bench' };
      return compare(stage, 'authorizer', { authorize }).finally(() => application.close().closeAllConnections());
    },
  },
};
