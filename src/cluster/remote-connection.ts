import type { Access } from '../access/access.ts';
import { type Identity, memoryBytesOf } from '../access/identity.ts';
import { BaseConnection } from '../connections/base-connection.ts';
import type { ConnectionContext } from '../connections/context.ts';
import type { Ending } from '../connections/link.ts';
import { QuotaAccount } from '../connections/quota-account.ts';
import type { Client, PlainSubscription, Relay } from '../connections/session-port.ts';
import { mayBeFree } from '../connections/throttle.ts';
import { detached, type Frame, type Headers, type Version } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import type { RetryOverrides } from '../policy/retry-overrides.ts';
import { StompError } from '../runtime/errors.ts';
import type { Session } from '../sessions/session.ts';
import { CONTROL, ENDINGS, LEAST_WINDOW_BYTES, OUTCOMES, TO_EDGE, TO_LEADER } from './record-kinds.ts';
import { BadRecord, type StreamRecord, wellFormed } from './records.ts';
import type { TopicRelay } from './relay.ts';
import { writeSubscription } from './relayed-subscription.ts';
import { RemoteLink, type RemoteLinkListener } from './remote-link.ts';
import type { RemoteUsers } from './remote-users.ts';
import { identityOf, type Opening, Refusal, SharedIdentity } from './shapes.ts';
import type { Stream } from './stream.ts';

const MOST_INPUT_WINDOW_BYTES = 256 * 1024;
// The edge has applied its own limits to each frame.
const NO_FRAME_LIMITS = { maxFrameBytes: 2 ** 31, maxHeaderBytes: 2 ** 31 };

/** What the connections of one edge share at the leader. */
export interface RemoteContext {
  readonly shared: ConnectionContext;
  readonly stream: Stream;
  /** How many bytes each session may send beyond its credit. */
  readonly windowBytes: number;
  readonly topicRelay: TopicRelay;
  readonly users: RemoteUsers;
  /** The edge's latest rules. */
  readonly access: Access;
  openSession(client: Client): Session;
  forget(connection: RemoteConnection): void;
}

/** The rates and the size of a frame are the edge's to limit, so it is told what work here has cost. */
class RemoteAccount extends QuotaAccount {
  constructor(
    private readonly edge: RemoteContext,
    private readonly channel: number,
    identity: Identity,
  ) {
    super(edge.shared, identity, edge.access);
  }

  override get isRateLimited(): boolean {
    return false;
  }

  override checkFrame(): void {}

  override reserveFrame(bytes: number): number {
    return this.debit(1, bytes);
  }

  override reserveBytes(bytes: number): number {
    return bytes > 0 && this.quota.bytesPerSecond < Infinity ? this.debit(0, bytes) : 0;
  }

  private debit(frames: number, bytes: number): number {
    this.edge.stream.write(TO_EDGE.debit, this.channel).byte(frames).number(bytes);
    return 0;
  }
}

/**
 * The leader's side of a connection at an edge. It backs an ordinary session with the frames that the edge forwards.
 * A session that only listens to topics is packed: it is forgotten here, and the edge opens it again when it needs to.
 */
export class RemoteConnection extends BaseConnection<Session> implements Client, Relay, RemoteLinkListener {
  declare version: Version;
  declare session: Session;
  readonly link: RemoteLink;
  identity: Identity;
  access: Access;
  readonly account: RemoteAccount;
  readonly clientId: string | undefined;
  readonly retryOverrides: RetryOverrides | undefined;
  private loginBytes = 0;
  /** Of all its frames so far. */
  private receivedBytes = 0;
  private handledBytes = 0;
  private creditedBytes = 0;
  /** What `handledBytes` was when the edge was last told that the session may be packed. */
  private idleAtBytes = -1;
  private hasOnlySubscribed = true;
  private isPacked = false;
  private slowedMs = 0;
  private slowedUntil = 0;

