import { type Delivery, type History, type Send, Violation } from '../history.ts';
import { DURABLES, INBOX, SELECTORS, SHARED_DEAD_LETTERS, VIRTUAL_QUEUES, VIRTUAL_TOPIC } from '../plan.ts';
import { temporaryQueueOf } from '../witness.ts';

/** A message's time in one queue. */
export interface Stay {
  send: Send;
  queue: string;
  deliveries: Delivery[];
}

/** What one queue should get of one SEND, and then its time as a dead letter, if it was seen as one. */
export interface Copy extends Stay {
  /** The part of the SEND's destination that led here. */
  sentTo: string;
  id?: string;
  dead?: Stay;
}

export const nameOf = ({ send, queue }: Stay) => `message ${send.label} in ${queue}`;
export const isPersistent = ({ fields }: Send) => fields.persistent !== false;
export const expires = ({ fields }: Send) => Boolean(fields.expires ?? fields.expiration);
export const isScheduled = ({ fields }: Send) => Boolean(fields.AMQ_SCHEDULED_DELAY ?? fields.AMQ_SCHEDULED_TIME);
export const timesSent = ({ fields }: Send) =>
  fields['schedule-cancel'] ? 0 : 1 + Number(fields.AMQ_SCHEDULED_REPEAT ?? 0);
export const keyOf = ({ fields }: Send) =>
  fields['idempotency-key'] ?? fields._AMQ_DUPL_ID ?? fields['producer-sequence'];
export const selects = (selector: unknown, { fields }: Send) =>
  !selector || SELECTORS[String(selector)](Number(fields.n));

/** Works out where each SEND should go, and files each delivery from a queue under the copy that it was of. */
export function copiesIn(history: History): Copy[] {
  const bySend = history.sends.map((send) =>
    send.destinations.flatMap((sentTo) =>
      queuesFedBy(sentTo, send, history).flatMap((queue) =>
        Array.from({ length: timesSent(send) }, (): Copy => ({ send, queue, sentTo, deliveries: [] })),
      ),
    ),
  );
  for (const delivery of history.deliveries) {
    const { kind, fields } = delivery.subscription;
    // Under ack:auto, what never reached the socket must return as if it had not been sent.
    if (kind === 'queue' && (fields.ack !== 'auto' || delivery.offeredAt)) file(delivery, bySend[delivery.send.label]);
  }
  return bySend.flat();
}

function queuesFedBy(sentTo: string, send: Send, { replyAddresses }: History): string[] {
  const owner = replyAddresses.get(sentTo);
  if (owner) return [temporaryQueueOf(owner)];
  if (sentTo === VIRTUAL_TOPIC) return VIRTUAL_QUEUES;
  if (sentTo === INBOX.sentTo) return [INBOX.readAs];
  if (sentTo.startsWith('/queue/')) return [sentTo];
  return Object.keys(DURABLES).filter(
    (name) => DURABLES[name].topics.includes(sentTo) && selects(DURABLES[name].selector, send),
  );
}

function file(delivery: Delivery, copies: Copy[]): void {
  const { headers, subscription, send } = delivery;
  const from = subscription.sources.length > 1 ? headers.destination : subscription.sources[0];
  const isDead = from.startsWith(SHARED_DEAD_LETTERS);
  const origin = isDead ? headers['original-destination'] : headers.destination;
  const deadFrom = headers['original-subscription']?.split('/')[1] ?? origin?.replace(INBOX.sentTo, INBOX.readAs);
  const queue = isDead ? deadFrom : from;
  const fitting = copies.filter((copy) => copy.queue === queue && (!(queue in DURABLES) || copy.sentTo === origin));
  const copy = fitting.find(({ id }) => id === headers['message-id']) ?? fitting.find(({ id }) => !id);
  if (!copy || !subscription.sources.includes(from)) {
    throw new Violation(fitting.length > 0 ? 'duplicate' : 'misrouted', `message ${send.label} came from ${queue}`);
  }
  copy.id = headers['message-id'];
  if (isDead) copy.dead ??= { send, queue: from, deliveries: [] };
  const stay = (isDead && copy.dead) || copy;
  if (stay.queue !== from) throw new Violation('duplicate', `${nameOf(copy)} is in two dead-letter queues`);
  stay.deliveries.push(delivery);
}
