import type { IncomingMessage } from 'node:http';
import type { Access, Credentials } from '../access/access.ts';
import type { Identity } from '../access/identity.ts';
import { quote, StompError } from '../runtime/errors.ts';
import { forwardedRequests } from '../transports/forwarded-requests.ts';
import { clientAddress } from '../transports/guards.ts';
import type { AdminBrokerView } from './context.ts';

const BASIC = /^Basic +(\S*)$/i;

export function logIn(access: Access, request: IncomingMessage): Identity | Promise<Identity> {
  return forwardedRequests.get(request)?.login?.identity ?? access.logIn(credentialsOf(request));
}

export function requireAdmin(access: Access, identity: Identity): void {
  if (access.isAdmin(identity)) return;
  if (identity.user === undefined) throw new StompError('login-failed', 'This needs a login. Send credentials.');
  throw new StompError('forbidden', `${quote(identity.user)} is not in the group admins. Log in as a user who is.`);
}

/** For a long request, during which its token may expire or a reload may take away its rights. */
export function checkStillAdmin(
  { access, clock }: Pick<AdminBrokerView, 'access' | 'clock'>,
  identity: Identity,
): void {
  const current = (identity.expiresAt ?? Infinity) > clock.now() && access.recheck(identity);
  if (!current)
    throw new StompError('login-failed', 'This login is no longer valid. Ask again with current credentials.');
  requireAdmin(access, current);
}

function credentialsOf(request: IncomingMessage): Credentials {
  const { authorization = '' } = request.headers;
  const remoteAddress = clientAddress(request);
  const basic = BASIC.exec(authorization)?.[1];
  if (basic === undefined) return { authorization, remoteAddress };
  const [login, ...passcode] = Buffer.from(basic, 'base64').toString().split(':');
  return { login, passcode: passcode.join(':'), remoteAddress };
}
