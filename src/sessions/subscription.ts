import { Grant } from '../connections/grant.ts';
import type { Ending } from '../connections/link.ts';
import type { Permissions } from '../connections/permissions.ts';
import type { Rights } from '../connections/rights.ts';
import type { SubscribeOptions } from '../connections/subscribe-options.ts';
import type { Queue, Sender } from '../core/core.ts';
import { type Address, isPresence } from '../names/address.ts';
import type { Presence } from '../presence/presence.ts';
import { MessageHeaders } from '../topics/message-headers.ts';
import { TopicSubscription } from '../topics/topic-subscription.ts';
import type { Topics } from '../topics/topics.ts';
import { BacklogFilter } from './backlog-filter.ts';
import { Bindings, isQueuePattern } from './bindings.ts';
import { CatchUp } from './catch-up.ts';
import { DeliveryFlow, type FlowContext } from './delivery-flow.ts';
import type { InboxSubscription, SleepingInboxes } from './sleeping-inboxes.ts';
import { SubscriptionPresence } from './subscription-presence.ts';

export interface SubscriptionContext extends FlowContext {
  readonly topics: Topics;
  readonly presence: Presence;
  readonly inboxes: SleepingInboxes;
  readonly rights: Pick<Rights, 'mayRead'>;
  readonly permissions: Permissions;
  readonly sender: Pick<Sender, 'round'>;
  consumerCount: number;
  /** What the subscriptions that are catching up hold. */
  catchUpBytes: number;
}

/**
 * What one SUBSCRIBE makes. Its topics reach it through a `TopicSubscription`, and its queues through `Bindings`.
 * It has a `DeliveryFlow` only if some of its messages can wait or be acknowledged.
 * A plain one of an edge's client is relayed once it is live: its checks stay here, and the edge sends its messages.
 */
export class Subscription implements InboxSubscription {
  hasEnded = false;
  isRelayed = false;
  /** The queue that stands in for its topics, if it is a durable subscription. */
  durable: Queue | undefined = undefined;
  /** Undoes what was done to that queue for `noLocal`. */
  stopIgnoring: (() => void) | undefined = undefined;
  bindings: Bindings | undefined = undefined;
  /** Undefined unless presence has had to do with one of its names. */
  presence: SubscriptionPresence | undefined = undefined;
  private ownHeaders: MessageHeaders | undefined = undefined;
  private topic: TopicSubscription | undefined = undefined;
  private catchUp: CatchUp | undefined = undefined;
  private ownFlow: DeliveryFlow | undefined = undefined;
  /** There only if it needs the authorizer's yes. */
  private grant: Grant | undefined = undefined;

  constructor(
    readonly id: string,
    readonly addresses: Address[],
    readonly options: SubscribeOptions,
    private readonly context: SubscriptionContext,
  ) {}

  get flow(): DeliveryFlow {
    this.ownFlow ??= new DeliveryFlow(this.id, this.options, this.headers, this.context);
    if (this.topic) this.topic.flow = this.ownFlow;
    return this.ownFlow;
  }

  /** Whether all that it does is to send the messages of topics as they come. */
  get isPlain(): boolean {
    const { addresses, options } = this;
    if (this.durable || options.ack !== 'auto' || options.isBrowser) return false;
    return addresses.every((one) => one.kind === 'topic' && one.scope !== 'temporary' && !isPresence(one));
  }

  /** Whether its edge has all that there is to know of it. Only a session counts searches. */
  get mayBePacked(): boolean {
    return this.isRelayed && !this.grant && !this.presence && this.options.selection.searches === 0;
  }

  get inboxName(): string {
    return (this.addresses[0] as Address).full;
  }

  /** Attaches it to its topics, whose live messages then wait until it has caught up. */
  beginCatchUp(): CatchUp {
    const topic = this.topicSubscription(true);
    const { buffer } = this.flow;
    this.catchUp = new CatchUp(this.context, {
      replay: ({ message }, isFromHistory) => {
        if (!isFromHistory || topic.wants(message)) buffer.addCopy(message, true);
      },
      emptied: () => buffer.emptied(),
      goLive: () => {
        topic.catchUp = this.catchUp = undefined;
        if (this.mayBeRelayed) this.relayOnceSent();
      },
    });
    topic.catchUp = this.catchUp;
    this.attachToTopics();
    return this.catchUp;
  }

  /** Attaches it to its queues and topics. */
  start(): void {
    const { core } = this.context;
    if (this.hasEnded) return;
    if (this.durable) {
      this.filterBacklog();
      this.queueBindings().addQueue(this.durable);
      return;
    }
    if (this.mayBeRelayed) {
      if (!this.topic && !this.isRelayed) this.relay();
      return;
    }
    if (!this.topic) this.attachToTopics();
    for (const address of this.addresses) {
      // A snapshot can be too much for a slow connection, which is then closed.
      if (this.hasEnded) return;
      if (isPresence(address)) this.presence?.watch(address, () => this.newWatcher());
      if (address.kind === 'topic') continue;
      if (address.isPattern) this.queueBindings().addPattern(address);
      else this.queueBindings().addQueue(core.queues.openToSubscribe(address));
    }
    if (this.maySleep && !this.hasEnded) this.context.inboxes.add(this);
  }

