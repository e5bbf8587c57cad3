import { randomBytes } from 'node:crypto';
import { SignJWT } from 'jose';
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

export async function tokenLogin(user: string, claims = {}): Promise<Headers> {
  const token = new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).setSubject(user).setExpirationTime('1h');
  return { passcode: await token.sign(Buffer.from(SECRET)) };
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
