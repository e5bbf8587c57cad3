import { mayBeFree } from '../../connections/throttle.ts';
import { MOST_CAUSE_BYTES, MOST_REPORT_BYTES, shortened } from '../../core/core.ts';
import type { Frame, Headers, Version } from '../../frames/frame.ts';
import { badHeader, detachedText, flagHeader, numberHeader, requiredHeader } from '../../frames/frame.ts';
import type { Failure } from '../../policy/outcome.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Aborted, AbortedDeliveries } from '../aborted-deliveries.ts';
import { Delivery, RETURNED } from '../in-flight.ts';
import type { Transaction } from '../transactions.ts';
import type { SessionParts } from './parts.ts';

// So that a character which the limit would cut in two is left out whole.
const LONGEST_CHARACTER_BYTES = 4;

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
  if (transaction) {
    for (const delivery of covered) transactions.hold(transaction, delivery, nack && shareOf(nack, delivery, covered));
  } else if (nack) {
    // One commit, or a dead letter that goes to a topic could end this connection in the middle of the loop.
    core.commit(() => {
      for (const delivery of covered) inFlight.fail(delivery, shareOf(nack, delivery, covered));
    });
  } else {
    for (const delivery of covered) inFlight.acknowledge(delivery);
  }
}

/** A NACK's report is stored only with the last of the deliveries that it covers, or one frame could write gigabytes. */
function shareOf(nack: Failure, delivery: Delivery, covered: Delivery[]): Failure {
  if (covered.length === 1) return nack;
  return { ...nack, failedInBatch: true, report: delivery === covered.at(-1) ? nack.report : undefined };
}

/** A SEND to /ack/touch. A delivery may time out just before, so one that is not held is no refusal. */
export function touch({ client, inFlight }: Parts, frame: Frame): void {
  const { headers } = frame;
  const id = idIn('1.2', headers) ?? requiredHeader(frame, 'id');
  const named = inFlight.find(id, headers.get('subscription'));
  named?.subscription.touch(named);
  client.confirm(headers, `held:${named !== undefined}\n`);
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
export function isSettling({ client, inFlight }: Parts, frame: Frame): boolean {
  if (!mayBeFree(frame)) return false;
  const { headers } = frame;
  const named = inFlight.find(idIn(client.version, headers) ?? '', headers.get('subscription'));
  return named !== undefined && !named.transaction;
}

/** What a NACK asks for. Its `delay` replaces the wait that `policy/outcome.ts` would choose. */
export function failureOf({ headers, body }: Frame): Failure {
  const isRejected = flagHeader(headers, 'requeue') === false;
  const waitMs = numberHeader(headers, 'delay');
  if (flagHeader(headers, 'defer')) {
    if (isRejected) throw badHeader('requeue', 'false', 'left out, since defer:true asks to have the message again');
    if (waitMs === undefined)
      throw new StompError('missing-header', 'A NACK with defer:true needs the header delay. Add it.');
    return { kind: 'deferred', cause: 'NACK with defer:true.', waitMs };
  }
  // A transaction may keep one for each of its deliveries.
  const reason = detachedText(shortened(headers.get('reason') ?? '', MOST_REPORT_BYTES));
  const text = shortened(body.toString(undefined, 0, MOST_REPORT_BYTES + LONGEST_CHARACTER_BYTES), MOST_REPORT_BYTES);
  const what = isRejected ? 'NACK with requeue:false' : 'NACK';
  return {
    kind: isRejected ? 'rejected' : 'failed',
    cause: reason ? `${what}: ${shortened(reason, MOST_CAUSE_BYTES)}` : `${what}.`,
    report: { reason, body: text },
    waitMs,
  };
}

// STOMP 1.2, "ACK": the id header names the delivery. Earlier versions use message-id, and clients mix the two up.
function idIn(version: Version, headers: Headers): string | undefined {
  const [usual, other] = version === '1.2' ? ['id', 'message-id'] : ['message-id', 'id'];
  return headers.get(usual) || headers.get(other) || undefined;
}
