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

export async function tokenLogin(user: string, groups: string[] = []): Promise<Headers> {
  const token = new SignJWT({ groups }).setProtectedHeader({ alg: 'HS256' }).setSubject(user).setExpirationTime('1h');
  return { passcode: await token.sign(Buffer.from(SECRET)) };
}

/** A broker that wants tokens and has `otherRules` for other people, and a login that its rules let do anything. */
export async function withTokens(otherRules: number): Promise<{ config: Config; connectHeaders: Headers }> {
  const rule = (match: string, group: string) => ({ match, read: [group], write: [group] });
  const rules = [
    ...numbered(otherRules, (team) => rule(`/queue/team${team}.>`, `team${team}`)),
    ...['/queue/>', '/topic/>', '/user/topic/>'].map((match) => rule(match, 'services')),
  ];
  return {
    config: { auth: { jwt: { secret: SECRET }, rules } },
    connectHeaders: await tokenLogin('shop', ['services']),
  };
}
