import Denque from 'denque';
import type { Ending, SessionLink, TrackedFrame } from '../connections/link.ts';
import type { Core, QueueEntry } from '../core/core.ts';
import { HandOver } from '../core/core.ts';
import type { Slab } from '../runtime/slabs.ts';
import { NO_SLAB } from '../runtime/slabs.ts';
import type { InFlight } from './in-flight.ts';
import { DELIVERY_BYTES, RETURNED } from './in-flight.ts';

export interface AutoAckContext {
  readonly client: { readonly link: Pick<SessionLink, 'answeredPing' | 'hold' | 'recall'> };
  readonly core: Pick<Core, 'journal' | 'redelivery' | 'acknowledge' | 'counters'>;
  readonly inFlight: Pick<InFlight, 'charge'>;
}

/** The frame of one message from a queue. */
class AutoDelivery implements TrackedFrame {
  state: TrackedFrame['state'] = 'queued';
  pingNumber = 0;

  constructor(
    private readonly autoAck: AutoAck,
    /** Undefined once nothing is left to settle or to return. */
    public entry: QueueEntry | HandOver | undefined,
    readonly needsPong: boolean,
    readonly memoryBytes: number,
    readonly ownBytes: number,
    readonly slab: Slab,
  ) {}

  writeEnded(): void {
    this.autoAck.writeEnded(this);
  }
}

/**
 * Settles what one `ack:auto` subscription takes from queues. A message is settled when the system has taken its frame,
 * or, if it is stored and the client answers pings, at the pong that follows. Until then it can still return.
 */
export class AutoAck {
  /** How many need a pong and have not had it. The prefetch limits these. */
  unconfirmedCount = 0;
  unconfirmedBytes = 0;
  /** Both are in the order of sending, in which a link also writes. */
  private readonly unwritten = new Denque<AutoDelivery>();
  private readonly awaitingPong = new Denque<AutoDelivery>();
  private ending: Ending | undefined = undefined;

  /**
   * `waiting` is the connection's set of the `AutoAck`s that wait for a pong, or have ended in the middle of a write.
   */
  constructor(
    private readonly context: AutoAckContext,
    private readonly waiting: Set<AutoAck>,
    private readonly flow: { wake(): void },
  ) {}

  get size(): number {
    return this.unwritten.length + this.awaitingPong.length;
  }

  /** Gives what to send with the message's frame. */
  track(entry: QueueEntry | HandOver): TrackedFrame {
    const { message, queue } = entry;
    const needsPong = this.context.client.link.answeredPing > 0 && queue.isDurable(message);
    const ownBytes = DELIVERY_BYTES + (needsPong ? message.headBytes : 0);
    const delivery = new AutoDelivery(
      this,
      entry,
      needsPong,
      ownBytes + (needsPong ? message.record.length : 0),
      ownBytes,
      needsPong ? message.slab : NO_SLAB,
    );
    if (!(entry instanceof HandOver)) queue.markSent(entry);
    this.unwritten.push(delivery);
    this.count(delivery, 1);
    return delivery;
  }

  writeEnded(delivery: AutoDelivery): void {
    const { link } = this.context.client;
    if (this.ending) {
      if (!delivery.entry) return;
      this.unwritten.shift();
      if (delivery.state === 'written' && this.isSettledByWrite(delivery)) this.settle(delivery);
      else this.giveBack(delivery);
      if (this.unwritten.length > 0) return;
      this.waiting.delete(this);
      // The receipt for the UNSUBSCRIBE or DISCONNECT comes next, and must not go before this change is on disk.
      this.context.core.journal.afterFlush(link.hold());
    } else if (delivery.state === 'written') {
      this.unwritten.shift();
      if (delivery.needsPong && delivery.pingNumber > link.answeredPing) this.awaitPong(delivery);
      else this.settle(delivery);
    }
  }

  /** Settles all that was written before the ping that the client has just answered. */
  confirm(): void {
    const { awaitingPong } = this;
    const { link } = this.context.client;
    while ((awaitingPong.peekFront()?.pingNumber ?? Infinity) <= link.answeredPing) {
      this.settle(awaitingPong.shift() as AutoDelivery);
    }
    if (this.size === 0) this.waiting.delete(this);
  }

  /** Call this while the subscription is still at its queues, so that an empty one is not removed first. */
  end(how: Ending): void {
    const { unwritten, awaitingPong } = this;
    const { link } = this.context.client;
    this.ending = how;
    for (const delivery of takeAll(awaitingPong)) {
      if (how === 'orderly') this.settle(delivery);
      else this.giveBack(delivery);
    }
    for (const delivery of takeAll(unwritten)) {
      if (delivery.entry instanceof HandOver) delivery.entry = delivery.entry.enqueue();
      // A write in progress cannot be undone, so its outcome decides between settling and returning.
      // Through an edge, it is not even known yet whether the write has begun.
      const awaitsWrite = delivery.state === 'writing' && (this.isSettledByWrite(delivery) || link.recall);
      if (awaitsWrite && delivery.entry) unwritten.push(delivery);
      else this.giveBack(delivery);
    }
    if (unwritten.length === 0) {
      this.waiting.delete(this);
      return;
    }
    this.waiting.add(this);
    link.recall?.(unwritten.toArray(), how === 'orderly');
  }

  /** After `end`, for when the store will close before the write in progress ends. */
  abandon(): void {
    for (const delivery of takeAll(this.unwritten)) this.giveBack(delivery);
    this.waiting.delete(this);
  }

  /** For a subscription that has ended. */
  private isSettledByWrite({ needsPong }: AutoDelivery): boolean {
    return this.ending === 'orderly' || !needsPong;
  }

  private awaitPong(delivery: AutoDelivery): void {
    const entry = delivery.entry as QueueEntry;
    entry.queue.acknowledgeForNow(entry);
    if (this.awaitingPong.push(delivery) === 1) this.waiting.add(this);
  }

  private settle(delivery: AutoDelivery): void {
    const entry = this.release(delivery);
    if (entry) this.context.core.acknowledge(entry);
    else this.context.core.counters.acknowledged++;
    if (delivery.needsPong) this.flow.wake();
  }

  private giveBack(delivery: AutoDelivery): void {
    const entry = this.release(delivery);
    const mayHaveArrived = delivery.state !== 'queued';
    if (!mayHaveArrived) delivery.state = 'withdrawn';
    if (!entry) return;
    if (mayHaveArrived || entry.queue.definition.isDeleted) this.context.core.redelivery.handleFailure(entry, RETURNED);
    else this.context.core.redelivery.requeue(entry);
  }

  /** Gives its entry, if it has one in a queue. */
  private release(delivery: AutoDelivery): QueueEntry | undefined {
    const { entry } = delivery;
    delivery.entry = undefined;
    this.count(delivery, -1);
    return entry instanceof HandOver ? undefined : entry;
  }

  private count(delivery: AutoDelivery, sign: 1 | -1): void {
    const { needsPong, memoryBytes } = delivery;
    this.context.inFlight.charge(delivery, sign);
    if (!needsPong) return;
    this.unconfirmedCount += sign;
    this.unconfirmedBytes += sign * memoryBytes;
  }
}

function takeAll(deliveries: Denque<AutoDelivery>): AutoDelivery[] {
  const all = deliveries.toArray();
  deliveries.clear();
  return all;
}
