import type { Ending } from '../connections/link.ts';
import type { Client } from '../connections/session-port.ts';
import type { SubscribeOptions } from '../connections/subscribe-options.ts';
import type { Core, QueueEntry } from '../core/core.ts';
import { detachedText, plainDigits } from '../frames/frame.ts';
import type { Failure } from '../policy/outcome.ts';
import type { Alarm } from '../runtime/clock.ts';
import { inOrder, SerialMap } from '../runtime/serial-map.ts';
import { NO_SLAB, type Slab } from '../runtime/slabs.ts';
import type { TopicMessage } from '../topics/topics.ts';

export const RETURNED: Failure = { kind: 'returned', cause: '' };
// These two have no retry delay, so that all that an ended connection held returns to its queue in order.
export const LOST: Failure = {
  kind: 'failed',
  cause: "The consumer's connection was lost.",
  waitMs: 0,
  failedInBatch: true,
};
export const ABANDONED: Failure = {
  kind: 'failed',
  cause: 'The connection closed with its transaction open.',
  waitMs: 0,
};

/** The memory of one delivery, including the objects of its message. */
export const DELIVERY_BYTES = 500;

/** An open transaction, as the deliveries that it has acknowledged see it. */
export interface HoldingTransaction {
  /** The delivery has timed out, so the transaction can no longer commit. */
  lose(delivery: Delivery): void;
}

/** A message that has been sent, and waits for its ACK or NACK. */
export class Delivery {
  transaction: HoldingTransaction | undefined = undefined;
  older: Delivery | undefined = undefined;
  newer: Delivery | undefined = undefined;
  readonly memoryBytes: number;
  /** What it takes besides its slab. A message whose headers have been read keeps them as text too. */
  readonly ownBytes: number;
  readonly slab: Slab;
  /** The id of a topic's message, which is all that is kept of it. */
  private readonly copyId: string | undefined;

  /** `entry` is undefined for a topic's message. */
  constructor(
    readonly number: number,
    readonly subscription: SubscriptionInFlight,
    readonly entry: QueueEntry | undefined,
    message: TopicMessage,
  ) {
    this.copyId = entry ? undefined : detachedText(message.id);
    this.slab = entry?.message.slab ?? NO_SLAB;
    this.ownBytes = DELIVERY_BYTES + (entry?.message.headBytes ?? 0);
    this.memoryBytes = this.ownBytes + (entry?.message.record.length ?? 0);
  }

  get messageId(): string {
    return this.copyId ?? (this.entry as QueueEntry).message.id;
  }
}

/** Deliveries in order, any of which can leave at no cost. A Set is slow to give its first after many deletions. */
class DeliveryList {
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

/** A subscription, as its deliveries see it. */
export interface Prefetching {
  readonly id: string;
  readonly options: Pick<SubscribeOptions, 'ack' | 'ackTimeout' | 'retryOverrides'>;
  /** There is room for another delivery. */
  wake(): void;
  settled(delivery: Delivery): void;
  /** The delivery has met its `ackTimeout`, and is about to fail. */
  timedOut?(delivery: Delivery): void;
}

function doNothing(): void {}

/** The deliveries that one subscription holds, and the `ackTimeout` on the oldest of them. */
export class SubscriptionInFlight {
  readonly unacknowledged = new DeliveryList();
  private readonly inTransactions = new DeliveryList();
  hasEnded = false;
  private timed: Delivery | undefined = undefined;
  private timeoutAt = Infinity;
  private alarm: Alarm | undefined = undefined;
  private alarmAt = Infinity;

  constructor(
    public flow: Prefetching,
    private readonly inFlight: InFlight,
  ) {}

  get size(): number {
    return this.unacknowledged.size + this.inTransactions.size;
  }

  add(delivery: Delivery): void {
    this.unacknowledged.push(delivery);
    if (!this.timed) this.timeOldest();
  }

