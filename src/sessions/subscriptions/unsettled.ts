import type { Alarm } from '../../runtime/clock.ts';
import { type Ending, LOST, RETURNED } from '../ending.ts';
import type { Transaction } from '../transactions.ts';
import { type Delivery, DeliveryList } from './delivery.ts';
import type { Subscription } from './subscription.ts';

/** The deliveries that one subscription holds, and the `ackTimeout` on the oldest of them. */
export class Unsettled {
  readonly unacknowledged = new DeliveryList();
  private readonly inTransactions = new DeliveryList();
  private timed: Delivery | undefined = undefined;
  private timeoutAt = Infinity;
  private alarm: Alarm | undefined = undefined;
  private alarmAt = Infinity;

  constructor(private readonly subscription: Subscription) {}

  get size(): number {
    return this.unacknowledged.size + this.inTransactions.size + (this.subscription.autoAck?.size ?? 0);
  }

  add(delivery: Delivery): void {
    this.unacknowledged.push(delivery);
    if (!this.timed) this.timeOldest();
  }

  /** What an ACK or NACK of `named` applies to. */
  coveredBy(named: Delivery): Delivery[] {
    if (this.subscription.terms.ack === 'client') return this.unacknowledged.through(named.number);
    return named.transaction ? [] : [named];
  }

  handTo(transaction: Transaction, delivery: Delivery): void {
    this.unacknowledged.remove(delivery);
    this.inTransactions.push(delivery);
    delivery.transaction = transaction;
    this.subscription.wake();
  }

  remove(delivery: Delivery): void {
    (delivery.transaction ? this.inTransactions : this.unacknowledged).remove(delivery);
    if (delivery === this.timed) this.timeOldest();
    this.subscription.settled(delivery);
  }

  /** Gives back all but what transactions hold. */
  end(how: Ending): void {
    const { deliveries } = this.subscription.session;
    this.unacknowledged.through(Infinity).forEach((delivery, index) => {
      // The others were merely prefetched.
      deliveries.fail(delivery, how === 'lost' && index === 0 && delivery.entry ? LOST : RETURNED);
    });
  }

  private timeOldest(): void {
    const { oldest } = this.unacknowledged;
    const held = this.inTransactions.oldest;
    this.timed = held && (!oldest || held.number < oldest.number) ? held : oldest;
    const ms = this.timed?.entry?.queue.policy.ackTimeout;
    this.timeoutAt = ms ? this.subscription.session.intake.uptime + ms : Infinity;
    // The alarm is left alone while the deadline only moves later, as it does with each ACK.
    if (this.timeoutAt < this.alarmAt || (this.alarm && !this.timed)) this.setAlarm();
  }

  private setAlarm(): void {
    const { core, intake } = this.subscription.session;
    this.alarm?.cancel();
    this.alarmAt = this.timeoutAt;
    this.alarm =
      this.alarmAt === Infinity ? undefined : core.clock.after(this.alarmAt - intake.uptime, () => this.ring());
  }

  private ring(): void {
    const { timed } = this;
    const { intake, deliveries } = this.subscription.session;
    if (timed && intake.uptime >= this.timeoutAt) {
      const { transaction, entry } = timed;
      if (transaction) {
        transaction.lostDelivery();
        transaction.deliveries.delete(timed);
      }
      const cause = `No acknowledgement came within the ackTimeout of ${entry?.queue.policy.ackTimeout} ms.`;
      deliveries.fail(timed, { kind: 'failed', cause });
    }
    this.setAlarm();
  }
}
