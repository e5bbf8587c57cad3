import { MOST_CAUSE_BYTES } from '../../core/core.ts';
import type { Frame, Headers, Version } from '../../frames/frame.ts';
import { detachedText, flagHeader, numberHeader, requiredHeader } from '../../frames/frame.ts';
import type { Failure } from '../../policy/outcome.ts';
import type { Aborted, AbortedDeliveries } from '../aborted-deliveries.ts';
import { Delivery, RETURNED } from '../in-flight.ts';
import type { Transaction } from '../transactions.ts';
import type { SessionParts } from './parts.ts';

// An ACK or NACK that is larger counts towards the quota's rates, like any other frame.
const MOST_FREE_BYTES = 8192;

type Parts = Pick<SessionParts, 'client' | 'core' | 'inFlight' | 'transactions'>;

/** An ACK, or with a failure a NACK. One that names no delivery of this connection does nothing but doom its transaction. */
export function acknowledge(parts: Parts, frame: Frame, nack: Failure | undefined): Promise<void> | undefined {
  const { headers } = frame;
  const { client, inFlight, transactions } = parts;
  const id = idIn(client.version, headers) ?? requiredHeader(frame, client.version === '1.2' ? 'id' : 'message-id');
  const transactionId = headers.get('transaction');
  const transaction = transactionId === undefined ? undefined : transactions.named(transactionId);
  const named = inFlight.find(id, headers.get('subscription'));
  const aborted = named || nack ? undefined : transactions.aborted?.coveredBy(id, headers.get('subscription'));
  if (aborted?.length) return takeBack(parts, aborted, transaction);
  if (transaction && (!named || (named.transaction ?? transaction) !== transaction)) transaction.lose();
  if (named) settle(parts, named.subscription.coveredBy(named), transaction, nack);
  return undefined;
}

function settle(
  { core, inFlight, transactions }: Parts,
  covered: Delivery[],
  transaction: Transaction | undefined,
  nack?: Failure,
): void {
  const failure = nack && covered.length > 1 ? { ...nack, failedInBatch: true } : nack;
  if (transaction) {
    for (const delivery of covered) transactions.hold(transaction, delivery, failure);
  } else if (failure) {
    // One commit, or a dead letter that goes to a topic could end this connection in the middle of the loop.
    core.commit(() => {
      for (const delivery of covered) inFlight.fail(delivery, failure);
    });
  } else {
    for (const delivery of covered) inFlight.acknowledge(delivery);
  }
}

/** An ACK of deliveries that an ABORT gave back. Its transaction can commit only if all of them are still to be had. */
async function takeBack(parts: Parts, aborted: Aborted[], transaction: Transaction | undefined): Promise<void> {
  const take = await (parts.transactions.aborted as AbortedDeliveries).read(aborted);
  if (!parts.client.isOpen) return;
  const taken = take();
  if (taken.includes(undefined)) transaction?.lose();
  const deliveries = taken.filter((one) => one instanceof Delivery);
  try {
    settle(parts, deliveries, transaction);
  } catch (error) {
    // Their subscription may have ended, and would then never give them back.
    for (const delivery of deliveries) if (!delivery.transaction) parts.inFlight.fail(delivery, RETURNED);
    throw error;
  }
}

/** Whether it is an ACK or NACK of ordinary size that will settle something. */
export function isSettling({ client, inFlight }: Parts, { command, headers, size }: Frame): boolean {
  if ((command !== 'ACK' && command !== 'NACK') || size > MOST_FREE_BYTES) return false;
  const named = inFlight.find(idIn(client.version, headers) ?? '', headers.get('subscription'));
  return named !== undefined && !named.transaction;
}

/** What a NACK's headers ask for. Its `delay` replaces the wait that `policy/outcome.ts` would choose. */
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
