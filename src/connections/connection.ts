import type { Access } from '../access/access.ts';
import type { Identity } from '../access/identity.ts';
import type { Frame, Headers, Version } from '../frames/frame.ts';
import type { RetryOverrides } from '../policy/retry-overrides.ts';
import { StompError } from '../runtime/errors.ts';
import { BaseConnection } from './base-connection.ts';
import type { ConnectRequest } from './connect.ts';
import { agreeVersion, connectedFrame, isConnect, readConnect } from './connect.ts';
import type { ConnectionContext } from './context.ts';
import { notConnected } from './errors.ts';
import type { HeartBeatTarget } from './heart-beats.ts';
import { HeartBeats } from './heart-beats.ts';
import type { Ending, Link, LinkListener } from './link.ts';
import { Login } from './login.ts';
import type { QuotaAccount } from './quota-account.ts';
import type { Client, SessionPort } from './session-port.ts';

const RENEWAL = '/auth/renew';
// A user who is being slowed waits for CONNECTED too, but never for as long as the usual connectTimeout.
const LONGEST_LOGIN_WAIT_MS = 1000;

/** What a connection tells the set of all connections. */
export interface Registry<Session extends SessionPort> {
  /** It has logged in. */
  openSession(connection: Connection<Session> & Client): Session;
  ended(connection: Connection<Session>): void;
  /** It has ended, and its link has closed. */
  forget(connection: Connection<Session>): void;
}

/**
 * One client, from its first byte to its close. It handles CONNECT, a token's renewal and DISCONNECT itself, and gives
 * every other frame to its session. It knows nothing of the store but when a write is done.
 */
