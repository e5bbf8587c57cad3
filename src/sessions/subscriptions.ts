import Denque from 'denque';
import { refuseSubscription } from '../connections/errors.ts';
import type { Ending } from '../connections/link.ts';
import { forbidden } from '../connections/permissions.ts';
import { type SubscribeOptions, subscriptionBytes } from '../connections/subscribe-options.ts';
import type { Queue } from '../core/core.ts';
import { detachedText } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import { FREE_BYTES_A_CONNECTION } from '../runtime/memory.ts';
import { Subscription, type SubscriptionContext } from './subscription.ts';

// About what a queue charges for a consumer, by which a user is ranked when memory is short.
const CONSUMER_BYTES = 1000;
// An edge sends all of a packed session's subscriptions each time that it is needed again, so a larger one is kept.
const MOST_PACKED_BYTES = 32 * 1024;

/** The subscriptions of one connection. */
export class Subscriptions {
  readonly byId = new Map<string, Subscription>();
  private bytes = 0;
  private hasHadOnlyPlain = true;
  /** What starts each of those that have yet to start, the oldest first. */
  private starts: Denque<() => void> | undefined = undefined;
  private byDurable: Map<Queue, Set<Subscription>> | undefined = undefined;

  constructor(private readonly context: SubscriptionContext) {}

  get heldBytes(): number {
    return Math.max(
      0,
      this.bytes + this.context.catchUpBytes + CONSUMER_BYTES * this.context.consumerCount - FREE_BYTES_A_CONNECTION,
    );
  }

  /** Whether the connection's edge has all that there is to know of them, and none has ever had a delivery in flight. */
  get mayBePacked(): boolean {
    if (!this.hasHadOnlyPlain || this.starts || this.bytes > MOST_PACKED_BYTES) return false;
    for (const subscription of this.byId.values()) if (!subscription.mayBePacked) return false;
    return true;
  }

  /** Throws unless this subscription may be added. `count` is what it counts as in the quota. */
  checkRoomFor(id: string, addresses: Address[], { selection }: SubscribeOptions, count: number): void {
    const { client, core, presence } = this.context;
    const refusal = presence.whyUnwatchable(addresses);
    if (refusal) throw refusal;
    client.account.checkSubscriptions(count);
    client.account.checkMemory(subscriptionBytes(id, addresses, selection) + presence.memoryBytesOf(addresses));
    client.account.checkSearches(selection.searches);
    const max = core.limits.maxSubscriptions;
    if (this.byId.size < max) return;
    const message = `This connection has all the subscriptions that limits.maxSubscriptions allows, ${max}. Use a wildcard or raise it.`;
    throw new StompError('too-many-subscriptions', message);
  }

  /** It takes no messages until it is started. */
  add(id: string, addresses: Address[], options: SubscribeOptions, durable?: Queue): Subscription {
    const subscription = this.create(id, addresses, options);
    if (this.context.client.access.authorizer) subscription.startGrant();
    if (durable) {
      subscription.durable = durable;
      this.byDurable ??= new Map();
      this.byDurable.set(durable, (this.byDurable.get(durable) ?? new Set<Subscription>()).add(subscription));
    }
    this.hasHadOnlyPlain &&= subscription.isPlain;
    return subscription;
  }

  /** For one that the edge has gone on serving since its session was packed. */
  unpack(id: string, addresses: Address[], options: SubscribeOptions): void {
    this.create(id, addresses, options).isRelayed = true;
  }

  /**
   * Runs `start` after all that came before on this connection, and after the flush too if there is a `receipt` for it to send. It is
   * kept here, so that a connection that ends meanwhile lets go of its selectors at once.
   */
  startInOrder(receipt: string | undefined, start: () => void): void {
    const {
      core: { journal },
      sender,
    } = this.context;
    const startNext = this.startNext.bind(this, receipt);
    this.starts ??= new Denque();
    this.starts.push(start);
    if (receipt === undefined) {
      journal.afterRound(sender.round, startNext);
    } else {
      journal.afterFlush(startNext);
      sender.round = journal.lastRound;
    }
  }

  end(id: string, how: Ending = 'orderly'): void {
    const subscription = this.byId.get(id);
    if (!subscription) return;
    const { durable } = subscription;
    const holders = durable && this.byDurable?.get(durable);
    if (durable && holders?.delete(subscription) && holders.size === 0) this.byDurable?.delete(durable);
    this.byId.delete(id);
    // Its grace period counts towards the user's quota, which is kept only while the user has a session.
    if (subscription.presence) this.hasHadOnlyPlain = false;
    this.charge(subscription, -1);
    subscription.end(how);
  }

  holds(durable: Queue): boolean {
    return this.byDurable?.has(durable) === true;
  }

  endHoldersOf(durable: Queue): void {
    for (const { id } of this.byDurable?.get(durable) ?? []) this.end(id);
  }

  endAll(how: Ending): void {
    this.starts = undefined;
    for (const id of this.byId.keys()) this.end(id, how);
  }

  /** Why one of them is no longer allowed, if that is so. */
  whyForbidden(): StompError | undefined {
    for (const subscription of this.byId.values()) {
      const address = subscription.findForbidden();
      if (address) return forbidden('go on reading', address.full, this.context.client.identity);
    }
    return undefined;
  }

  private create(id: string, addresses: Address[], options: SubscribeOptions): Subscription {
    const subscription = new Subscription(detachedText(id), addresses, options, this.context);
    this.byId.set(subscription.id, subscription);
    subscription.applyPresence();
    this.charge(subscription, 1);
    return subscription;
  }

  private startNext(receipt: string | undefined): void {
    const start = this.starts?.shift();
    if (this.starts?.length === 0) this.starts = undefined;
    if (start) start();
    else if (receipt !== undefined) this.context.client.send('RECEIPT', { 'receipt-id': receipt });
  }

  /** For a reload. Ends the connection if one of them watches a topic that no longer has presence. */
  applyPolicies(): void {
    const { client, presence } = this.context;
    for (const subscription of this.byId.values()) {
      subscription.bindings?.leaveUnmatched();
      this.charge(subscription, -1);
      subscription.applyPresence();
      this.charge(subscription, 1);
      const refusal = presence.whyUnwatchable(subscription.addresses);
      if (refusal) refuseSubscription(client, subscription.id, refusal);
    }
  }

  private charge({ id, addresses, options, presence }: Subscription, sign: 1 | -1): void {
    const bytes = sign * (subscriptionBytes(id, addresses, options.selection) + (presence?.memoryBytes ?? 0));
    const { client, core } = this.context;
    this.bytes += bytes;
    client.account.user.subscriptions += sign * addresses.length;
    client.account.user.searches += sign * options.selection.searches;
    client.account.hold(bytes);
    core.memory.subscriptions.charge(bytes);
  }
}