  // STOMP 1.2, "SUBSCRIBE ack Header" and "NACK": under ack:client, an ACK or NACK also covers every earlier message.
  coveredBy(named: Delivery): Delivery[] {
    if (this.flow.options.ack === 'client') return this.unacknowledged.through(named.number);
    return named.transaction ? [] : [named];
  }

  /** Starts a delivery's `ackTimeout` again. As an ACK does, under ack:client that covers the earlier ones too. */
  touch(delivery: Delivery): void {
    // The time of any other has yet to start.
    if (delivery === this.timed || this.flow.options.ack === 'client') this.timeOldest();
  }

  handTo(transaction: HoldingTransaction, delivery: Delivery): void {
    this.unacknowledged.remove(delivery);
    this.inTransactions.push(delivery);
    delivery.transaction = transaction;
    this.flow.wake();
  }

  remove(delivery: Delivery): void {
    (delivery.transaction ? this.inTransactions : this.unacknowledged).remove(delivery);
    if (delivery === this.timed) this.timeOldest();
    this.flow.settled(delivery);
  }

  // STOMP 1.2, "SUBSCRIBE ack Header": a message that was never acknowledged counts as not processed.
  /** Gives back all but what transactions hold. */
  end(how: Ending): void {
    const { id, options } = this.flow;
    const { ack, ackTimeout, retryOverrides } = options;
    this.hasEnded = true;
    // Open transactions and aborted deliveries still refer to this, and must not keep the flow's selector in memory.
    this.flow = { id, options: { ack, ackTimeout, retryOverrides }, wake: doNothing, settled: doNothing };
    this.unacknowledged.through(Infinity).forEach((delivery, index) => {
      // The client was working on the oldest, and the others were merely prefetched.
      this.inFlight.fail(delivery, how === 'lost' && index === 0 && delivery.entry ? LOST : RETURNED);
    });
  }

  private timeOldest(): void {
    const { oldest } = this.unacknowledged;
    const held = this.inTransactions.oldest;
    this.timed = held && (!oldest || held.number < oldest.number) ? held : oldest;
    const ms = this.ackTimeoutOf(this.timed);
    this.timeoutAt = ms ? this.inFlight.client.uptime + ms : Infinity;
    // The alarm is left alone while the deadline only moves later, as it does with each ACK.
    if (this.timeoutAt < this.alarmAt || (this.alarm && !this.timed)) this.setAlarm();
  }

  private ackTimeoutOf(delivery: Delivery | undefined): number | undefined {
    const entry = delivery?.entry;
    return entry && (this.flow.options.ackTimeout ?? entry.queue.policy.ackTimeout);
  }

  private setAlarm(): void {
    const { core, client } = this.inFlight;
    this.alarm?.cancel();
    this.alarmAt = this.timeoutAt;
    this.alarm =
      this.alarmAt === Infinity ? undefined : core.clock.after(this.alarmAt - client.uptime, () => this.checkTimeout());
  }

  private checkTimeout(): void {
    const { timed, inFlight } = this;
    if (timed && inFlight.client.uptime >= this.timeoutAt) {
      timed.transaction?.lose(timed);
      this.flow.timedOut?.(timed);
      const cause = `No acknowledgement came within the ackTimeout of ${this.ackTimeoutOf(timed)} ms.`;
      inFlight.fail(timed, { kind: 'failed', cause });
    }
    this.setAlarm();
  }
}

/** The deliveries that one connection has yet to settle, by the names that an ACK may give them. */
export class InFlight {
  heldBytes = 0;
  private lastNumber = 0;
  private prefix: string | undefined = undefined;
  private byNumber: SerialMap<number, Delivery> | undefined = undefined;
  /** Built only for a client that acknowledges by `message-id`. */
  private byMessageId: SerialMap<string, Set<Delivery>> | undefined = undefined;

