import { type Delivery, type Subscription, Violation } from '../history.ts';
import { LONGEST_STALL_MS } from '../plan.ts';
import { expires, isScheduled, nameOf, selects, timesSent } from './copies.ts';
import { type Evidence, isBefore } from './evidence.ts';
import { isOlder } from './order.ts';

/** Each subscription gets only what it may, and nothing that it could take is left waiting. */
export function checkSubscriptions(evidence: Evidence): void {
  for (const delivery of evidence.history.deliveries) checkDelivery(delivery);
  for (const subscription of evidence.history.subscriptions) {
    if (subscription.kind === 'queue') checkPrefetch(subscription, evidence);
    if (subscription.kind === 'topic') checkTopic(subscription, evidence);
  }
  checkNothingWasStuck(evidence);
}

function checkDelivery({ send, subscription, headers, at, isRelayed }: Delivery): void {
  const name = `message ${send.label} on ${subscription.id}`;
  const { fields, request, unit } = send;
  if (!isBefore(unit.commit?.at, at) || unit.commit?.isRefused)
    throw new Violation('torn', `${name} was not committed`);
  if (!selects(subscription.fields.selector, send)) throw new Violation('misrouted', `${name} is not selected`);
  if (at.jumps !== request.at.jumps || headers['original-destination']) return;
  const dueAt = Number(fields.AMQ_SCHEDULED_TIME ?? request.at.wall + Number(fields.AMQ_SCHEDULED_DELAY ?? 0));
  if (at.wall < dueAt) throw new Violation('early', `${name} was not due`);
  const sentBy = at.wall - (isRelayed ? LONGEST_STALL_MS : 0);
  if (expires(send) && !(Number(headers.expires) > sentBy)) throw new Violation('expired', name);
}

function checkPrefetch({ id, fields, deliveries }: Subscription, evidence: Evidence): void {
  const prefetch = Number(fields['activemq.prefetchSize'] ?? Infinity);
  if (deliveries.length <= prefetch) return;
  deliveries.forEach(({ at }, index) => {
    const held = deliveries
      .slice(0, index)
      .filter((earlier) => isBefore(at, earlier.settlement?.request.at) && evidence.isHeld(earlier, at));
    if (held.length >= prefetch) throw new Violation('prefetch', `${id} was given more than ${prefetch}`);
  });
}

function checkTopic(subscription: Subscription, evidence: Evidence): void {
  const { id, sources, deliveries, request, fields } = subscription;
  for (const topic of sources) {
    const got = deliveries.filter(({ headers }) => headers.destination === topic).map(({ send }) => send);
    for (const send of evidence.history.sends) {
      const times = got.filter((other) => other === send).length;
      const isLocal = fields['activemq.noLocal'] && send.request.connection === request.connection;
      // A scheduled message is sent by the broker.
      if (isLocal && isScheduled(send)) continue;
      const most = send.destinations.includes(topic) && !isLocal ? timesSent(send) : 0;
      if (times > most) throw new Violation('duplicate', `${id} got message ${send.label} ${times} times`);
      const isOwed = send.unit.commit?.confirmedAt && isBefore(request.confirmedAt, send.request.at) && !expires(send);
      if (times < most && isOwed && selects(fields.selector, send) && evidence.outlastsCalm(subscription)) {
        throw new Violation('lost', `${id} never got message ${send.label}`);
      }
    }
    const inTurn = got.filter((send) => !isScheduled(send) && send.fields.priority === undefined);
    const late = inTurn.find((send, index) => index > 0 && isOlder(send, inTurn[index - 1]));
    if (late) throw new Violation('order', `message ${late.label} came late to ${id}`);
  }
}

function checkNothingWasStuck(evidence: Evidence): void {
  const { history, plan } = evidence;
  const lasting = history.subscriptions.filter((each) => each.kind === 'queue' && evidence.outlastsCalm(each));
  for (const stay of evidence.stays) {
    const { send, queue, deliveries } = stay;
    if (!deliveries.some(({ at }) => isBefore(history.calmAt, at)) || (isScheduled(send) && expires(send))) continue;
    const consumers = lasting.filter(({ sources }) => sources.includes(queue));
    // Where one consumer has a claim on the message, or on one ahead of it, that consumer's selector may hold it up.
    const isClaimed =
      send.fields.JMSXGroupID ||
      plan.rulesOf(queue).isStrict ||
      consumers.some(({ fields }) => fields['activemq.exclusive']);
    if (isClaimed && consumers.some(({ fields }) => fields.selector)) continue;
    const idle = consumers.find(({ fields }) => selects(fields.selector, send));
    if (idle) throw new Violation('stuck', `${nameOf(stay)} waited while ${idle.id} was idle`);
  }
}
