import type { Access } from '../access/access.ts';
import type { Identity } from '../access/identity.ts';
import type { Frame, Headers, Version } from '../frames/frame.ts';
import { receiptFrame, writeFrame, writeHeaders } from '../frames/headers.ts';
import { XA } from '../names/address.ts';
import type { RetryOverrides } from '../policy/retry-overrides.ts';
import type { ErrorCode } from '../runtime/errors.ts';
import { StompError } from '../runtime/errors.ts';
import type { ConnectRequest } from './connect.ts';
import { agreeVersion, connectedFrame, isConnect, readConnect } from './connect.ts';
import type { ConnectionContext } from './context.ts';
import { endingFor, errorFrame, mayGoInReceipt, notConnected } from './errors.ts';
import type { FrameHandler } from './frame-loop.ts';
import { FrameLoop } from './frame-loop.ts';
import type { HeartBeatTarget } from './heart-beats.ts';
import { HeartBeats } from './heart-beats.ts';
import type { Ending, Link, LinkListener } from './link.ts';
import { Login } from './login.ts';
import type { Lookahead } from './lookahead.ts';
import type { QuotaAccount } from './quota-account.ts';
import { logRefusal } from './quota-account.ts';
import type { Client, SessionPort } from './session-port.ts';

const RENEWAL = '/auth/renew';
const MOST_OWED_RECEIPTS = 16_384;
// A user who is being slowed waits for CONNECTED too, but never for as long as the usual connectTimeout.
const LONGEST_LOGIN_WAIT_MS = 1000;
const IN_TRANSACTION = new Set(['SEND', 'ACK', 'NACK']);
const UNREADABLE = new Set<ErrorCode>(['bad-frame', 'unknown-command', 'not-connected']);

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
  implements LinkListener, FrameHandler, HeartBeatTarget
{
  /** Until it has ended. It may be a while longer before its link is closed. */
  isOpen = true;
  version: Version | undefined = undefined;
  /** Both are undefined until the CONNECT has been accepted. */
  login: Login | undefined = undefined;
  session: Session | undefined = undefined;
  private readonly frameLoop: FrameLoop;
  private readonly heartBeats: HeartBeats;
  private takesRefusalsInReceipts = false;
  private owedReceipts = 0;
  private isLinkClosed = false;

  constructor(
    readonly id: string,
    readonly link: Link,
    private readonly context: ConnectionContext,
    private readonly registry: Registry<Session>,
  ) {
    this.frameLoop = new FrameLoop(context, this);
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

  get uptime(): number {
    return this.frameLoop.throttle.uptime;
  }

  get isReading(): boolean {
    return this.frameLoop.isReading;
  }

  get lookahead(): Lookahead | undefined {
    return this.frameLoop.lookahead;
  }

  get owesTooManyReceipts(): boolean {
    return this.owedReceipts >= MOST_OWED_RECEIPTS;
  }

  /** What it has yet to be sent, in bytes. */
  get pendingBytes(): number {
    return this.link.pendingBytes + (this.session?.bufferedBytes ?? 0);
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

  isFree(frame: Frame): boolean {
    return this.session?.isSettling(frame) ?? false;
  }

  mustWaitForRoom(frame: Frame, isFirst: boolean): boolean {
    return this.session?.mustWaitForRoom(frame, isFirst) ?? false;
  }

  whenRoom(task: () => void): void {
    this.session?.whenRoom(task);
  }

  setPaused(isPaused: boolean): void {
    // Time in which the socket was not read is not the client's silence.
    this.heartBeats.received();
    if (isPaused) this.link.pause();
    else this.link.resume();
  }

  /** Answers with a RECEIPT if the client connected with `refusals:receipt` and can be told so, or else with an ERROR. */
  refuseFrame(error: StompError, { command, headers }: Pick<Frame, 'command' | 'headers'>): void {
    const { session } = this;
    const transaction = headers.get('transaction');
    const endsTransaction = command === 'COMMIT' || (command === 'SEND' && headers.get('destination') === XA.prepare);
    if (!this.isOpen) return;
    if (!session || !mayGoInReceipt(error)) {
      this.refuse(error, headers);
    } else if (!this.takesRefusalsInReceipts) {
      this.refuseInput(error, headers);
    } else if (!endsTransaction && IN_TRANSACTION.has(command) && session.doomTransaction(transaction, error)) {
      this.refuseInReceipt(error, headers);
    } else if (headers.has('receipt')) {
      if (endsTransaction) session.refuseTransaction(transaction, error);
      this.refuseInReceipt(error, headers);
    } else {
      this.refuseInput(error, headers);
    }
  }

  /**
   * If the frame's transaction held deliveries, the refusal fails those, and the connection's others return unblamed.
   */
  refuseInput(error: StompError, headers: Headers | undefined): void {
    const heldAny = this.session?.refuseTransaction(headers?.get('transaction'), error);
    this.refuse(error, headers, heldAny ? 'by-broker' : endingFor(error));
  }

  // What the session and the broker ask.

  readAhead(): Lookahead {
    return this.frameLoop.readAhead();
  }

  send(command: string, fields: Record<string, string | undefined>): void {
    this.link.send(writeFrame(command, fields, this.version ?? '1.0'));
  }

  // STOMP 1.2, "RECEIPT": it also says that every earlier frame was received. Here they are all on disk too.
  confirm(headers: Headers, moreLines = ''): void {
    const id = headers.get('receipt');
    if (id === undefined) return;
    this.owedReceipts++;
    this.context.writeOrder.afterFlush(() => {
      this.owedReceipts--;
      this.link.send(receiptFrame(id, this.version ?? '1.0', moreLines));
    });
  }

  /** Applies the config and the token as they are now. If the authorizer must be asked, it gives a promise for that. */
  recheck(): Promise<unknown> | undefined {
    if (!this.isOpen || !this.login) return undefined;
    const isLetIn = this.login.recheck();
    this.frameLoop.applyLimits();
    const refusal = isLetIn
      ? this.session?.recheckRights()
      : new StompError('login-failed', 'This login is no longer valid. Connect again with current credentials.');
    if (refusal) this.refuse(refusal, undefined, 'by-broker');
    return this.access.authorizer && this.session?.recheckGrants();
  }

  // STOMP 1.2, "ERROR": the server must close the connection just after it.
  refuse(error: StompError, headers?: Headers, how = endingFor(error)): void {
    if (this.isOpen) this.end(how, this.logAndFormat(error, headers));
  }

  log(error: StompError): void {
    const { code, message } = error;
    if (!this.isOpen || code === 'shutting-down' || code === 'store-unavailable') return;
    // The message quotes the unreadable input, which might be a body or a passcode.
    const reason = UNREADABLE.has(code) ? 'A frame could not be read.' : message;
    logRefusal(this.context, error, reason, this.link.remoteAddress, {
      connection: this.id,
      user: this.identity?.user,
    });
  }

  shed(error: StompError): void {
    this.context.counters.drop('slow-consumer', this.link.dropMessages());
    this.refuse(error);
  }

  /** Closes without waiting for a flush: the store has failed, or no receipts are owed. */
  closeAtOnce(error: StompError): void {
    const lastFrame = this.logAndFormat(error);
    this.end('by-broker', lastFrame);
    this.link.close(lastFrame);
  }

  end(how: Ending, lastFrame?: string, toConfirm?: Headers): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.frameLoop.stop();
    this.session?.end(how);
    this.login?.end();
    this.registry.ended(this);
    if (toConfirm) this.confirm(toConfirm);
    this.context.writeOrder.afterFlush(() => this.link.close(lastFrame));
    if (this.isLinkClosed) this.deregister();
  }

  private connect(headers: Headers): Promise<void> | undefined {
    if (this.version) throw new StompError('already-connected', 'CONNECT came twice. Open a new connection instead.');
    const version = agreeVersion(headers.get('accept-version'));
    this.version = version;
    this.frameLoop.setVersion(version);
    const request = readConnect(headers, version, this.link);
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
    this.frameLoop.applyLimits();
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

  private refuseInReceipt(error: StompError, headers: Headers): void {
    const fields = { refused: error.code, message: error.message };
    this.log(error);
    this.confirm(headers, writeHeaders(Object.entries(fields), this.version ?? '1.0'));
  }

  private deregister(): void {
    this.heartBeats.stop();
    this.registry.forget(this);
  }

  private logAndFormat(error: StompError, headers?: Headers): string {
    this.log(error);
    return errorFrame(error, headers, this.version ?? '1.0');
  }
}
