import { MOST_CAUSE_BYTES } from '../../core/core.ts';
import type { Frame, Headers, Version } from '../../frames/frame.ts';
import { detachedText, flagHeader, numberHeader, requiredHeader } from '../../frames/frame.ts';
import type { Failure } from '../../policy/verdict.ts';
import type { SessionParts } from './parts.ts';

// An ACK or NACK that is larger counts towards the quota's rates, like any other frame.
const MOST_FREE_BYTES = 8192;

type Parts = Pick<SessionParts, 'client' | 'inFlight' | 'transactions'>;

/** An ACK, or with a failure a NACK. One that names no delivery of this connection does nothing. */
export function acknowledge({ client, inFlight, transactions }: Parts, frame: Frame, nack: Failure | undefined): void {
  const { headers } = frame;
  const id = idIn(client.version, headers) ?? requiredHeader(frame, client.version === '1.2' ? 'id' : 'message-id');
  const transactionId = headers.get('transaction');
  const transaction = transactionId === undefined ? undefined : transactions.named(transactionId);
  const named = inFlight.find(id, headers.get('subscription'));
  if (transaction && (!named || (named.transaction ?? transaction) !== transaction)) transaction.lose();
  if (!named) return;
  const covered = named.subscription.coveredBy(named);
  const failure = nack && covered.length > 1 ? { ...nack, failedInBatch: true } : nack;
  for (const delivery of covered) {
    if (transaction) transactions.hold(transaction, delivery, failure);
    else if (failure) inFlight.fail(delivery, failure);
    else inFlight.acknowledge(delivery);
  }
}

/** Whether it is an ACK or NACK of ordinary size that will settle something. */
export function isSettling({ client, inFlight }: Parts, { command, headers, size }: Frame): boolean {
  if ((command !== 'ACK' && command !== 'NACK') || size > MOST_FREE_BYTES) return false;
  const named = inFlight.find(idIn(client.version, headers) ?? '', headers.get('subscription'));
  return named !== undefined && !named.transaction;
}

/** What a NACK's headers ask for. Its `delay` replaces the wait that `policy/verdict.ts` would choose. */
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

// STOMP 1.2, "ACK": the id header names the delivery. Earlier versions use message-id, and clients mix the two up.
function idIn(version: Version, headers: Headers): string | undefined {
  const [usual, other] = version === '1.2' ? ['id', 'message-id'] : ['message-id', 'id'];
  return headers.get(usual) || headers.get(other) || undefined;
}