export class Connection<Session extends SessionPort = SessionPort>
  extends BaseConnection<Session>
  implements LinkListener, HeartBeatTarget
{
  /** Undefined until the CONNECT has been accepted. */
  login: Login | undefined = undefined;
  private readonly heartBeats: HeartBeats;
  private isLinkClosed = false;

  constructor(
    id: string,
    readonly link: Link,
    context: ConnectionContext,
    private readonly registry: Registry<Session>,
  ) {
    super(id, context);
    this.heartBeats = new HeartBeats(context, link, this);
  }

  get identity(): Identity | undefined {
    return this.login?.identity;
  }

  get account(): QuotaAccount | undefined {
    return this.login?.account;
  }

  get clientId(): string | undefined {
    return this.login?.clientId;
  }

  get retryOverrides(): RetryOverrides | undefined {
    return this.login?.retryOverrides;
  }

  get access(): Access {
    return this.context.access;
  }

  get isReading(): boolean {
    return this.frameLoop.isReading;
  }

  /** One that has ended may still hold frames that its client is not reading. */
  get heldBytes(): number {
    if (!this.isOpen) return this.pendingBytes;
    return this.pendingBytes + this.frameLoop.heldBytes + (this.login?.heldBytes ?? 0) + (this.session?.heldBytes ?? 0);
  }

  // What the link reports.

  beginRead(bytes: number): void {
    this.frameLoop.throttle.beginRead(bytes);
  }

  addToRead(bytes: number): void {
    this.frameLoop.throttle.addToRead(bytes);
  }

  receive(bytes: Buffer): void {
    this.heartBeats.received();
    this.frameLoop.receive(bytes);
  }

  endRead(): void {
    this.frameLoop.endRead();
  }

  receivePong(isNew: boolean): void {
    this.heartBeats.answeredPing();
    if (isNew) this.session?.pingAnswered();
  }

  inputEnded(how: Ending): void {
    this.frameLoop.finish(how);
  }

  drained(): void {
    this.session?.drained();
  }

  closed(how: Ending): void {
    this.isLinkClosed = true;
    if (this.isOpen) this.frameLoop.finish(how);
    else this.deregister();
  }

  // What the frame loop asks.

  handleFrame(frame: Frame): Promise<void> | undefined {
    const { command, headers } = frame;
    const { login, session } = this;
    if (isConnect(command)) return this.connect(headers);
    if (!login || !session) throw notConnected(command);
    if (command === 'SEND' && headers.get('destination') === RENEWAL) return this.renew(login, frame);
    if (command !== 'DISCONNECT') return session.handleFrame(frame);
    // STOMP 1.2, "DISCONNECT": its RECEIPT tells the client that it may close. So it waits until the unacknowledged
    // messages are back in their queues, on disk.
    this.end('orderly', undefined, headers);
    return undefined;
  }

  setPaused(isPaused: boolean): void {
    // Time in which the socket was not read is not the client's silence.
    this.heartBeats.received();
    if (isPaused) this.link.pause();
    else this.link.resume();
  }

  // What the broker asks.

  /** Applies the config and the token as they are now. If the authorizer must be asked, it gives a promise for that. */
  recheck(): Promise<unknown> | undefined {
    if (!this.isOpen || !this.login) return undefined;
    const isLetIn = this.login.recheck();
    this.frameLoop.setLimits(this.context.limits);
    const refusal = isLetIn
      ? this.session?.recheckRights()
      : new StompError('login-failed', 'This login is no longer valid. Connect again with current credentials.');
    if (refusal) this.refuse(refusal, undefined, 'by-broker');
    return this.access.authorizer && this.session?.recheckGrants();
  }

  override end(how: Ending, lastFrame?: string, toConfirm?: Headers): void {
    if (!this.isOpen) return;
    super.end(how, lastFrame, toConfirm);
    if (this.isLinkClosed) this.deregister();
  }

  protected release(): void {
    this.login?.end();
    this.registry.ended(this);
  }

  private connect(headers: Headers): Promise<void> | undefined {
    if (this.version) throw new StompError('already-connected', 'CONNECT came twice. Open a new connection instead.');
    const version = agreeVersion(headers.get('accept-version'));
    this.version = version;
    this.frameLoop.setVersion(version);
    const request = readConnect(headers, version, this.link);
    const turn = this.context.openings.wait();
    return turn ? turn.then(() => this.logIn(request)) : this.logIn(request);
  }

  private logIn(request: ConnectRequest): Promise<void> | undefined {
    if (!this.isOpen) return undefined;
    const { access } = this.context;
    const identity = access.logIn(request.credentials);
    if (identity instanceof Promise) return identity.then((checked) => this.admit(request, checked, access));
    return this.admit(request, identity, access);
  }

  private admit(request: ConnectRequest, identity: Identity, checkedBy: Access): Promise<void> | undefined {
    const { context, link } = this;
    if (!this.isOpen) return undefined;
    link.admit();
    this.login = new Login(context, identity, request, link.query, this);
    this.takesRefusalsInReceipts = request.takesRefusalsInReceipts;
    // With a version and a login, it has all that a Client has.
    this.session = this.registry.openSession(this as this & Client);
    this.frameLoop.setLimits(this.context.limits);
    // A reload may have come while the password was being checked.
    if (context.access !== checkedBy) this.recheck();
    const waitMs = Math.min(this.login.account.reserveWork('logins'), LONGEST_LOGIN_WAIT_MS);
    if (waitMs === 0) return this.sendConnected(request);
    return new Promise<void>((resolve) => context.clock.after(waitMs, resolve)).then(() => this.sendConnected(request));
  }

  private sendConnected(request: ConnectRequest): undefined {
    if (!this.isOpen) return;
    // The pong to this ping comes before any SUBSCRIBE, and tells `AutoAck` that this client answers pings.
    this.link.ping?.();
    this.link.send(connectedFrame(request, this.version as Version, this.id));
    this.heartBeats.start(request.sendEveryMs, request.expectEveryMs);
  }

  private async renew(login: Login, { headers, body }: Frame): Promise<void> {
    try {
      const identity = await this.context.access.renew(login.identity, body.toString());
      if (!this.isOpen) return;
      login.renew(identity);
      await this.recheck();
    } catch (error) {
      // An ERROR would end a connection whose old token is still good.
      const mayPass = error instanceof StompError && error.code === 'login-unavailable';
      if (!mayPass || this.takesRefusalsInReceipts) throw error;
      this.log(error);
    }
    if (this.isOpen) this.confirm(headers);
  }

  private deregister(): void {
    this.heartBeats.stop();
    this.registry.forget(this);
  }
}