  constructor(
    readonly client: Pick<Client, 'id' | 'uptime' | 'account'>,
    readonly core: Pick<Core, 'clock' | 'memory' | 'counters' | 'acknowledge' | 'redelivery'>,
  ) {}

  get size(): number {
    return this.byNumber?.size ?? 0;
  }

  add(
    subscription: SubscriptionInFlight,
    message: TopicMessage,
    entry: QueueEntry | undefined,
    number = ++this.lastNumber,
  ): Delivery {
    const delivery = new Delivery(number, subscription, entry, message);
    this.byNumber ??= new SerialMap();
    this.byNumber.add(delivery.number, delivery);
    this.index(delivery);
    this.charge(delivery, 1);
    subscription.add(delivery);
    return delivery;
  }

  /** An `ack` value is this and its delivery's number, so that an ACK left over from an earlier connection settles nothing. */
  get ackPrefix(): string {
    this.prefix ??= detachedText(`${this.client.id}.`);
    return this.prefix;
  }

  /** The number in an `ack` value of this connection, or undefined if `id` is something else. */
  numberIn(id: string): number | undefined {
    const { ackPrefix } = this;
    return id.startsWith(ackPrefix) ? (plainDigits(id, ackPrefix.length) ?? 0) : undefined;
  }

  /** `id` is an `ack` value or a `message-id`. */
  find(id: string, subscriptionId: string | undefined): Delivery | undefined {
    const number = this.numberIn(id);
    if (number !== undefined) return this.byNumber?.get(number);
    if (!this.byMessageId) {
      this.byMessageId = new SerialMap();
      for (const [, delivery] of inOrder(this.byNumber)) this.index(delivery);
    }
    let held: Delivery | undefined;
    for (const delivery of this.byMessageId.get(id) ?? []) {
      if (subscriptionId !== undefined && delivery.subscription.flow.id !== subscriptionId) continue;
      if (!delivery.transaction) return delivery;
      held ??= delivery;
    }
    return held;
  }

  /** From now on its memory is the transaction's, so a transaction that stays open cuts no one's prefetch. */
  handTo(transaction: HoldingTransaction, delivery: Delivery): void {
    this.charge(delivery, -1);
    this.core.memory.clients.hold(delivery.slab, 0, 1);
    delivery.subscription.handTo(transaction, delivery);
  }

  acknowledge(delivery: Delivery): void {
    const entry = this.release(delivery);
    if (entry) this.core.acknowledge(entry);
  }

  fail(delivery: Delivery, failure: Failure): void {
    const entry = this.release(delivery);
    if (entry) this.core.redelivery.handleFailure(entry, failure, delivery.subscription.flow.options.retryOverrides);
    else if (failure.kind !== 'returned') this.core.counters.drop('topic-nack');
  }

  /** Ends the connection's part in a delivery, and gives its entry if it is from a queue. */
  release(delivery: Delivery): QueueEntry | undefined {
    this.byNumber?.delete(delivery.number);
    const sharingId = this.byMessageId?.get(delivery.messageId);
    if (sharingId?.delete(delivery) && sharingId.size === 0) this.byMessageId?.delete(delivery.messageId);
    if (delivery.transaction) this.core.memory.clients.hold(delivery.slab, 0, -1);
    else this.charge(delivery, -1);
    delivery.subscription.remove(delivery);
    return delivery.entry;
  }

  charge({ slab, memoryBytes, ownBytes }: Pick<Delivery, 'slab' | 'memoryBytes' | 'ownBytes'>, sign: 1 | -1): void {
    this.heldBytes += sign * memoryBytes;
    this.client.account.user.inFlightBytes += sign * memoryBytes;
    this.core.memory.inFlight.hold(slab, ownBytes, sign);
  }

  private index(delivery: Delivery): void {
    if (!this.byMessageId) return;
    const { messageId } = delivery;
    this.byMessageId.set(messageId, (this.byMessageId.get(messageId) ?? new Set<Delivery>()).add(delivery));
  }
}