  sleep(): boolean {
    const { queues } = this.context.core;
    const { ownFlow, bindings } = this;
    const [queue] = bindings?.queues ?? [];
    if (!queue || ownFlow?.inFlightCount !== 0 || !queues.isKeptOnlyByConsumer(queue)) return false;
    ownFlow.end('orderly', () => bindings?.leaveAll());
    this.ownFlow = this.ownHeaders = this.bindings = undefined;
    queues.delete(queue);
    return true;
  }

  /** For one that reads a durable subscription's queue. */
  filterBacklog(): void {
    const { flow } = this;
    flow.backlogFilter = new BacklogFilter(this, this.context, () => flow.wake());
  }

  /** Whether the SUBSCRIBE has this queue's own name, and not just a wildcard over it. */
  names({ name }: Queue): boolean {
    return this.addresses.some(({ full }) => full === name);
  }

  /** Makes its user present in those of its topics that have presence. A browser only looks, and is not there. */
  applyPresence(): void {
    const { client, presence } = this.context;
    if (this.options.isBrowser || (!this.presence && presence.memoryBytesOf(this.addresses) === 0)) return;
    this.presence ??= new SubscriptionPresence(this.addresses, client, presence);
    this.presence.applyPolicies();
  }

  /** A name that the user may no longer read, whatever the authorizer might say. */
  findForbidden(): Address | undefined {
    const { rights, permissions } = this.context;
    const queues = this.durable ? [] : [...(this.bindings?.queues ?? [])];
    return (
      this.addresses.find((address) => !permissions.questionsAbout('read', address)) ??
      queues.find((queue) => !rights.mayRead(queue.address) && !this.names(queue))?.address
    );
  }

  startGrant(): void {
    this.grantIfNeeded()?.start();
  }

  recheckGrant(): Promise<void> | undefined {
    return this.grantIfNeeded()?.recheck();
  }

  end(how: Ending): void {
    this.hasEnded = true;
    this.grant?.end();
    this.presence?.end();
    if (this.ownFlow) this.ownFlow.end(how, () => this.leaveSources());
    else this.leaveSources();
  }

  private get headers(): MessageHeaders {
    this.ownHeaders ??= new MessageHeaders(this.id, this.context.client.version);
    return this.ownHeaders;
  }

  /** An exclusive one may not, since another could take its place meanwhile. */
  private get maySleep(): boolean {
    const { addresses, options, context } = this;
    if (!context.client.relay || addresses.length !== 1 || options.isExclusive) return false;
    return addresses.every(({ kind, scope, isPattern }) => kind === 'queue' && scope === 'user' && !isPattern);
  }

  private get mayBeRelayed(): boolean {
    return this.context.client.relay !== undefined && this.isPlain;
  }

  /** The edge would send live messages ahead of any that still wait here. */
  private relayOnceSent(): void {
    if (this.hasEnded) return;
    const { buffer } = this.flow;
    if (buffer.length === 0) this.relay();
    else void buffer.emptied().then(() => this.relayOnceSent());
  }

  private relay(): void {
    this.isRelayed = true;
    this.context.client.relay?.add(this);
    this.detachFromTopics();
  }

  private grantIfNeeded(): Grant | undefined {
    const { addresses, context } = this;
    const isNeeded = addresses.some((address) => context.permissions.questionsAbout('read', address)?.length);
    if (isNeeded) this.grant ??= new Grant(this.id, addresses, context);
    return this.grant;
  }

  private attachToTopics(): void {
    for (const address of this.addresses) {
      if (address.kind === 'topic' && !isPresence(address))
        this.context.topics.add(address, this.topicSubscription(this.options.ack !== 'auto'));
    }
  }

  private detachFromTopics(): void {
    const { topic } = this;
    if (topic) for (const address of this.addresses) this.context.topics.delete(address, topic);
    this.topic = undefined;
  }

  private leaveSources(): void {
    this.catchUp?.end();
    this.detachFromTopics();
    if (this.isRelayed) this.context.client.relay?.delete(this);
    if (this.maySleep) this.context.inboxes.delete(this);
    this.bindings?.leaveAll();
    this.stopIgnoring?.();
  }

  private topicSubscription(needsFlow: boolean): TopicSubscription {
    const { client, topics } = this.context;
    this.topic ??= new TopicSubscription(this.id, this.options, client, this.headers, topics.context);
    this.topic.flow = needsFlow ? this.flow : this.ownFlow;
    return this.topic;
  }

  // Presence numbers its messages apart from topics, so it cannot share their `TopicSubscription`.
  private newWatcher(): TopicSubscription {
    const { client, topics } = this.context;
    const watcher = new TopicSubscription(this.id, this.options, client, this.headers, topics.context);
    if (this.options.ack !== 'auto') watcher.flow = this.flow;
    return watcher;
  }

  private queueBindings(): Bindings {
    this.bindings ??= new Bindings(this.flow, this.addresses.filter(isQueuePattern).length, this.context);
    return this.bindings;
  }
}