  constructor(
    private readonly edge: RemoteContext,
    readonly channel: number,
    opening: Opening,
  ) {
    super(opening.id, edge.shared);
    this.link = new RemoteLink(edge, channel, opening, this);
    this.version = opening.version;
    this.takesRefusalsInReceipts = opening.takesRefusalsInReceipts;
    this.identity = identityOf(opening.identity);
    this.access = edge.access;
    this.account = new RemoteAccount(edge, channel, this.identity);
    this.clientId = opening.clientId;
    this.retryOverrides = opening.retryOverrides;
    this.frameLoop.setVersion('1.2');
    this.frameLoop.setLimits(NO_FRAME_LIMITS);
    this.context.memory.connections++;
    this.chargeLogin();
    this.session = edge.openSession(this);
  }

  get relay(): Relay {
    return this;
  }

  override get uptime(): number {
    return Math.max(this.context.clock.uptime(), this.slowedUntil) - this.slowedMs;
  }

  /** One that may be packed at any moment is never shed, since the edge would no longer hear of that. */
  get heldBytes(): number {
    if (!this.isOpen || this.idleAtBytes === this.receivedBytes) return 0;
    return this.frameLoop.heldBytes + this.loginBytes + this.session.heldBytes + this.bufferedBytes;
  }

  /** Takes back the subscriptions of a session that was packed. */
  unpack(subscriptions: readonly (PlainSubscription & { addresses: Address[] })[]): void {
    for (const { id, addresses, options } of subscriptions) {
      this.edge.users.countPacked(this.identity.user, -addresses.length);
      this.session.subscriptions.unpack(id, addresses, options);
    }
  }

  receive(record: StreamRecord): void {
    const { link } = this;
    switch (record.kind) {
      case TO_LEADER.frames:
        this.receiveFrames(record.bytes());
        break;
      case TO_LEADER.credit:
        link.receiveCredit(record.number());
        break;
      case TO_LEADER.outcome:
        link.receiveOutcome(record.number(), record.oneOf(OUTCOMES), record.number());
        break;
      case TO_LEADER.pong:
        link.answeredPing = record.number();
        this.session.pingAnswered();
        break;
      case TO_LEADER.slowed:
        this.stopDeadlines(record.number());
        break;
      case TO_LEADER.end:
        this.frameLoop.finish(record.oneOf(ENDINGS));
        break;
      case TO_LEADER.pack:
        this.pack();
        break;
      default:
        throw new BadRecord(`A record has the unknown kind ${record.kind}.`);
    }
  }

  /** For when the edge is gone. Its clients are not to blame, so they spend no retries. */
  abandon(): void {
    this.link.abandon();
    super.end('by-broker');
  }

  /** The sessions of a lost edge end a few at a time. Nothing that happens to one meanwhile is its client's fault. */
  override end(how: Ending, lastFrame?: string, toConfirm?: Headers): void {
    if (this.edge.stream.hasEnded) this.abandon();
    else super.end(how, lastFrame, toConfirm);
  }

  // What the frame loop asks.

  handleFrame(frame: Frame): Promise<void> | undefined {
    const { command, size } = frame;
    const { session, account } = this;
    // Its client may have connected again by now, and an old frame must not follow its new ones.
    if (this.edge.stream.hasEnded) return void this.abandon();
    this.giveCredit(size + 1);
    if (command.startsWith(CONTROL.prefix)) return this.handleControl(frame);
    this.hasOnlySubscribed &&= command === 'SUBSCRIBE' || command === 'UNSUBSCRIBE';
    // The edge cannot tell, so it has let the frame pass as free.
    if (account.hasRates && mayBeFree(frame) && !session.isSettling(frame)) account.reserveFrame(size);
    return session.handleFrame(frame);
  }

  /** Credit stops the edge. */
  setPaused(): void {}

  caughtUp(): void {
    if (this.hasOnlySubscribed && this.isOpen) this.context.writeOrder.inOrder(() => this.offerToPack());
  }

  // What the session asks of its relay.

  add(subscription: PlainSubscription): void {
    for (const address of subscription.addresses) this.edge.topicRelay.add(address);
    writeSubscription(this.edge.stream.write(TO_EDGE.subscribe, this.channel), subscription);
    this.caughtUp();
  }

