import { createHmac, randomBytes } from 'node:crypto';
import type { Config } from '../../src/config/config.ts';
import type { Load } from '../load/load.ts';
import type { Headers } from '../stomp/frame.ts';

const SECRET = randomBytes(32).toString('hex');

export function numbered<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** Makes each consumer a durable subscriber. */
export const durable: Partial<Load> = {
  consumerLogin: (consumer) => ({ 'client-id': `client-${consumer}` }),
  subscribeHeaders: () => ({ 'activemq.subscriptionName': 'bench' }),
};

/** An HS256 token for an hour. Signing through WebCrypto, as jose does, would take much of a large crowd's run. */
export async function tokenLogin(user: string, claims = {}): Promise<Headers> {
  const parts = [{ alg: 'HS256' }, { ...claims, sub: user, exp: Math.floor(Date.now() / 1000) + 3600 }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return { passcode: `${signed}.${createHmac('sha256', SECRET).update(signed).digest('base64url')}` };
}

/**
 * A broker that takes tokens and has `otherRules` for other people, and a login that its rules let do anything.
 * That is a configured user's, since a token's would have a visitor's quota.
 */
export function withAuth(otherRules: number): { config: Config; connectHeaders: Headers } {
  const rule = (match: string, group: string) => ({ match, read: [group], write: [group] });
  const rules = [
    ...numbered(otherRules, (team) => rule(`/queue/team${team}.>`, `team${team}`)),
    ...['/queue/>', '/topic/>', '/user/queue/>', '/user/topic/>'].map((match) => rule(match, 'services')),
    { match: '/topic/news.>', read: ['everyone'] },
    { match: '/queue/feedback', write: ['everyone'] },
  ];
  return {
    config: {
      auth: { users: [{ name: 'shop', password: SECRET, groups: ['services'] }], jwt: { secret: SECRET }, rules },
    },
    connectHeaders: { login: 'shop', passcode: SECRET },
  };
}

/** Each consumer selects its own share of the messages. */
export function partitioned(consumers: number): Partial<Load> {
  return {
    consumers,
    copies: 1,
    sendHeaders: (message) => ({ part: message % consumers, region: 'eu-west' }),
    subscribeHeaders: (consumer) => ({ selector: `region LIKE 'eu-%' AND part = ${consumer}` }),
  };
}
