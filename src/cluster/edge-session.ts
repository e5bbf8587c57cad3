import { unknownCommand } from '../connections/errors.ts';
import type { Ending } from '../connections/link.ts';
import { forbidden } from '../connections/permissions.ts';
import type { PlainSubscription, RemoteSession, SessionPort } from '../connections/session-port.ts';
import { type SubscribeOptions, subscriptionBytes } from '../connections/subscribe-options.ts';
import { mayBeFree } from '../connections/throttle.ts';
import type { Frame } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import type { StompError } from '../runtime/errors.ts';
import { FREE_BYTES_A_CONNECTION } from '../runtime/memory.ts';
import { MessageHeaders } from '../topics/message-headers.ts';
import { TopicSubscription } from '../topics/topic-subscription.ts';
import type { Topics } from '../topics/topics.ts';
import { EdgeChannel, type EdgeClient } from './edge-channel.ts';
import type { OutputContext } from './edge-output.ts';
import { CONTROL, TO_EDGE, TO_LEADER } from './record-kinds.ts';
import { BadRecord, type StreamRecord } from './records.ts';
import { readSubscription } from './relayed-subscription.ts';

/** What the sessions of one edge share. */
export interface EdgeContext extends OutputContext {
  readonly topics: Topics;
  /** Gives the number of a new channel, whose records go to `session` until it is removed. */
  addChannel(session: EdgeSession): number;
  removeChannel(number: number): void;
}

/** A subscription that the leader has checked and started, and that the edge serves. */
export class RelayedSubscription extends TopicSubscription implements PlainSubscription {
  declare readonly options: SubscribeOptions;
  readonly addresses: readonly Address[];

  constructor(
    { id, addresses, options }: PlainSubscription,
    readonly session: EdgeSession,
    client: EdgeClient,
    topics: Topics,
  ) {
    super(id, options, client, new MessageHeaders(id, client.version), topics.context);
    this.addresses = addresses;
  }
}

/**
 * A connection's session, as an edge has it. It forwards every frame, whatever it asks, and sends the messages of the
 * plain topic subscriptions that the leader relays. It has a channel only while the leader has the rest of it.
 */
export class EdgeSession implements SessionPort {
  readonly subscriptions = new Map<string, RelayedSubscription>();
  private channel: EdgeChannel | undefined = undefined;
  private bytes = 0;
  private hasEnded = false;

  constructor(
    private readonly client: EdgeClient,
    private readonly context: EdgeContext,
  ) {}

  get remote(): RemoteSession | undefined {
    return this.channel?.isClosed ? undefined : this.channel;
  }

  get heldBytes(): number {
    return Math.max(0, this.bytes - FREE_BYTES_A_CONNECTION);
  }

  handleFrame(frame: Frame): undefined {
    if (frame.command.startsWith(CONTROL.prefix)) throw unknownCommand(frame.command);
    this.open().forward(frame);
  }

  isSettling(frame: Frame): boolean {
    return this.channel?.trustsAcks === true && mayBeFree(frame);
  }

  mustWaitForRoom(): boolean {
    return this.channel?.hasRoom === false;
  }

  whenRoom(task: () => void): void {
    this.channel?.whenRoom(task);
  }

  // These two are asked only of a session that has no channel, and so no transaction.

  doomTransaction(): boolean {
    return false;
  }

  refuseTransaction(): boolean {
    return false;
  }

  /** What the rules forbid ends at once. The leader checks the rest, and asks the authorizer. */
  recheckRights(): StompError | undefined {
    const { identity, access } = this.client;
    for (const { addresses } of this.subscriptions.values()) {
      for (const address of addresses.filter((one) => !access.mayRead(identity, one))) {
        if (!access.questionsAbout(identity, 'read', address))
          return forbidden('go on reading', address.full, identity);
        this.open();
      }
    }
    this.channel?.recheck();
    return undefined;
  }

  /** The leader handles no later frame until it has. */
  async recheckGrants(): Promise<void> {}

  /** Policies are the leader's. */
  applyPolicies(): void {}

  drained(): void {
    this.channel?.output.creditSoon();
  }

  pingAnswered(): void {
    this.channel?.pingAnswered();
  }

  end(how: Ending): void {
    const { channel } = this;
    this.hasEnded = true;
    if (channel) channel.end(how);
    else this.reportUnsubscribed();
    // After a DISCONNECT the client still gets what its earlier frames bring, until the leader has come to the end.
    if (channel && how === 'orderly') {
      this.charge(-this.bytes);
      return;
    }
    this.stopMessages();
  }

  abandonWrites(): void {
    this.stopMessages(false);
  }

  /** Has the leader make the session again, if it is packed. */
  unpack(): void {
    if (!this.hasEnded) this.open();
  }

  receive(record: StreamRecord): void {
    const channel = this.channel as EdgeChannel;
    if (record.kind === TO_EDGE.subscribe) this.subscribe(readSubscription(record), channel);
    else if (record.kind === TO_EDGE.unsubscribe) this.unsubscribe(record.text());
    else if (record.kind === TO_EDGE.idle) this.packIfIdle(record.number(), channel);
    else channel.receive(record);
    if (!channel.isClosed || channel.output.isHeld) return;
    this.stopMessages();
    this.closeChannel(channel);
  }

  private open(): EdgeChannel {
    const { context } = this;
    this.channel ??= new EdgeChannel(context, context.addChannel(this), this.client, this.subscriptions.values());
    return this.channel;
  }

  private packIfIdle(handledBytes: number, channel: EdgeChannel): void {
    if (!channel.isIdleAt(handledBytes)) return;
    this.context.stream.write(TO_LEADER.pack, channel.number);
    this.closeChannel(channel);
  }

  private closeChannel(channel: EdgeChannel): void {
    this.context.removeChannel(channel.number);
    this.channel = undefined;
    channel.stopWaitingForRoom();
  }

  private subscribe(plain: PlainSubscription, channel: EdgeChannel): void {
    const { topics } = this.context;
    if (this.subscriptions.has(plain.id)) throw new BadRecord('A subscription was relayed twice.');
    if (!channel.output.takesMessages) return;
    const subscription = new RelayedSubscription(plain, this, this.client, topics);
    this.subscriptions.set(plain.id, subscription);
    for (const address of plain.addresses) topics.add(address, subscription);
    if (!this.hasEnded) this.charge(subscriptionBytes(plain.id, plain.addresses, plain.options.selection));
  }

  private unsubscribe(id: string): void {
    const subscription = this.subscriptions.get(id);
    if (!subscription) return;
    const { addresses, options } = subscription;
    this.subscriptions.delete(id);
    for (const address of addresses) this.context.topics.delete(address, subscription);
    if (this.bytes > 0) this.charge(-subscriptionBytes(id, addresses, options.selection));
  }

  private stopMessages(awaitsWrite = true): void {
    this.channel?.output.stop(awaitsWrite);
    for (const id of this.subscriptions.keys()) this.unsubscribe(id);
  }

  /** The leader still counts the names of a packed session. */
  private reportUnsubscribed(): void {
    if (this.subscriptions.size === 0) return;
    const { user } = this.client.identity;
    const record = this.context.stream.write(TO_LEADER.unsubscribed);
    record.flag(user !== undefined).text(user ?? '');
    for (const { addresses } of this.subscriptions.values()) for (const { full } of addresses) record.text(full);
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.client.account.hold(bytes);
    this.context.shared.memory.subscriptions.charge(bytes);
  }
}
