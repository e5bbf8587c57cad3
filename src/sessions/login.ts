import type { Identity } from '../access/access.ts';
import { Sender } from '../core/messages/sender.ts';
import type { Declared } from '../policy/declared.ts';
import type { Alarm } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import { QuotaAccount } from './quota-account.ts';
import type { Session } from './session.ts';

// The wall clock may jump, so a token's end is looked at this often.
const LONGEST_SLEEP_MS = 60_000;

/** Who a connection is, for as long as its token and the config allow. */
export class Login {
  readonly sender: Sender;
  readonly account: QuotaAccount;
  readonly connectedAt: number;
  /** What it keeps of the CONNECT and its URL. */
  readonly heldBytes: number;
  private alarm: Alarm | undefined = undefined;

  constructor(
    private readonly session: Session,
    public identity: Identity,
    readonly clientId: string | undefined,
    readonly declared: Declared | undefined,
  ) {
    const { core, link } = session;
    const texts = [identity.user, clientId, link.query, ...identity.groups];
    this.heldBytes = texts.reduce((sum, text = '') => sum + 2 * text.length, 0);
    this.account = new QuotaAccount(core, identity, core.access);
    try {
      this.account.checkMemory(this.heldBytes);
      this.account.connect(core.mostConnections);
    } catch (error) {
      this.account.close();
      throw error;
    }
    this.account.hold(this.heldBytes);
    core.memory.subscriptions.charge(this.heldBytes);
    this.sender = new Sender(session.id, identity.user, this.account);
    this.connectedAt = session.core.clock.now();
    this.watchExpiry();
  }

  async renew(token: string): Promise<void> {
    const { session } = this;
    try {
      this.identity = await session.core.access.renew(this.identity, token);
    } catch (error) {
      // An ERROR would end a connection whose old token is still good.
      const mayPass = error instanceof StompError && error.code === 'login-unavailable';
      if (!mayPass || session.takesRefusalsInReceipts) throw error;
      const details = { code: error.code, connection: session.id, user: this.identity.user };
      session.core.refusals.note(error.message, session.link.remoteAddress, details);
      return;
    }
    if (!session.isOpen) return;
    this.watchExpiry();
    this.recheck();
  }

  /** Applies the config and the token as they are now. */
  recheck(): void {
    const { session } = this;
    if (!session.isOpen) return;
    const identity = session.core.access.recheck(this.identity);
    this.identity = identity ?? this.identity;
    this.account.apply(this.identity, session.core.access);
    session.intake.applyLimits();
    session.addressing.forgetRights();
    const refusal = identity
      ? session.subscriptions.refusal()
      : new StompError('login-failed', 'This login is no longer valid. Connect again with current credentials.');
    if (refusal) session.refuse(refusal, undefined, 'by-broker');
  }

  /** Call this last, when the connection has given back all else. */
  end(): void {
    this.alarm?.cancel();
    this.account.close();
    this.session.core.memory.subscriptions.charge(-this.heldBytes);
  }

  private watchExpiry(): void {
    const { clock } = this.session.core;
    const { expiresAt } = this.identity;
    this.alarm?.cancel();
    if (expiresAt === undefined) return;
    this.alarm = clock.after(Math.max(0, Math.min(expiresAt - clock.now(), LONGEST_SLEEP_MS)), () => {
      if (clock.now() < expiresAt) return this.watchExpiry();
      const message = 'The token has expired. Connect with a new one, or next time send one to /auth/renew first.';
      this.session.refuse(new StompError('token-expired', message));
    });
  }
}
