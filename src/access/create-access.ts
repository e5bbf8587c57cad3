import type { AuthSettings, Settings } from '../config/settings.ts';
import type { Address } from '../names/address.ts';
import type { Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Access, Credentials } from './access.ts';
import { ADMINS, ANONYMOUS_GROUPS } from './groups.ts';
import type { Identity } from './identity.ts';
import { Passwords } from './passwords.ts';
import { NO_QUOTA, type Quota, Quotas } from './quotas.ts';
import { Rules } from './rules.ts';
import type { Tokens } from './tokens.ts';

const BEARER = /^Bearer +(.*)$/i;
// A JSON header in base64url, then two more parts.
const TOKEN = /^e[wy][\w-]{8,}\.[\w-]+\.[\w-]*$/;
const NO_ONE: Identity = { user: undefined, groups: ANONYMOUS_GROUPS, isVisitor: true, expiresAt: undefined };

/** With no `auth`, anyone may do anything. The listeners keep such a broker to this machine. */
const OPEN: Access = {
  logIn: ({ login }) => ({ user: login || undefined, groups: [], expiresAt: undefined }),
  renew: (identity) => identity,
  recheck: (identity) => identity,
  mayRead: () => true,
  mayWrite: () => true,
  isAdmin: () => true,
  isVisitor: () => false,
  quotaOf: () => NO_QUOTA,
};

/** `previous` is the one that a reload replaces. */
export async function createAccess({ auth }: Pick<Settings, 'auth'>, clock: Clock, previous?: Access): Promise<Access> {
  if (!auth) return OPEN;
  if (!auth.jwt) return new GuardedAccess(auth, undefined, clock);
  const { Tokens } = await import('./tokens.ts');
  const previousTokens = previous instanceof GuardedAccess ? previous.tokens : undefined;
  return new GuardedAccess(auth, await Tokens.load(auth.jwt, groupsInUse(auth), clock, previousTokens), clock);
}

function groupsInUse({ rules, quotas }: AuthSettings): Set<string> {
  return new Set([...rules.flatMap(({ read, write }) => [...read, ...write]), ...quotas.map(({ group }) => group)]);
}

class GuardedAccess implements Access {
  private readonly passwords: Passwords;
  private readonly rules: Rules;
  private readonly quotas: Quotas;

  constructor(
    private readonly auth: AuthSettings,
    readonly tokens: Tokens | undefined,
    clock: Clock,
  ) {
    this.passwords = new Passwords(auth.users, clock);
    this.rules = new Rules(auth.rules);
    this.quotas = new Quotas(auth.quotas);
  }

  logIn({ login = '', passcode = '', authorization = '', remoteAddress }: Credentials): Identity | Promise<Identity> {
    const bearer = BEARER.exec(authorization)?.[1];
    if (bearer !== undefined) return this.logInWithToken(bearer);
    if (this.tokens && TOKEN.test(passcode)) return this.logInWithToken(passcode);
    if (login || passcode) return this.passwords.logIn(login, passcode, remoteAddress);
    if (this.auth.anonymous && !authorization) return NO_ONE;
    const ways = this.tokens
      ? 'login and passcode, or a token as passcode or Authorization:Bearer'
      : 'login and passcode';
    throw new StompError('login-failed', `This broker needs credentials. Send ${ways}.`);
  }

  async renew({ user }: Identity, token: string): Promise<Identity> {
    const renewed = await this.logInWithToken(token);
    if (renewed.user === user) return renewed;
    throw new StompError('login-failed', 'The new token is for another user. Connect again to change user.');
  }

  recheck(identity: Identity): Identity | undefined {
    if (identity.user === undefined) return this.auth.anonymous ? NO_ONE : undefined;
    const configured = this.passwords.identityOf(identity.user);
    if (this.tokens && identity.basis === this.tokens.basis) return configured ? undefined : identity;
    return configured?.basis === identity.basis ? configured : undefined;
  }

  mayRead({ groups }: Identity, address: Address): boolean {
    return this.rules.mayRead(groups, address);
  }

  mayWrite({ groups }: Identity, address: Address): boolean {
    return this.rules.mayWrite(groups, address);
  }

  isAdmin({ groups }: Identity): boolean {
    return groups.includes(ADMINS);
  }

  isVisitor({ isVisitor = false }: Identity): boolean {
    return isVisitor;
  }

  quotaOf(identity: Identity): Quota {
    return this.quotas.of(identity);
  }

  private logInWithToken(token: string): Promise<Identity> {
    if (this.tokens) return this.tokens.logIn(token.trim()).then((identity) => this.unlessConfigured(identity));
    throw new StompError('login-failed', 'This broker takes no tokens. Send login and passcode, or set auth.jwt.');
  }

  /** Inboxes and durable subscriptions go by name, so whoever signed up under a service's name would get the service's. */
  private unlessConfigured(identity: Identity): Identity {
    if (!this.passwords.identityOf(identity.user as string)) return identity;
    const problem = 'The token was refused: its "sub" claim is the name of a user in auth.users';
    throw new StompError('login-failed', `${problem}. Log in with that user's password, or rename one of them.`);
  }
}
