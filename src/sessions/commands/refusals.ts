import type { Frame, Headers } from '../../frames/frame.ts';
import type { ErrorCode, StompError } from '../../runtime/errors.ts';
import { endingFor } from '../ending.ts';
import type { Session } from '../session.ts';

// These end the connection for its own sake, whatever frame met them.
const ENDS_CONNECTION = new Set<ErrorCode>([
  'bad-frame',
  'unknown-command',
  'not-connected',
  'already-connected',
  'shutting-down',
  'store-unavailable',
]);
const IN_TRANSACTION = new Set(['SEND', 'ACK', 'NACK']);

/** Answers a frame that was refused: with a RECEIPT if the client connected with `refusals:receipt`, or else an ERROR. */
export function refuseFrame(
  session: Session,
  { command, headers }: Pick<Frame, 'command' | 'headers'>,
  error: StompError,
): void {
  if (!session.isOpen) return;
  if (ENDS_CONNECTION.has(error.code) || !session.login) {
    session.refuse(error, headers);
    return;
  }
  const { transactions, takesRefusalsInReceipts } = session;
  const isInside = IN_TRANSACTION.has(command);
  const transaction = isInside || command === 'COMMIT' ? transactions.find(headers.get('transaction')) : undefined;
  if (transaction && isInside && takesRefusalsInReceipts) {
    transactions.doom(transaction, error);
    session.decline(error, headers);
    return;
  }
  if (takesRefusalsInReceipts && headers.has('receipt')) {
    if (transaction) transactions.refuse(transaction, error);
    session.decline(error, headers);
  } else {
    endWithRefusal(session, error, headers);
  }
}

/** What the frame's transaction held answers for the refusal, and then the connection's other deliveries do not. */
export function endWithRefusal(session: Session, error: StompError, headers: Headers | undefined): void {
  const transaction = session.transactions.find(headers?.get('transaction'));
  const ending = transaction?.deliveries.size ? 'by-broker' : endingFor(error);
  if (transaction) session.transactions.refuse(transaction, error);
  session.refuse(error, headers, ending);
}
