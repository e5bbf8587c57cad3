import type { Action, AuthSettings, Settings } from '../config/settings.ts';
import { type Address, isAdvisory } from '../names/address.ts';
import type { Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Access, Credentials } from './access.ts';
import { Authorizer, type Question } from './authorizer.ts';
import { withSegments } from './claims.ts';
import { ADMINS, ANONYMOUS_GROUPS } from './groups.ts';
import type { Identity } from './identity.ts';
import { Passwords } from './passwords.ts';
import { NO_QUOTA, type Quota, Quotas } from './quotas.ts';
import { Rules } from './rules.ts';
import type { Tokens } from './tokens.ts';

const BEARER = /^Bearer +(.*)$/i;
// A JSON header in base64url, then two more parts.
const TOKEN = /^e[wy][\w-]{8,}\.[\w-]+\.[\w-]*$/;
/** While the config uses no claims, short ones are still kept, in case a reload starts to. */
const LONGEST_UNUSED_CLAIMS = 1024;
const NO_ONE: Identity = { user: undefined, groups: ANONYMOUS_GROUPS, isVisitor: true, expiresAt: undefined };

/** With no `auth`, anyone may do anything. The listeners keep such a broker to this machine. */
const OPEN: Access = {
  logIn: ({ login }) => ({ user: login || undefined, groups: [], expiresAt: undefined }),
  renew: (identity) => identity,
  recheck: (identity) => identity,
  mayRead: () => true,
  mayWrite: (_, address) => !isAdvisory(address),
  questionsAbout: () => undefined,
  isAdmin: () => true,
  isVisitor: () => false,
  quotaOf: () => NO_QUOTA,
};

/** `previous` is the one that a reload replaces. */
export async function createAccess({ auth }: Pick<Settings, 'auth'>, clock: Clock, previous?: Access): Promise<Access> {
  if (!auth) return OPEN;
  const running = previous instanceof GuardedAccess ? previous : undefined;
  const authorizer = authorizerFor(auth, clock, running?.authorizer);
  if (!auth.jwt) return new GuardedAccess(auth, undefined, authorizer, clock);
  const { Tokens } = await import('./tokens.ts');
  return new GuardedAccess(
    auth,
    await Tokens.load(auth.jwt, groupsInUse(auth), clock, running?.tokens),
    authorizer,
    clock,
  );
}

/** For clients that have logged in at an edge: it judges them by that edge's rules and quotas, and lets no one in. */
export function accessByRules(
  rules: Pick<AuthSettings, 'rules' | 'quotas' | 'authorize'> | undefined,
  clock: Clock,
  previous?: Access,
): Access {
  if (!rules) return OPEN;
  const auth = { ...rules, users: [], anonymous: false };
  return new GuardedAccess(auth, undefined, authorizerFor(auth, clock, previous?.authorizer), clock);
}

/** A reload that names the same application keeps its answers, so that it is not asked about every subscription at once. */
function authorizerFor(
  { authorize }: AuthSettings,
  clock: Clock,
  running: Authorizer | undefined,
): Authorizer | undefined {
  if (!authorize) return undefined;
  const { url, secret } = authorize;
  return running?.application.url === url && running.application.secret === secret
    ? running
    : new Authorizer({ url, secret }, clock);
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
    readonly authorizer: Authorizer | undefined,
    clock: Clock,
  ) {
    this.passwords = new Passwords(auth.users, clock);
    this.rules = new Rules(auth);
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
    if (this.tokens && identity.basis === this.tokens.basis)
      return configured ? undefined : withSegments(identity, this.rules.claimNames);
    return configured?.basis === identity.basis ? configured : undefined;
  }

  mayRead(identity: Identity, address: Address): boolean {
    return this.rules.allow(identity, 'read', address);
  }

  mayWrite(identity: Identity, address: Address): boolean {
    return this.rules.allow(identity, 'write', address);
  }

  questionsAbout(identity: Identity, action: Action, address: Address): Question[] | undefined {
    const { authorizer } = this;
    // A token's claims may have been dropped before a reload added the authorizer, which would then judge without them.
    const lacksClaims = identity.claims === undefined && identity.isVisitor && identity.user !== undefined;
    if (!authorizer || lacksClaims) return undefined;
    return this.rules
      .toAuthorize(identity, action, address)
      ?.map(({ full }) => authorizer.question(identity, action, full));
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
    if (this.tokens)
      return this.tokens.logIn(token.trim()).then((identity) => this.withClaimsInUse(this.unlessConfigured(identity)));
    throw new StompError('login-failed', 'This broker takes no tokens. Send login and passcode, or set auth.jwt.');
  }

  private withClaimsInUse(identity: Identity): Identity {
    const { claimNames } = this.rules;
    if (claimNames.size > 0 || this.authorizer) return withSegments(identity, claimNames);
    return (identity.claims as string).length > LONGEST_UNUSED_CLAIMS ? { ...identity, claims: undefined } : identity;
  }

  /** Inboxes and durable subscriptions go by name, so whoever signed up under a service's name would get the service's. */
  private unlessConfigured(identity: Identity): Identity {
    if (!this.passwords.identityOf(identity.user as string)) return identity;
    const problem = 'The token was refused: its "sub" claim is the name of a user in auth.users';
    throw new StompError('login-failed', `${problem}. Log in with that user's password, or rename one of them.`);
  }
}
