import type { QueueEntry } from '../core/queues/queue-entry.ts';
import { plainDigits } from '../frames/frame.ts';
import type { Failure } from '../policy/verdict.ts';
import { BusyMap } from '../runtime/busy-map.ts';
import type { Login } from './login.ts';
import type { Session } from './session.ts';
import { AutoAck } from './subscriptions/auto-ack.ts';
import type { Delivery } from './subscriptions/delivery.ts';
import { DELIVERY_BYTES } from './subscriptions/delivery.ts';

/** The deliveries that one connection has yet to settle, by the names that an ACK may give them. */
export class Deliveries {
  heldBytes = 0;
  private lastNumber = 0;
  private byNumber: BusyMap<number, Delivery> | undefined = undefined;
  /** Built only for a client that acknowledges by `message-id`. */
  private byMessageId: BusyMap<string, Set<Delivery>> | undefined = undefined;
  private waitingAutoAcks: Set<AutoAck> | undefined = undefined;

  constructor(private readonly session: Session) {}

  get size(): number {
    return this.byNumber?.entries.size ?? 0;
  }

  /** For an `ack:auto` subscription, whose deliveries no ACK can name. */
  newAutoAck(wake: () => void): AutoAck {
    const { link, core } = this.session;
    const { redelivery, context } = core.destinations;
    const { journal, counters } = context;
    this.waitingAutoAcks ??= new Set();
    const charge = this.charge.bind(this);
    return new AutoAck({ link, journal, redelivery, counters, waiting: this.waitingAutoAcks, charge, wake });
  }

  /** The client has answered a ping. */
  confirm(): void {
    for (const autoAck of this.waitingAutoAcks ?? []) autoAck.confirm();
  }

  /** Once the connection has ended, gives back the `ack:auto` messages whose write is still in progress. */
  abandonWrites(): void {
    for (const autoAck of this.waitingAutoAcks ?? []) autoAck.abandon();
  }

  nextNumber(): number {
    return ++this.lastNumber;
  }

  add(delivery: Delivery): void {
    this.byNumber ??= new BusyMap();
    this.byNumber.set(delivery.number, delivery);
    this.index(delivery);
    this.charge(delivery, 1);
  }

  /** From now on its memory is the transaction's, so a transaction that stays open cuts no one's prefetch. */
  leaveToTransaction(delivery: Delivery): void {
    this.charge(delivery, -1);
    this.session.core.memory.clients.hold(delivery.slab, 0, 1);
  }

  /** `id` is an `ack` value or a `message-id`. */
  find(id: string, subscriptionId: string | undefined): Delivery | undefined {
    const own = this.session.id;
    if (id[own.length] === '.' && id.startsWith(own)) return this.byNumber?.get(plainDigits(id, own.length + 1) ?? 0);
    if (!this.byMessageId) {
      this.byMessageId = new BusyMap();
      for (const delivery of this.byNumber?.entries.values() ?? []) this.index(delivery);
    }
    let held: Delivery | undefined;
    for (const delivery of this.byMessageId.get(id) ?? []) {
      if (subscriptionId !== undefined && delivery.subscription.id !== subscriptionId) continue;
      if (!delivery.transaction) return delivery;
      held ??= delivery;
    }
    return held;
  }

  acknowledge(delivery: Delivery): void {
    const entry = this.release(delivery);
    if (!entry) return;
    entry.queue.remove(entry);
    this.session.core.destinations.context.counters.acknowledged++;
  }

  fail(delivery: Delivery, failure: Failure): void {
    const { destinations } = this.session.core;
    const entry = this.release(delivery);
    if (entry) destinations.redelivery.handleFailure(entry, failure, delivery.subscription.terms.declared);
    else if (failure.kind !== 'returned') destinations.context.counters.drop('topic-nack');
  }

  /** Ends the connection's part in a delivery, and gives its entry if it is from a queue. */
  release(delivery: Delivery): QueueEntry | undefined {
    this.byNumber?.delete(delivery.number);
    const sharingId = this.byMessageId?.get(delivery.messageId);
    if (sharingId?.delete(delivery) && sharingId.size === 0) this.byMessageId?.delete(delivery.messageId);
    if (delivery.transaction) this.session.core.memory.clients.hold(delivery.slab, 0, -1);
    else this.charge(delivery, -1);
    delivery.subscription.unsettled.remove(delivery);
    return delivery.entry;
  }

  private index(delivery: Delivery): void {
    if (!this.byMessageId) return;
    const { messageId } = delivery;
    this.byMessageId.set(messageId, (this.byMessageId.get(messageId) ?? new Set<Delivery>()).add(delivery));
  }

  private charge({ slab, memoryBytes }: Pick<Delivery, 'slab' | 'memoryBytes'>, sign: 1 | -1): void {
    const { core, login } = this.session;
    this.heldBytes += sign * memoryBytes;
    (login as Login).account.user.inFlightBytes += sign * memoryBytes;
    core.memory.inFlight.hold(slab, DELIVERY_BYTES, sign);
  }
}
