// The broker's config for a plan, and the logins that it accepts.
import type { Headers } from '../../bench/stomp/frame.ts';
import { SECRET, sign } from '../access/support.ts';
import { HANG_MS } from '../support/process.ts';
import { patternOf, visitorName } from './frames.ts';
import type { Plan, Role } from './plan.ts';

const PASSWORD = 'a password for the overload run';
const SERVICES = 4;

export const BYSTANDER = { login: 'bystander', passcode: PASSWORD };
export const ADMIN_AUTHORIZATION = `Basic ${btoa(`admin:${PASSWORD}`)}`;

export async function loginOf(role: Role, user: number): Promise<Headers> {
  if (role === 'anonymous') return {};
  if (role === 'service') return { login: `service-${user % SERVICES}`, passcode: PASSWORD };
  return { passcode: await sign({ sub: visitorName(user) }) };
}

export function configOf({ limits, families }: Plan, minFreeDiskBytes: number) {
  const user = (name: string, ...groups: string[]) => ({ name, password: PASSWORD, groups });
  const rule = (match: string, ...groups: string[]) => ({ match, read: groups, write: groups });
  const shared = ['/queue/load.>', '/topic/load.>', '/topic/VirtualTopic.>', '/queue/Consumer.>'];
  return {
    // A busy machine must not be the reason for a refusal.
    limits: { ...limits, minFreeDiskBytes, connectTimeout: HANG_MS },
    auth: {
      users: [
        user('admin', 'admins'),
        user(BYSTANDER.login, 'bystanders'),
        ...Array.from({ length: SERVICES }, (_, index) => user(`service-${index}`)),
      ],
      jwt: { secret: SECRET },
      anonymous: true,
      rules: [
        ...['/queue/bystander.>', '/topic/bystander'].map((match) => rule(match, 'bystanders')),
        ...shared.map((match) => rule(match, 'everyone', 'anonymous')),
        ...['/user/queue/>', '/user/topic/>'].map((match) => ({ match, write: ['everyone'] })),
      ],
    },
    destinations: families
      .filter(({ kind }) => !kind.startsWith('temp'))
      .map((family) => ({
        match: patternOf(family),
        maxMessages: family.maxMessages,
        redelivery: { maximumRedeliveries: 1, initialRedeliveryDelay: 100 },
        deadLetter: { processExpired: family.processExpired },
        ...(family.history > 0 && { history: { messages: family.history } }),
      })),
  };
}
