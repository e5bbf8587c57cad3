import { type Delivery, type Send, Violation } from '../history.ts';
import { type Copy, expires, isScheduled, nameOf } from './copies.ts';
import { type Evidence, isBefore } from './evidence.ts';

const priorityOf = ({ fields }: Send) => Number(fields.priority ?? 4);

/** Whether `one` surely entered the broker before `other`. */
export function isOlder(one: Send, other: Send): boolean {
  if (one.unit === other.unit) return one.label < other.label;
  const isSameSender = one.unit.commit?.connection === other.unit.commit?.connection;
  return isBefore(isSameSender ? one.unit.commit?.at : one.unit.commit?.confirmedAt, other.unit.commit?.at);
}

/** Compares each two messages of a queue: higher priorities first, then older ones, and a group one at a time. */
export function checkOrder(evidence: Evidence): void {
  const seen = evidence.copies.filter(({ deliveries, send }) => deliveries.length > 0 && !isScheduled(send));
  for (const queue of new Set(seen.map((copy) => copy.queue))) {
    const copies = seen.filter((copy) => copy.queue === queue);
    const { isStrict } = evidence.plan.rulesOf(queue);
    for (const first of copies) {
      const group = first.send.fields.JMSXGroupID;
      for (const second of copies) {
        if (first === second || (!isStrict && second.send.fields.JMSXGroupID !== group)) continue;
        if (isStrict || group) checkGroup(first, second, evidence);
        else checkFirstDeliveries(first, second, evidence);
      }
    }
  }
}

function checkFirstDeliveries(first: Copy, second: Copy, evidence: Evidence): void {
  const [late] = first.deliveries;
  const [early] = second.deliveries;
  if (late.subscription !== early.subscription || isBefore(late.at, early.at)) return;
  const lead = priorityOf(first.send) - priorityOf(second.send);
  const wasWaiting = isBefore(first.send.unit.commit?.confirmedAt, early.subscription.request.at);
  if ((lead >= 0 && isOlder(first.send, second.send)) || (lead > 0 && wasWaiting)) {
    if (mayHaveBeenSetAside(first, early, evidence)) return;
    throw new Violation('order', `${nameOf(second)} overtook message ${first.send.label}`);
  }
}

/** A subscription may have a message that it has yet to send, as while a body is read, and give it back as it ends. */
function mayHaveBeenSetAside(
  { queue, deliveries: [late] }: Copy,
  early: Delivery,
  { history, lagMs }: Evidence,
): boolean {
  return history.subscriptions.some((other) => {
    const { kind, sources, request, unsubscribe } = other;
    if (other === early.subscription || kind !== 'queue' || !sources.includes(queue)) return false;
    const { end } = request.connection;
    const goneBy = unsubscribe?.confirmedAt ?? end?.at;
    const wasThere = isBefore(request.at, early.at) && (goneBy?.uptime ?? Infinity) + lagMs >= early.at.uptime;
    return wasThere && (isBefore(unsubscribe?.at, late.at) || (end?.from.uptime ?? Infinity) - lagMs <= late.at.uptime);
  });
}

/** While an older message of its group is still to be settled, a message is not sent. */
function checkGroup(first: Copy, second: Copy, evidence: Evidence): void {
  if (priorityOf(first.send) !== priorityOf(second.send) || !isOlder(first.send, second.send)) return;
  for (const delivery of second.deliveries) {
    const latest = first.deliveries.findLast(({ at }) => isBefore(at, delivery.at));
    if (latest && isAckedBefore(latest, delivery)) continue;
    // As with an ACK, the group goes on before a dead letter is on disk, and a crash may then undo the move.
    const mayBeUndone =
      !evidence.isSaved(delivery.subscription.request, delivery.at) &&
      (expires(first.send) || (latest && evidence.mayHaveFailed(latest)));
    if ((latest !== first.deliveries.at(-1) && !mayBeUndone) || (latest && evidence.isHeld(latest, delivery.at))) {
      throw new Violation('order', `${nameOf(second)} did not wait for message ${first.send.label} of its group`);
    }
  }
}

function isAckedBefore({ subscription, settlement }: Delivery, { at }: Delivery): boolean {
  return subscription.fields.ack === 'auto' || (settlement?.verb === 'ACK' && isBefore(settlement.request.at, at));
}
