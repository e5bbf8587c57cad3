import { type Delivery, Violation } from '../history.ts';
import type { Evidence } from './evidence.ts';

/** No queue delivers faster than its `rateLimit`, or has more in flight than its `maxInFlight`. */
export function checkLimits(evidence: Evidence): void {
  for (const queue of new Set(evidence.stays.map((stay) => stay.queue))) {
    const deliveries = evidence.stays
      .flatMap((stay) => (stay.queue === queue ? stay.deliveries : []))
      .sort((one, other) => one.at.order - other.at.order);
    checkRate(queue, deliveries, evidence);
    checkInFlight(queue, deliveries, evidence);
  }
}

function checkRate(queue: string, deliveries: Delivery[], evidence: Evidence): void {
  const { rateLimit } = evidence.plan.rulesOf(queue);
  if (!rateLimit) return;
  for (const [index, { at, subscription }] of deliveries.entries()) {
    // A later start knows of a delivery only if that was saved, and then goes by the wall clock.
    const isKnown = (earlier: Delivery) =>
      earlier.subscription.request.connection.term === subscription.request.connection.term ||
      (evidence.isSaved(earlier.subscription.request, earlier.at) && earlier.at.jumps === at.jumps);
    const recent = deliveries
      .slice(0, index)
      .filter((one) => at.uptime - one.at.uptime < rateLimit.per && isKnown(one));
    if (recent.length >= rateLimit.messages)
      throw new Violation('rate limit', `${queue} made ${recent.length + 1} deliveries within ${rateLimit.per} ms`);
  }
}

function checkInFlight(queue: string, deliveries: Delivery[], evidence: Evidence): void {
  const { maxInFlight } = evidence.plan.rulesOf(queue);
  if (!maxInFlight) return;
  for (const [index, { at }] of deliveries.entries()) {
    const held = deliveries.slice(0, index).filter((one) => !one.settlement?.unit.prepared && evidence.isHeld(one, at));
    if (held.length >= maxInFlight) throw new Violation('in flight', `${queue} had ${held.length + 1} in flight`);
  }
}
