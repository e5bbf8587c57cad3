import { expect } from 'vitest';
import type { Config } from '../../src/config/config.ts';
import type { QuotaEntry } from '../../src/config/settings.ts';
import { as, guarded } from '../access/guarded.ts';
import type { Fields } from './client.ts';
import { refused, World } from './world.ts';

export const IN_RECEIPTS = { refusals: 'receipt' };
export const NO_RATES = { framesPerSecond: -1, bytesPerSecond: -1 };

const ALL = ['everyone', 'anonymous'];
const RULES = ['/queue/>', '/topic/>', '/user/queue/>'].map((match) => ({ match, read: ALL, write: ALL }));

export type VisitorQuota = Omit<QuotaEntry, 'group'>;

/** Visitors may use any destination. They have no rates unless `quota` gives some, and the group `gold` has no quota. */
export function withQuota(quota: VisitorQuota, config: Config = {}): Config {
  const gold = { group: 'gold', ...Object.fromEntries(Object.keys(quota).map((field) => [field, -1])) };
  const quotas = [{ group: 'visitors', ...NO_RATES, ...quota }, gold];
  return { ...guarded({ anonymous: true, rules: RULES, quotas }), ...config };
}

export const worldWithQuota = (quota: VisitorQuota, config?: Config) => World.open(withQuota(quota, config));

/** A visitor with a token. */
export const visit = async (world: World, user = 'ann', fields: Fields = {}) =>
  world.connect({ ...(await as(user)), 'client-id': 'page', ...fields });

export const durable = (name: string) => ({ id: name, 'activemq.subscriptionName': name, ack: 'client-individual' });

/** For `rejects.toMatchObject`. */
export const overQuota = (field: string) => refused('quota-exceeded', `quota ${field},`);

/** For `toMatchObject`: a RECEIPT that refuses its frame. */
export const declined = (code: string, words = '') => ({
  command: 'RECEIPT',
  headers: { refused: code, message: expect.stringContaining(words) },
});

export const refusalIn = async (receipt: Promise<{ headers: Record<string, string> }>) =>
  (await receipt).headers.refused;

export const loggedReasons = ({ log }: World) =>
  log.lines.filter(({ msg }) => msg === 'refused').map(({ reason }) => reason);

/** For when every client has gone. */
export async function expectAllGivenBack(world: World): Promise<void> {
  await world.advance(10_000);
  for (const { context, all } of new Set([world.connections, world.engine.connections])) {
    const { memory, users } = context;
    expect(users.visitors).toEqual({ connections: 0, heldBytes: 0, anonymousBytes: 0 });
    const pools = [memory.clients, memory.subscriptions, memory.inFlight, memory.caches].map(({ bytes }) => bytes);
    expect([...pools, memory.connections, all.size]).toEqual([0, 0, 0, 0, 0, 0]);
  }
  expect([...world.leader.connections(), ...world.engine.topics.byName.keys()]).toEqual([]);
}
