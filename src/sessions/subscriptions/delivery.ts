import type { Message } from '../../core/messages/message.ts';
import type { QueueEntry } from '../../core/queues/queue-entry.ts';
import { detachedText } from '../../frames/frame.ts';
import type { Slab } from '../../runtime/slabs.ts';
import { NO_SLAB } from '../../runtime/slabs.ts';
import type { Transaction } from '../transactions.ts';
import type { Subscription } from './subscription.ts';

/** With the objects of its message. */
export const DELIVERY_BYTES = 500;

/** A message that has been sent, and is not yet settled. */
export class Delivery {
  transaction: Transaction | undefined = undefined;
  older: Delivery | undefined = undefined;
  newer: Delivery | undefined = undefined;
  readonly memoryBytes: number;
  readonly slab: Slab;
  /** A topic's message is not kept. */
  private readonly copyId: string | undefined;

  constructor(
    readonly number: number,
    readonly subscription: Subscription,
    readonly entry: QueueEntry | undefined,
    message: Message,
  ) {
    this.copyId = entry ? undefined : detachedText(message.id);
    this.slab = entry ? message.slab : NO_SLAB;
    this.memoryBytes = DELIVERY_BYTES + (entry ? message.record.length : 0);
  }

  /** It names the connection, so that an ACK left over from an earlier one settles nothing. */
  get ackId(): string {
    return `${this.subscription.session.id}.${this.number}`;
  }

  get messageId(): string {
    return this.copyId ?? (this.entry as QueueEntry).message.id;
  }
}

/** Deliveries in order, any of which can leave at no cost. A Set is slow to give its first after many deletions. */
export class DeliveryList {
  size = 0;
  bytes = 0;
  oldest: Delivery | undefined = undefined;
  private newest: Delivery | undefined = undefined;

  push(delivery: Delivery): void {
    delivery.older = this.newest;
    if (this.newest) this.newest.newer = delivery;
    else this.oldest = delivery;
    this.newest = delivery;
    this.size++;
    this.bytes += delivery.memoryBytes;
  }

  remove(delivery: Delivery): void {
    const { older, newer } = delivery;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    delivery.older = undefined;
    delivery.newer = undefined;
    this.size--;
    this.bytes -= delivery.memoryBytes;
  }

  through(number: number): Delivery[] {
    const deliveries: Delivery[] = [];
    for (let at = this.oldest; at && at.number <= number; at = at.newer) deliveries.push(at);
    return deliveries;
  }
}
