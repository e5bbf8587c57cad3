import { MOST_CAUSE_BYTES } from '../../core/redelivery/dead-letters.ts';
import {
  detachedText,
  type Frame,
  flagHeader,
  type Headers,
  numberHeader,
  requiredHeader,
} from '../../frames/frame.ts';
import type { Failure } from '../../policy/verdict.ts';
import type { Session } from '../session.ts';

const MOST_FREE_BYTES = 8192;

/** An ACK, or with a failure a NACK. */
export function acknowledge(session: Session, frame: Frame, nack: Failure | undefined): void {
  const { headers } = frame;
  const { deliveries, transactions } = session;
  const id = idIn(session, headers) ?? requiredHeader(frame, session.version === '1.2' ? 'id' : 'message-id');
  const transactionId = headers.get('transaction');
  const transaction = transactionId === undefined ? undefined : transactions.named(transactionId);
  const named = deliveries.find(id, headers.get('subscription'));
  if (transaction && (!named || (named.transaction ?? transaction) !== transaction)) transaction.lostDelivery();
  if (!named) return;

  const covered = named.subscription.unsettled.coveredBy(named);
  const failure = nack && covered.length > 1 ? { ...nack, failedInBatch: true } : nack;
  for (const delivery of covered) {
    if (transaction) transactions.hold(transaction, delivery, failure);
    else if (failure) deliveries.fail(delivery, failure);
    else deliveries.acknowledge(delivery);
  }
}

/** Whether it is an ACK or NACK of ordinary size that will settle something. Those are free of the quota's rates. */
export function isSettling(session: Session, { command, headers, size }: Frame): boolean {
  if ((command !== 'ACK' && command !== 'NACK') || size > MOST_FREE_BYTES) return false;
  const named = session.deliveries.find(idIn(session, headers) ?? '', headers.get('subscription'));
  return named !== undefined && !named.transaction;
}

function idIn({ version }: Session, headers: Headers): string | undefined {
  const [usual, other] = version === '1.2' ? ['id', 'message-id'] : ['message-id', 'id'];
  return headers.get(usual) || headers.get(other) || undefined;
}

export function failureOf(nack: Headers): Failure {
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
