import { type Delivery, Violation } from '../history.ts';
import { DURABLES, VIRTUAL_QUEUES } from '../plan.ts';
import { type Copy, expires, isPersistent, isScheduled, keyOf, nameOf, type Stay } from './copies.ts';
import { countOf, type Evidence, isBefore, mayApply } from './evidence.ts';
import { mayBeReplaced } from './schedules.ts';

/** Each copy of each message that was taken in ends once: acknowledged, as a dead letter, or dropped by a rule. */
export function checkEndings(evidence: Evidence): void {
  const { copies, applied } = evidence;
  const unexplained = copies.filter((copy) => !copy.dead && !mayBeDropped(copy, evidence));
  // An ACK that alone explains why its message is gone has applied, and so must all else in its transaction.
  for (const { deliveries } of unexplained) {
    const settlement = deliveries.at(-1)?.settlement;
    if (settlement?.verb === 'ACK' && mayApply(settlement.unit)) applied.add(settlement.unit);
  }
  for (const copy of unexplained) {
    const { unit } = copy.send;
    if (!applied.has(unit) || endsInAck(copy, evidence) || (!copy.id && mayNeverHaveBeen(copy, evidence))) continue;
    if (unit.commit?.confirmedAt || copy.id) throw new Violation('lost', `${nameOf(copy)} is gone`);
    throw new Violation('torn', `${unit.name} applied without ${nameOf(copy)}`);
  }
  for (const copy of copies) {
    if (copy.dead) checkDeadLetter(copy, copy.dead, evidence);
    if (copy.id) checkItMayExist(copy, evidence);
  }
}

function endsInAck({ deliveries }: Stay, evidence: Evidence): boolean {
  const last = deliveries.at(-1);
  return last !== undefined && evidence.mayBeAcknowledged(last);
}

const isRejected = (delivery: Delivery | undefined) => delivery?.settlement?.fields.requeue === false;

function mayBeSpent(copy: Copy, evidence: Evidence): boolean {
  const last = copy.deliveries.at(-1);
  if (isRejected(last)) return true;
  return last !== undefined && evidence.mayHaveFailed(last) && countOf(last) > evidence.retriesFor(copy, last);
}

function keepsDeadLetter({ queue, send }: Copy, { plan }: Evidence): boolean {
  const { strategy, processNonPersistent } = plan.rulesOf(queue);
  return strategy !== 'discard' && (isPersistent(send) || processNonPersistent);
}

function mayBeDropped(copy: Copy, evidence: Evidence): boolean {
  const { send, queue, sentTo } = copy;
  const { history, plan } = evidence;
  if (!isPersistent(send) && send.request.connection.term.end) return true;
  if (expires(send) && !plan.rulesOf(queue).processExpired) return true;
  if ((expires(send) || mayBeSpent(copy, evidence)) && !keepsDeadLetter(copy, evidence)) return true;
  if (history.replyAddresses.has(sentTo)) {
    const readers = history.subscriptions.filter(({ sources, fields }) => sources[0] === queue && !fields.selector);
    return !readers.some((reader) => evidence.outlastsCalm(reader));
  }
  return history.deletions.some(
    ({ name, request }) => name === queue && isBefore(send.request.at, request.confirmedAt),
  );
}

/** Whether the queue may not have been there yet, or the message may have been a repeat, or its schedule replaced. */
function mayNeverHaveBeen(copy: Copy, evidence: Evidence): boolean {
  const { send, queue } = copy;
  const { subscriptions, deletions } = evidence.history;
  if (isScheduled(send) && mayBeReplaced(copy, evidence)) return true;
  if (queue in DURABLES || VIRTUAL_QUEUES.includes(queue)) {
    return !subscriptions.some(
      ({ sources, request: made }) =>
        sources.includes(queue) &&
        isBefore(made.confirmedAt, send.request.at) &&
        !deletions.some(({ name, request }) => name === queue && isBefore(made.at, request.confirmedAt)),
    );
  }
  return rivalsOf(copy, evidence).some((rival) =>
    isBefore(rival.send.unit.commit?.at, send.unit.commit?.confirmedAt) ||
    (rival.send.unit === send.unit && rival.send.label < send.label)
      ? rival.id || mayBeDropped(rival, evidence)
      : false,
  );
}

function rivalsOf(copy: Copy, { copies }: Evidence): Copy[] {
  const key = keyOf(copy.send);
  return key ? copies.filter((other) => other !== copy && other.queue === copy.queue && keyOf(other.send) === key) : [];
}

function checkItMayExist(copy: Copy, evidence: Evidence): void {
  const { send, queue, deliveries } = copy;
  const twin = rivalsOf(copy, evidence).find(({ id }) => id);
  if (twin)
    throw new Violation('duplicate', `${nameOf(copy)} has the key or the sequence number of ${twin.send.label}`);
  const last = deliveries.at(-1)?.subscription.request;
  if (!last) return;
  // A prepared transaction stores all its sends.
  if (!isPersistent(send) && !send.unit.prepared && last.connection.term !== send.request.connection.term) {
    throw new Violation('returned', `${nameOf(copy)} is not persistent, and outlived a restart`);
  }
  const isDeleted = evidence.history.deletions.some(
    ({ name, request }) =>
      name === queue && isBefore(send.unit.commit?.confirmedAt, request.at) && isBefore(request.confirmedAt, last.at),
  );
  if (isDeleted && !isScheduled(send)) throw new Violation('returned', `${nameOf(copy)} outlived its subscription`);
}

function checkDeadLetter(copy: Copy, dead: Stay, evidence: Evidence): void {
  const { plan } = evidence;
  const [{ headers, at }] = dead.deliveries;
  const last = copy.deliveries.at(-1);
  const name = nameOf(copy);
  if (last && (evidence.isAcknowledged(last) || evidence.isHeld(last, at) || isBefore(at, last.at))) {
    throw new Violation('duplicate', `${name} is a dead letter as well`);
  }
  const hasExpired = Number(headers.originalExpiration) <= at.highestWall && plan.rulesOf(copy.queue).processExpired;
  if (!(hasExpired || mayBeSpent(copy, evidence)) || !keepsDeadLetter(copy, evidence)) {
    throw new Violation('needless dead letter', `${name}: ${headers.dlqDeliveryFailureCause}`);
  }
  if (dead.queue !== plan.deadLetterQueueOf(copy.queue, copy.sentTo) || headers.persistent !== 'true') {
    throw new Violation('misrouted', `${name} went to ${dead.queue}, with persistent:${headers.persistent}`);
  }
  if (!endsInAck(dead, evidence) && !isRejected(dead.deliveries.at(-1))) {
    throw new Violation('lost', `${nameOf(dead)} is gone`);
  }
}
