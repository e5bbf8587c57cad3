import { type Delivery, type Send, type Subscription, Violation } from '../history.ts';
import { expires, isScheduled, keyOf, selects } from './copies.ts';
import { type Evidence, isBefore } from './evidence.ts';
import { isOlder } from './order.ts';

/** A subscription that is told `recovered:true` gets all that came after its `last-message-id`, and nothing before. */
export function checkCatchUps(evidence: Evidence): void {
  const { subscriptions, deliveries } = evidence.history;
  for (const subscription of subscriptions.filter(({ receipt }) => receipt?.recovered === 'true')) {
    const id = subscription.fields['last-message-id'];
    const last = deliveries.find(({ headers }) => headers['message-id'] === id);
    const givenAt = last?.at ?? subscriptions.find(({ receipt }) => receipt?.position === id)?.request.confirmedAt;
    if (last) checkNoneRepeats(subscription, last);
    const isAfter = (send: Send) =>
      isBefore(givenAt, send.unit.commit?.at) ||
      (last && !isScheduled(last.send) && last.send.unit !== send.unit && isOlder(last.send, send));
    for (const send of evidence.history.sends.filter(isAfter)) checkArrives(subscription, send, evidence);
  }
}

function checkNoneRepeats({ id, deliveries }: Subscription, last: Delivery): void {
  const seen = last.subscription.deliveries.filter(({ at }) => !isBefore(last.at, at));
  const again = deliveries.find(({ headers }) =>
    seen.some((one) => one.headers['message-id'] === headers['message-id']),
  );
  if (again && last.subscription.kind === 'topic')
    throw new Violation('duplicate', `${id} caught up on message ${again.send.label}, which came before its id`);
}

function checkArrives(subscription: Subscription, send: Send, evidence: Evidence): void {
  const { id, sources, deliveries, fields, request } = subscription;
  const isLocal = fields['activemq.noLocal'] && send.request.connection === request.connection;
  if (!send.unit.commit?.confirmedAt || isLocal || isScheduled(send) || expires(send)) return;
  // A message with a key may have been dropped as a repeat.
  if (keyOf(send) !== undefined || !selects(fields.selector, send)) return;
  const isPassedOver = deliveries.some(
    (one) => one.send.unit !== send.unit && !isScheduled(one.send) && isOlder(send, one.send),
  );
  if (!isPassedOver && !evidence.outlastsCalm(subscription)) return;
  for (const topic of sources.filter((source) => send.destinations.includes(source))) {
    if (!deliveries.some((one) => one.send === send && one.headers.destination === topic))
      throw new Violation('lost', `${id} was told that it had recovered, and never got message ${send.label}`);
  }
}
