import { type Identity, memoryBytesOf } from '../access/identity.ts';
import type { RetryOverrides } from '../policy/retry-overrides.ts';
import type { Alarm } from '../runtime/clock.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { RefusalLog } from '../runtime/refusal-log.ts';
import type { ConnectRequest } from './connect.ts';
import type { ConnectionContext } from './context.ts';
import { QuotaAccount } from './quota-account.ts';

// The wall clock may jump, so a token's end is looked at this often.
const LONGEST_SLEEP_MS = 60_000;

/** Who a connection is, for as long as its token and the config allow, and what it takes of that user's quota. */
export class Login {
  readonly account: QuotaAccount;
  readonly clientId: string | undefined;
  readonly retryOverrides: RetryOverrides | undefined;
  readonly connectedAt: number;
  /** What it keeps of the CONNECT and its URL, and of the token. */
  heldBytes: number;
  private alarm: Alarm | undefined = undefined;

  /** Throws if the user may have no more connections. */
  constructor(
    private readonly context: ConnectionContext,
    public identity: Identity,
    { clientId, retryOverrides }: ConnectRequest,
    query: string,
    private readonly connection: { refuse(error: StompError): void },
  ) {
    this.heldBytes = memoryBytesOf(identity) + 2 * ((clientId?.length ?? 0) + query.length);
    this.account = new QuotaAccount(context, identity, context.access);
    try {
      this.account.checkMemory(this.heldBytes);
      this.account.connect(Math.min(context.limits.maxConnections, context.maxSockets));
    } catch (error) {
      this.account.close();
      throw error;
    }
    this.account.hold(this.heldBytes);
    context.memory.subscriptions.charge(this.heldBytes);
    this.clientId = clientId;
    this.retryOverrides = retryOverrides;
    this.connectedAt = context.clock.now();
    this.watchExpiry();
    logIgnoredClaims(context.refusals, identity);
  }

  /** For the identity of a newer token. Throws if the user has no room for its claims. */
  renew(identity: Identity): void {
    const moreBytes = memoryBytesOf(identity) - memoryBytesOf(this.identity);
    if (moreBytes > 0) this.account.checkMemory(moreBytes);
    this.setIdentity(identity);
    this.watchExpiry();
  }

  /** Applies the config as it is now, and returns whether that still lets this user in. */
  recheck(): boolean {
    const { access } = this.context;
    const identity = access.recheck(this.identity);
    if (identity) this.setIdentity(identity);
    this.account.apply(this.identity, access);
    return identity !== undefined;
  }

  /** Call this last, when the connection has given back all else. */
  end(): void {
    this.alarm?.cancel();
    this.account.close();
    this.context.memory.subscriptions.charge(-this.heldBytes);
  }

  private setIdentity(identity: Identity): void {
    const moreBytes = memoryBytesOf(identity) - memoryBytesOf(this.identity);
    this.identity = identity;
    this.heldBytes += moreBytes;
    this.account.hold(moreBytes);
    this.context.memory.subscriptions.charge(moreBytes);
    logIgnoredClaims(this.context.refusals, identity);
  }

  private watchExpiry(): void {
    const { clock, endings } = this.context;
    const { expiresAt } = this.identity;
    this.alarm?.cancel();
    if (expiresAt === undefined) return;
    this.alarm = clock.after(Math.max(0, Math.min(expiresAt - clock.now(), LONGEST_SLEEP_MS)), () => {
      if (clock.now() < expiresAt) return this.watchExpiry();
      const message = 'The token has expired. Connect with a new one, or next time send one to /auth/renew first.';
      endings.run(
        () => this.identity.expiresAt === expiresAt && this.connection.refuse(new StompError('token-expired', message)),
      );
    });
  }
}

/** Tells the operator, since the client learns only that some destination is forbidden. */
export function logIgnoredClaims(refusals: RefusalLog, { user, ignoredClaims = [] }: Identity): void {
  for (const claim of ignoredClaims) {
    const reason = `A value of the token's claim ${quote(claim)} grants nothing. Give an integer, or text with none of . , * > # ? or white space.`;
    refusals.note(reason, undefined, { user });
  }
}
