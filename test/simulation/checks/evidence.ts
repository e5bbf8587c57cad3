import type { Delivery, History, Moment, Request, Subscription, Unit } from '../history.ts';
import { LONGEST_STALL_MS, type Plan } from '../plan.ts';
import { type Copy, copiesIn, isPersistent, type Stay } from './copies.ts';

export const isBefore = (one: Moment | undefined, other: Moment | undefined) =>
  (one?.order ?? Infinity) < (other?.order ?? Infinity);

export const mayApply = ({ commit }: Unit) => commit !== undefined && !commit.isRefused;

export const countOf = ({ headers }: Delivery) => Number(headers.JMSXDeliveryCount);

/**
 * What the history proves, and what it leaves open. A frame without a receipt may or may not have taken effect,
 * so most questions have two forms: what surely happened, and what may have.
 */
export class Evidence {
  readonly copies: Copy[];
  readonly stays: Stay[];
  /** Units that were confirmed, or of which some lasting effect was seen. */
  readonly applied: Set<Unit>;
  /** The longest that the broker can take between deciding something and having it on disk, or on the wire. */
  readonly lagMs: number;

  constructor(
    readonly history: History,
    readonly plan: Plan,
  ) {
    this.copies = copiesIn(history);
    this.stays = this.copies.flatMap((copy) => (copy.dead ? [copy, copy.dead] : [copy]));
    this.lagMs = 20 + 5 * plan.slowestDiskMs + (plan.edges > 0 ? 3 * LONGEST_STALL_MS : 0);
    this.applied = new Set(history.units.filter(({ commit }) => commit?.confirmedAt));
    for (const { id, send } of this.copies) if (id && isPersistent(send)) this.applied.add(send.unit);
  }

  mayBeAcknowledged({ subscription, settlement, writtenAt }: Delivery): boolean {
    if (subscription.fields.ack === 'auto') return writtenAt !== undefined;
    return settlement?.verb === 'ACK' && mayApply(settlement.unit);
  }

  isAcknowledged(delivery: Delivery): boolean {
    const { subscription, settlement, writtenAt } = delivery;
    if (subscription.fields.ack === 'auto') {
      const { end } = subscription.request.connection;
      // The broker may learn that the connection broke before it learns that the write had just finished.
      if (!writtenAt || (end?.how === 'lost' && end.at.uptime === writtenAt.uptime)) return false;
      return this.isSaved(subscription.request, writtenAt);
    }
    if (settlement?.verb !== 'ACK' || !this.applied.has(settlement.unit)) return false;
    // A COMMIT goes through only if what it names is still held.
    if (settlement.unit.isTransaction && settlement.deliveries.at(-1) === delivery) return true;
    return !this.mayTimeOut(delivery, settlement.unit.commit?.confirmedAt);
  }

  hasFailed(delivery: Delivery): boolean {
    const { settlement, subscription } = delivery;
    if (settlement?.unit.abort?.confirmedAt) return true;
    if (settlement?.verb === 'NACK' && this.applied.has(settlement.unit)) return !settlement.fields.defer;
    const { end } = subscription.request.connection;
    if (end?.how !== 'lost' || !end.isClientsDoing || !this.isSaved(subscription.request, end.at)) return false;
    if (settlement) return Boolean(settlement.request.confirmedAt) && !settlement.unit.commit;
    const isOldest = this.earlier(delivery).every((other) => other.settlement?.request.confirmedAt);
    return isOldest && subscription.fields.ack !== 'auto' && !subscription.unsubscribe;
  }

  mayHaveFailed(delivery: Delivery): boolean {
    const { settlement, subscription } = delivery;
    const { end } = subscription.request.connection;
    if (subscription.fields.ack === 'auto') return false;
    if (this.isDeferred(delivery)) return false;
    if (settlement?.verb === 'NACK' || settlement?.unit.abort || this.plan.ackTimeout > 0) return true;
    if (end?.how === 'by the broker') return false;
    if (settlement?.unit.isTransaction) return true;
    const mayBeOldest = this.earlier(delivery).every((other) => other.settlement);
    return end?.how === 'lost' && mayBeOldest && !subscription.unsubscribe?.confirmedAt;
  }

  isDeferred(delivery: Delivery): boolean {
    const confirmedAt = delivery.settlement?.fields.defer && delivery.settlement.unit.commit?.confirmedAt;
    return Boolean(confirmedAt) && !this.mayTimeOut(delivery, confirmedAt || undefined);
  }

  /** Whether the client still had this delivery, beyond doubt, at that moment. */
  isHeld(delivery: Delivery, at: Moment): boolean {
    const { settlement, subscription } = delivery;
    const { end, term } = subscription.request.connection;
    const letGo = settlement?.unit.commit ?? settlement?.unit.abort;
    if (settlement?.unit.prepared?.isApplied) return isBefore(at, letGo?.at);
    const leaves = settlement?.request.confirmedAt ? undefined : subscription.unsubscribe;
    if (subscription.fields.ack === 'auto' || this.mayTimeOut(delivery, at)) return false;
    if (end && end.at.uptime - this.lagMs <= at.uptime) return false;
    return [letGo?.at, leaves?.at, end?.from, term.end?.at].every((moment) => isBefore(at, moment));
  }

  /** The most retries that this delivery's message is allowed. */
  retriesFor({ queue }: Stay, { subscription }: Delivery): number {
    const { maximumRedeliveries } = this.plan.rulesOf(queue);
    const declared = subscription.fields['jms.redeliveryPolicy.maximumRedeliveries'];
    return declared === undefined || queue.includes('DLQ') ? maximumRedeliveries : Number(declared);
  }

  /** Whether a subscription was still there, and being served, at the end of the calm. */
  outlastsCalm({ request, unsubscribe }: Subscription): boolean {
    const { calmAt } = this.history;
    return isBefore(request.confirmedAt, calmAt) && !unsubscribe && isBefore(calmAt, request.connection.end?.from);
  }

  private mayTimeOut({ at, touchedAt = at }: Delivery, by: Moment | undefined): boolean {
    const { ackTimeout } = this.plan;
    return ackTimeout > 0 && (by?.uptime ?? Infinity) - touchedAt.uptime + this.lagMs >= ackTimeout;
  }

  /** Whether the broker lived long enough after a moment to have written down what no receipt waited for. */
  isSaved({ connection: { term, cutAt } }: Request, at: Moment): boolean {
    return [term.end?.at, cutAt].every((end) => !end || end.uptime > at.uptime + this.lagMs);
  }

  private earlier(delivery: Delivery): Delivery[] {
    const { deliveries } = delivery.subscription;
    return deliveries.slice(0, deliveries.indexOf(delivery));
  }
}
