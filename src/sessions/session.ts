import { unknownCommand } from '../connections/errors.ts';
import type { Ending } from '../connections/link.ts';
import { Permissions, Unanswered } from '../connections/permissions.ts';
import type { TemporaryNames } from '../connections/rights.ts';
import { Rights } from '../connections/rights.ts';
import type { Client, SessionPort } from '../connections/session-port.ts';
import type { Core } from '../core/core.ts';
import { Sender } from '../core/core.ts';
import type { Frame } from '../frames/frame.ts';
import { requiredHeader } from '../frames/frame.ts';
import { type Address, TOUCH, XA } from '../names/address.ts';
import type { Presence } from '../presence/presence.ts';
import type { StompError } from '../runtime/errors.ts';
import type { Topics } from '../topics/topics.ts';
import { Burst } from './burst.ts';
import { acknowledge, failureOf, isSettling, touch } from './commands/acknowledge.ts';
import type { SessionParts } from './commands/parts.ts';
import { commit, send } from './commands/send.ts';
import { subscribe, unsubscribe } from './commands/subscribe.ts';
import { decide, prepare } from './commands/xa.ts';
import { SharedSocket } from './delivery-flow.ts';
import { InFlight } from './in-flight.ts';
import { isAlias, Replies } from './replies.ts';
import type { SleepingInboxes } from './sleeping-inboxes.ts';
import { Subscriptions } from './subscriptions.ts';
import { Transactions } from './transactions.ts';

const SMALL_BODY_BYTES = 4096;

/** One connection's transactional state machine: its subscriptions, its deliveries in flight and its transactions. */
export class Session implements SessionPort, SessionParts, TemporaryNames {
  readonly sender: Sender;
  readonly rights: Rights;
  readonly inFlight: InFlight;
  readonly subscriptions: Subscriptions;
  readonly transactions: Transactions;
  replies: Replies | undefined = undefined;
  private ownBurst: Burst | undefined = undefined;
  private readonly socket = new SharedSocket();
  private readonly permissions: Permissions;
  /** Of the frame that waits for the authorizer, if one does. */
  private askingBytes = 0;

  constructor(
    readonly client: Client,
    readonly core: Core,
    topics: Topics,
    presence: Presence,
    inboxes: SleepingInboxes,
  ) {
    const permissions = new Permissions(client, core);
    const rights = new Rights(client, permissions, this, core.memory);
    const inFlight = new InFlight(client, core);
    this.sender = new Sender(client.id, client.identity.user, client.account);
    this.permissions = permissions;
    this.rights = rights;
    this.inFlight = inFlight;
    this.subscriptions = new Subscriptions({
      client,
      core,
      topics,
      presence,
      inboxes,
      rights,
      permissions,
      inFlight,
      socket: this.socket,
      sender: this.sender,
      consumerCount: 0,
      catchUpBytes: 0,
    });
    this.transactions = new Transactions(client.account, core, inFlight);
  }

  get temporaries(): TemporaryNames {
    return this;
  }

  get burst(): Burst {
    this.ownBurst ??= new Burst(this.core);
    return this.ownBurst;
  }

  get heldBytes(): number {
    const { subscriptions, inFlight, transactions, replies } = this;
    return (
      subscriptions.heldBytes +
      inFlight.heldBytes +
      transactions.heldBytes +
      this.askingBytes +
      (replies?.heldBytes ?? 0)
    );
  }

  handleFrame(frame: Frame): Promise<void> | undefined {
    try {
      return this.runCommand(frame);
    } catch (error) {
      if (!(error instanceof Unanswered)) throw error;
      return this.handleOnceAnswered(frame, error);
    }
  }

  private async handleOnceAnswered(frame: Frame, unanswered: Unanswered): Promise<void> {
    this.setAskingBytes(frame.size);
    try {
      await this.permissions.retry(unanswered, () => (this.client.isOpen ? this.handleFrame(frame) : undefined));
    } finally {
      this.setAskingBytes(0);
    }
  }

  private setAskingBytes(bytes: number): void {
    const moreBytes = bytes - this.askingBytes;
    this.askingBytes = bytes;
    this.core.memory.charge(moreBytes);
  }

