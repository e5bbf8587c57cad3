import { randomBytes } from 'node:crypto';
import { onTestFinished, vi } from 'vitest';
import type { Postgres } from '../support/postgres.ts';
import { type BrokerProcess, startProcess } from '../support/process.ts';
import { Link } from './link.ts';

const LEASE_MS = 1500;
// However often a job is caught up in a takeover, it stays in its queue.
export const ENDLESS_RETRIES = { maximumRedeliveries: -1, initialRedeliveryDelay: 0, redeliveryDelay: 0 };

export interface Member {
  broker: BrokerProcess;
  /** Its own way to the database. */
  link: Link;
}

export function until<Result>(condition: () => Result) {
  return vi.waitUntil(condition, { timeout: 30_000, interval: 10 });
}

/** Going by its log, so a frozen leader still seems to lead. */
export function leads({ broker }: Member): boolean {
  return roleOf(broker) === 'leader';
}

/** Undefined while it does not serve. */
export function roleOf({ log }: BrokerProcess) {
  return log.findLast(({ msg }) => /^(ready|standing by|stepping down|lost the link)/.test(msg))?.role;
}

/** Two brokers on one empty store, until the test ends. */
export async function startCluster(postgres: Postgres) {
  const name = randomBytes(4).toString('hex');
  async function join(): Promise<Member> {
    const link = await Link.to(postgres.port);
    onTestFinished(() => link.close());
    const store = { postgres: postgres.url({ port: link.port }), leaseMs: LEASE_MS, name };
    const destinations = [{ match: '/queue/>', redelivery: ENDLESS_RETRIES }];
    const broker = await startProcess({ config: { store, destinations, drainMs: 200 } });
    onTestFinished(() => broker.stop());
    return { broker, link };
  }
  const members = [await join(), await join()];

  /** Waits until exactly one leads. */
  async function roles() {
    const leader = await until(() => members.filter(leads).length === 1 && members.find(leads));
    return { leader, standby: members.find((member) => member !== leader) as Member };
  }
  return { members, roles };
}
