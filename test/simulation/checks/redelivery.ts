import { type Delivery, Violation } from '../history.ts';
import { nameOf, type Stay } from './copies.ts';
import { countOf, type Evidence } from './evidence.ts';

/** A message comes again only if it was given back, after its wait, and with its failures counted. */
export function checkRedeliveries(evidence: Evidence): void {
  for (const stay of evidence.stays) {
    stay.deliveries.forEach((delivery, index) => {
      const previous = stay.deliveries[index - 1];
      if (previous) checkReturn(stay, previous, delivery, evidence);
      checkCount(stay, previous, delivery, evidence);
    });
  }
}

function checkReturn(stay: Stay, previous: Delivery, { at, headers }: Delivery, evidence: Evidence): void {
  const { settlement } = previous;
  const name = nameOf(stay);
  if (evidence.isAcknowledged(previous)) {
    if (!settlement || settlement.unit.commit?.confirmedAt) throw new Violation('returned', `${name} was acknowledged`);
    throw new Violation('torn', `${settlement.unit.name} applied without its ACK of ${name}`);
  }
  if (evidence.isHeld(previous, at)) throw new Violation('duplicate', `${name} is with two consumers at once`);
  if (headers.redelivered !== 'true') throw new Violation('count', `${name} came again, without redelivered:true`);
  const hasFailed = evidence.hasFailed(previous);
  if (!hasFailed && !evidence.isDeferred(previous)) return;
  if (hasFailed && countOf(previous) > evidence.retriesFor(stay, previous))
    throw new Violation('count', `${name} had no retry left`);

  const nack = settlement?.verb === 'NACK' ? settlement.unit.commit : undefined;
  if (!nack?.confirmedAt || evidence.plan.ackTimeout > 0) return;
  if (settlement?.fields.requeue === false) throw new Violation('returned', `${name} was rejected`);
  const waitMs = Number(settlement?.fields.delay ?? evidence.plan.rulesOf(stay.queue).shortestWaitMs);
  if (at.jumps === nack.at.jumps && at.uptime < nack.at.uptime + waitMs) {
    throw new Violation('early', `${name} came back before its wait of ${waitMs} ms`);
  }
}

function checkCount(stay: Stay, previous: Delivery | undefined, delivery: Delivery, evidence: Evidence): void {
  const before = previous ? countOf(previous) : 1;
  const least = before + Number(previous !== undefined && evidence.hasFailed(previous));
  const most = before + Number(previous !== undefined && evidence.mayHaveFailed(previous));
  const count = countOf(delivery);
  if (!(count >= least && count <= most)) {
    throw new Violation('count', `${nameOf(stay)} has JMSXDeliveryCount:${count}, and not ${least} to ${most}`);
  }
}