  /** Each command checks rights before it changes anything, so it can be run again once the authorizer has answered. */
  private runCommand(frame: Frame): Promise<void> | undefined {
    const { command, headers } = frame;
    const { client, transactions } = this;
    const destination = command === 'SEND' ? headers.get('destination') : undefined;
    const isDecision = destination === XA.commit || destination === XA.rollback;
    let unfinished: Promise<void> | undefined;
    if (command !== 'SEND' || isDecision) this.endOfFrames();
    switch (command) {
      case 'SEND':
        // A touch and a decision send their own receipts, which have the outcome.
        if (destination === TOUCH) return void touch(this, frame);
        if (isDecision) return decide(this, frame, destination === XA.commit ? 'committed' : 'rolled-back');
        unfinished = destination === XA.prepare ? prepare(this, frame) : send(this, frame);
        break;
      case 'ACK':
        unfinished = acknowledge(this, frame, undefined);
        break;
      case 'NACK':
        unfinished = acknowledge(this, frame, failureOf(frame));
        break;
      case 'BEGIN':
        transactions.begin(requiredHeader(frame, 'transaction'));
        break;
      case 'COMMIT':
        unfinished = commit(this, transactions.named(requiredHeader(frame, 'transaction')));
        break;
      case 'ABORT':
        transactions.abort(transactions.named(requiredHeader(frame, 'transaction')));
        break;
      case 'SUBSCRIBE':
        // It sends its own receipt, which says where it starts.
        return subscribe(this, frame);
      case 'UNSUBSCRIBE':
        unsubscribe(this, frame);
        break;
      default:
        throw unknownCommand(command);
    }
    // STOMP 1.2, "Header receipt": any frame but CONNECT may ask for one.
    if (unfinished) return unfinished.then(() => (client.isOpen ? client.confirm(headers) : undefined));
    client.confirm(headers);
    // A message that this connection sends next does not overtake that receipt.
    if (command !== 'SEND' && headers.has('receipt')) this.sender.round = this.core.journal.lastRound;
    return undefined;
  }

  endOfFrames(): void {
    this.ownBurst?.end();
  }

  isSettling(frame: Frame): boolean {
    return isSettling(this, frame);
  }

  mustWaitForRoom({ command, headers, body }: Frame, isFirst: boolean): boolean {
    const mayStore = command === 'SEND' || command === 'COMMIT';
    // These two may make dead letters, and so advisories.
    if (!mayStore) return this.core.advisories.isBehind && (command === 'NACK' || command === 'ABORT');
    if (!this.core.backpressure.mustWait(isFirst && body.length <= SMALL_BODY_BYTES)) return false;
    return headers.get('destination') !== TOUCH;
  }

  whenRoom(task: () => void): void {
    this.core.backpressure.whenRoom(task);
  }

  doomTransaction(id: string | undefined, error: StompError): boolean {
    const transaction = this.transactions.find(id);
    if (transaction) this.transactions.doom(transaction, error);
    return transaction !== undefined;
  }

  refuseTransaction(id: string | undefined, error: StompError): boolean {
    const transaction = this.transactions.find(id);
    const heldAny = Boolean(transaction?.deliveries.size);
    if (transaction) this.transactions.refuse(transaction, error);
    return heldAny;
  }

  resolve(address: Address): Address {
    if (address.scope !== 'temporary' || !isAlias(address.prefix)) return address;
    this.replies ??= new Replies(this.client, this.core, this.subscriptions);
    return this.replies.addressOf(address);
  }

  owns(address: Address): boolean {
    return this.replies?.owns(address) === true;
  }

  recheckRights(): StompError | undefined {
    this.rights.changed();
    this.transactions.aborted?.forgetEndedSubscriptions();
    return this.subscriptions.whyForbidden();
  }

  recheckGrants(): Promise<unknown> {
    return Promise.all(Array.from(this.subscriptions.byId.values(), (subscription) => subscription.recheckGrant()));
  }

  applyPolicies(): void {
    this.subscriptions.applyPolicies();
  }

  drained(): void {
    this.socket.drained();
  }

  pingAnswered(): void {
    for (const autoAck of this.socket.autoAcks ?? []) autoAck.confirm();
  }

  end(how: Ending): void {
    this.endOfFrames();
    this.transactions.dropAll(how);
    this.subscriptions.endAll(how);
    this.replies?.end();
    this.setAskingBytes(0);
    this.rights.forget();
  }

  abandonWrites(): void {
    for (const autoAck of this.socket.autoAcks ?? []) autoAck.abandon();
  }
}
