import { QuotaError } from '../access/quotas.ts';
import type { Client } from '../connections/session-port.ts';
import { PLAIN_OPTIONS } from '../connections/subscribe-options.ts';
import type { Core, Temporary } from '../core/core.ts';
import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import type { Subscription } from './subscription.ts';
import type { Subscriptions } from './subscriptions.ts';

const TEMPORARY_BYTES = 1024;
const ALIAS = /^\/temp-(queue|topic)\//;

/** Whether it is a connection's own name for a temporary destination, such as `/temp-queue/replies`. */
export function isAlias(name: string): boolean {
  return ALIAS.test(name);
}

/** One connection's temporary destinations, to which others reply. */
export class Replies {
  heldBytes = 0;
  private readonly byAlias = new Map<string, Temporary>();
  /** By full name, who subscribes to each: its owner, no one yet, or the broker for the owner. */
  private readonly subscribers = new Map<string, 'owner' | 'none' | Subscription>();
  /** What waits in its temporary queues. */
  private waitingBytes = 0;
  private isOverfull = false;

  constructor(
    private readonly client: Pick<Client, 'account' | 'link' | 'refuse' | 'isOpen'>,
    private readonly core: Pick<Core, 'temporaries' | 'capacity' | 'memory' | 'limits'>,
    private readonly subscriptions: Pick<Subscriptions, 'byId' | 'add' | 'end'>,
  ) {}

  /** The unguessable name behind `/temp-queue/X`, which is made on first use. */
  addressOf(alias: Address): Address {
    return (this.byAlias.get(alias.full) ?? this.create(alias)).address;
  }

  owns({ full }: Address): boolean {
    return this.subscribers.has(full);
  }

  /** Whether a SUBSCRIBE to `addresses` would take over the subscription that the broker made with this id. */
  wouldTakeOver(addresses: Address[], id: string): boolean {
    return addresses.some(({ full }) => {
      const subscriber = this.subscribers.get(full);
      return typeof subscriber === 'object' && subscriber.id === id;
    });
  }

  /** The owner is about to subscribe to these, and takes over from the broker. */
  takeOver(addresses: Address[]): void {
    for (const { full } of addresses.filter((address) => this.owns(address))) {
      const subscriber = this.subscribers.get(full);
      if (typeof subscriber === 'object' && !subscriber.hasEnded) this.subscriptions.end(subscriber.id);
      this.subscribers.set(full, 'owner');
    }
  }

  end(): void {
    for (const temporary of this.byAlias.values()) this.core.temporaries.end(temporary);
    this.core.memory.charge(-this.heldBytes);
    this.client.account.hold(-this.heldBytes - this.waitingBytes);
  }

  private create(alias: Address): Temporary {
    const { account } = this.client;
    const bytes = TEMPORARY_BYTES + 2 * alias.full.length;
    account.checkMemory(bytes);
    this.core.capacity.checkRoomFor(alias.full, account.isVisitor);
    const temporary = this.core.temporaries.create(alias, (queue) => {
      this.subscribeForOwner(temporary);
      if (queue) queue.meter ??= (change) => this.countWaiting(change);
    });
    this.byAlias.set(alias.full, temporary);
    this.subscribers.set(temporary.address.full, 'none');
    this.heldBytes += bytes;
    account.hold(bytes);
    this.core.memory.charge(bytes);
    return temporary;
  }

  // rx-stomp's RPC never subscribes to its reply queue, because RabbitMQ does that for it.
  private subscribeForOwner({ address, alias }: Temporary): void {
    const { client, subscriptions } = this;
    if (!client.link.subscribesToReplies || this.subscribers.get(address.full) !== 'none') return;
    if (subscriptions.byId.has(alias)) return;
    const subscription = subscriptions.add(alias, [address], PLAIN_OPTIONS);
    this.subscribers.set(address.full, subscription);
    subscription.start();
  }

  // Anyone may send to a temporary queue, so what waits there counts towards its owner's limits.
  private countWaiting(bytes: number): void {
    // A queue is emptied in the background, and its owner has given back all that it held by then.
    if (!this.client.isOpen) return;
    // The reply that passes a limit is let in, so that a single reply of any size can be received.
    const refusal = bytes > 0 && !this.isOverfull && this.overfull();
    this.waitingBytes += bytes;
    this.client.account.hold(bytes);
    if (!refusal) return;
    this.isOverfull = true;
    // Not in the middle of the sender's commit.
    queueMicrotask(() => this.client.refuse(refusal));
  }

  private overfull(): StompError | undefined {
    const { user, quota } = this.client.account;
    if (user.heldBytes > quota.memoryBytes && this.waitingBytes > 0) return new QuotaError('memoryBytes', quota);
    const max = this.core.limits.maxPendingBytes;
    if (this.waitingBytes <= max) return undefined;
    const message = `More than limits.maxPendingBytes, ${max}, waits in this connection's temporary queues. Read replies sooner.`;
    return new StompError('slow-consumer', message);
  }
}
