import { MOST_CAUSE_BYTES } from '../../destinations/dead-letters.ts';
import {
  detachedText,
  type Frame,
  flagHeader,
  type Headers,
  numberHeader,
  requiredHeader,
} from '../../frames/frame.ts';
import type { Setback } from '../../policy/verdict.ts';
import type { Session } from '../session.ts';

/** An ACK, or with a setback a NACK. */
export function acknowledge(session: Session, frame: Frame, nack: Setback | undefined): void {
  const { headers } = frame;
  const { deliveries, transactions } = session;
  const [usual, other] = session.version === '1.2' ? ['id', 'message-id'] : ['message-id', 'id'];
  const id = headers.get(usual) || headers.get(other) || requiredHeader(frame, usual);
  const transactionId = headers.get('transaction');
  const transaction = transactionId === undefined ? undefined : transactions.named(transactionId);
  const named = deliveries.find(id, headers.get('subscription'));
  if (transaction && (!named || (named.transaction ?? transaction) !== transaction)) transaction.lostDelivery();
  if (!named) return;

  const covered = named.subscription.unsettled.coveredBy(named);
  const setback = nack && covered.length > 1 ? { ...nack, inCompany: true } : nack;
  for (const delivery of covered) {
    if (transaction) transactions.hold(transaction, delivery, setback);
    else if (setback) deliveries.fail(delivery, setback);
    else deliveries.acknowledge(delivery);
  }
}

export function setbackOf(nack: Headers): Setback {
  // A transaction may keep one for each of its deliveries.
  const reason = detachedText(nack.get('reason')?.slice(0, MOST_CAUSE_BYTES) ?? '');
  const isRejected = flagHeader(nack, 'requeue') === false;
  const what = isRejected ? 'NACK with requeue:false' : 'NACK';
  return {
    kind: isRejected ? 'rejected' : 'failed',
    cause: reason ? `${what}: ${reason}` : `${what}.`,
    waitMs: numberHeader(nack, 'delay'),
  };
}