  delete({ id, addresses }: PlainSubscription): void {
    if (this.isPacked) return;
    for (const { full } of addresses) this.edge.topicRelay.delete(full);
    this.edge.stream.write(TO_EDGE.unsubscribe, this.channel).text(id);
  }

  // What the link reports.

  drained(): void {
    this.session.drained();
  }

  linkFinished(): void {
    this.edge.forget(this);
  }

  protected release(): void {
    this.account.close();
    this.context.memory.subscriptions.charge(-this.loginBytes);
    this.context.memory.connections--;
  }

  private receiveFrames(bytes: Buffer): void {
    this.receivedBytes += bytes.length;
    // Those that have to wait must not keep the whole of the stream's read alive.
    this.frameLoop.receive(this.frameLoop.isWaiting ? detached(bytes) : bytes);
  }

  private giveCredit(bytes: number): void {
    this.handledBytes += bytes;
    if (this.handledBytes - this.creditedBytes < LEAST_WINDOW_BYTES.input / 2) return;
    const share = Math.min(MOST_INPUT_WINDOW_BYTES, this.context.memory.spareBytes / 16);
    this.creditedBytes = this.handledBytes;
    const record = this.edge.stream.write(TO_EDGE.credit, this.channel);
    record.number(this.handledBytes).number(Math.max(LEAST_WINDOW_BYTES.input, share));
  }

  private handleControl({ command, body }: Frame): Promise<void> | undefined {
    const { stream } = this.edge;
    try {
      if (command === CONTROL.sync)
        this.context.writeOrder.afterFlush(() => stream.write(TO_EDGE.synced, this.channel));
      else if (command === CONTROL.recheck) return this.recheck(parsed(SharedIdentity, body));
      else this.refuseForEdge(command, parsed(Refusal, body));
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      stream.cut(error);
    }
    return undefined;
  }

  private refuseForEdge(control: string, { code, message, command, headers }: Refusal): void {
    const error = new StompError(code, message);
    if (control === CONTROL.refuseFrame) this.refuseFrame(error, { command, headers: new Map(headers) });
    else this.refuseInput(error, new Map(headers));
  }

  /** For a new token, or a reload of the edge. */
  private recheck(identity: SharedIdentity): Promise<void> | undefined {
    this.identity = identityOf(identity);
    this.access = this.edge.access;
    this.account.apply(this.identity, this.access);
    this.chargeLogin();
    const refusal = this.session.recheckRights();
    if (refusal) this.refuse(refusal, undefined, 'by-broker');
    return this.access.authorizer && this.session.recheckGrants().then(() => {});
  }

  private chargeLogin(): void {
    const moreBytes = memoryBytesOf(this.identity) + 2 * (this.clientId?.length ?? 0) - this.loginBytes;
    this.loginBytes += moreBytes;
    this.account.hold(moreBytes);
    this.context.memory.subscriptions.charge(moreBytes);
  }

  private stopDeadlines(ms: number): void {
    const from = Math.max(this.context.clock.uptime(), this.slowedUntil);
    this.slowedUntil = from + ms;
    this.slowedMs += ms;
  }

  private offerToPack(): void {
    const { session, handledBytes } = this;
    const isCaughtUp = handledBytes === this.receivedBytes && !this.frameLoop.isWaiting && !this.owesReceipts;
    if (!this.isOpen || !this.hasOnlySubscribed || !isCaughtUp || this.idleAtBytes === handledBytes) return;
    if (session.replies || !session.subscriptions.mayBePacked) return;
    this.idleAtBytes = handledBytes;
    this.edge.stream.write(TO_EDGE.idle, this.channel).number(handledBytes);
  }

  private pack(): void {
    if (!this.isOpen) return;
    if (this.idleAtBytes !== this.receivedBytes) throw new BadRecord('A session was packed that is not idle.');
    for (const { addresses } of this.session.subscriptions.byId.values())
      this.edge.users.countPacked(this.identity.user, addresses.length);
    this.isPacked = true;
    this.link.closeQuietly();
    this.end('orderly');
  }
}

function parsed<Value>(shape: { parse(value: unknown): Value }, json: Buffer): Value {
  return wellFormed(() => shape.parse(JSON.parse(json.toString())));
}
