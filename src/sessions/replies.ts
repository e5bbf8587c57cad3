import type { Temporary } from '../destinations/temporaries.ts';
import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import type { Session } from './session.ts';
import type { Subscription } from './subscriptions/subscription.ts';
import { PLAIN_TERMS } from './subscriptions/terms.ts';

const TEMPORARY_BYTES = 1024;

/** One connection's temporary destinations, to which others reply. */
export class Replies {
  heldBytes = 0;
  private readonly byAlias = new Map<string, Temporary>();
  /** By full name, who subscribes to each: its owner, no one yet, or the broker for the owner. */
  private readonly subscribers = new Map<string, 'owner' | 'none' | Subscription>();
  /** No less than what waits in its temporary queues, which is added up only when this is too much. */
  private countedBytes = 0;

  constructor(private readonly session: Session) {}

  /** The unguessable name behind `/temp-queue/X`, which comes into being on use. */
  addressOf(alias: Address): Address {
    return (this.byAlias.get(alias.full) ?? this.create(alias)).address;
  }

  owns({ full }: Address): boolean {
    return this.subscribers.has(full);
  }

  /** The owner is about to subscribe to these, and takes over from the broker. */
  handOver(addresses: Address[]): void {
    for (const { full } of addresses.filter((address) => this.owns(address))) {
      const subscriber = this.subscribers.get(full);
      if (typeof subscriber === 'object' && !subscriber.hasEnded) this.session.subscriptions.end(subscriber.id);
      this.subscribers.set(full, 'owner');
    }
  }

  end(): void {
    for (const temporary of this.byAlias.values()) this.session.core.destinations.temporaries.end(temporary);
    this.session.core.memory.charge(-this.heldBytes);
  }

  private create(alias: Address): Temporary {
    const { destinations } = this.session.core;
    destinations.checkRoomFor(alias.full);
    const temporary = destinations.temporaries.create(alias, (bytes) => {
      this.subscribeForOwner(temporary);
      this.count(bytes);
    });
    this.byAlias.set(alias.full, temporary);
    this.subscribers.set(temporary.address.full, 'none');
    const bytes = TEMPORARY_BYTES + alias.full.length;
    this.heldBytes += bytes;
    this.session.core.memory.charge(bytes);
    return temporary;
  }

  // rx-stomp's RPC never subscribes to its reply queue, because RabbitMQ does that for it.
  private subscribeForOwner({ address, alias }: Temporary): void {
    const { link, subscriptions, core } = this.session;
    if (link.transport !== 'websocket' || this.subscribers.get(address.full) !== 'none') return;
    if (subscriptions.byId.has(alias)) return;
    const subscription = subscriptions.add(alias, [address], PLAIN_TERMS);
    this.subscribers.set(address.full, subscription);
    core.journal.inTurn(() => subscription.sources.joinAll());
  }

  // Anyone may send to a temporary queue, so what waits there is the owner's to answer for.
  private count(bytes: number): void {
    const { session } = this;
    const max = session.core.settings.limits.maxPendingBytes;
    this.countedBytes += bytes;
    if (this.countedBytes <= max) return;
    const { byName } = session.core.destinations.queues;
    const names = [...this.subscribers.keys()];
    const waitingBytes = names.reduce((sum, name) => sum + (byName.get(name)?.tally.bytes ?? 0), 0);
    this.countedBytes = Math.min(waitingBytes + bytes, max * 0.9);
    if (waitingBytes <= max) return;
    const message = `More than limits.maxPendingBytes, ${max}, waits in this connection's temporary queues. Read replies sooner.`;
    // Not in the middle of the sender's change.
    queueMicrotask(() => session.refuse(new StompError('slow-consumer', message)));
  }
}
