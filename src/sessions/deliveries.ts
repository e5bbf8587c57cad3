import type { Queued } from '../destinations/queue/queued.ts';
import { plainDigits } from '../frames/frame.ts';
import type { Setback } from '../policy/verdict.ts';
import { BusyMap } from '../runtime/busy-map.ts';
import type { Session } from './session.ts';
import { AutoAck } from './subscriptions/auto-ack.ts';
import type { Delivery } from './subscriptions/delivery.ts';

/** The deliveries that one connection has yet to settle, by the names that an ACK may give them. */
export class Deliveries {
  heldBytes = 0;
  private lastNumber = 0;
  private byNumber: BusyMap<number, Delivery> | undefined = undefined;
  /** Built only for a client that acknowledges by `message-id`. */
  private byMessageId: BusyMap<string, Delivery[]> | undefined = undefined;
  private waitingAutoAcks: Set<AutoAck> | undefined = undefined;

  constructor(private readonly session: Session) {}

  get size(): number {
    return this.byNumber?.entries.size ?? 0;
  }

  /** For an `ack:auto` subscription, whose deliveries no ACK can name. */
  newAutoAck(wake: () => void): AutoAck {
    const { link, core } = this.session;
    const { setbacks, services } = core.destinations;
    const { journal, counters } = services;
    this.waitingAutoAcks ??= new Set();
    const charge = (bytes: number): void => this.charge(bytes);
    return new AutoAck({ link, journal, setbacks, counters, waiting: this.waitingAutoAcks, charge, wake });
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
    this.charge(delivery.memoryBytes);
  }

  /** `id` is an `ack` value or a `message-id`. */
  find(id: string, subscriptionId: string | undefined): Delivery | undefined {
    const own = this.session.id;
    if (id[own.length] === '.' && id.startsWith(own)) return this.byNumber?.get(plainDigits(id, own.length + 1) ?? 0);
    if (!this.byMessageId) {
      this.byMessageId = new BusyMap();
      for (const delivery of this.byNumber?.entries.values() ?? []) this.index(delivery);
    }
    const fitting = this.byMessageId
      .get(id)
      ?.filter(({ subscription }) => subscriptionId === undefined || subscription.id === subscriptionId);
    return fitting?.find(({ transaction }) => !transaction) ?? fitting?.[0];
  }

  acknowledge(delivery: Delivery): void {
    const entry = this.release(delivery);
    if (!entry) return;
    entry.queue.remove(entry);
    this.session.core.destinations.services.counters.acknowledged++;
  }

  fail(delivery: Delivery, setback: Setback): void {
    const { destinations } = this.session.core;
    const entry = this.release(delivery);
    if (entry) destinations.setbacks.suffer(entry, setback, delivery.subscription.terms.declared);
    else if (setback.kind !== 'returned') destinations.services.counters.drop('topic-nack');
  }

  /** Ends the connection's part in a delivery, and gives its entry if it is from a queue. */
  release(delivery: Delivery): Queued | undefined {
    this.byNumber?.delete(delivery.number);
    if (this.byMessageId) {
      const others = this.byMessageId.get(delivery.messageId)?.filter((other) => other !== delivery);
      if (others?.length) this.byMessageId.set(delivery.messageId, others);
      else this.byMessageId.delete(delivery.messageId);
    }
    this.charge(-delivery.memoryBytes);
    delivery.subscription.unsettled.remove(delivery);
    return delivery.entry;
  }

  private index(delivery: Delivery): void {
    if (!this.byMessageId) return;
    const { messageId } = delivery;
    this.byMessageId.set(messageId, [...(this.byMessageId.get(messageId) ?? []), delivery]);
  }

  private charge(bytes: number): void {
    this.heldBytes += bytes;
    this.session.core.memory.charge(bytes);
  }
}
