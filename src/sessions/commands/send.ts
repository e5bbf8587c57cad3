import { type Draft, readDraft } from '../../core/messages/draft.ts';
import { type Frame, requiredHeader } from '../../frames/frame.ts';
import type { Login } from '../login.ts';
import { checkSchedule } from '../rights.ts';
import type { Session } from '../session.ts';
import type { Transaction } from '../transactions.ts';
import { withKeys } from './keys.ts';

const RENEWAL = '/auth/renew';
const NO_ENTRIES = [] as const;

export function send(session: Session, login: Login, frame: Frame): Promise<void> | undefined {
  const { headers, body } = frame;
  const { addressing, transactions, core } = session;
  const destination = requiredHeader(frame, 'destination');
  if (destination === RENEWAL) return login.renew(body.toString());

  const addresses = addressing.toSend(destination, login);
  const replyTo = headers.get('reply-to');
  if (replyTo !== undefined) headers.set('reply-to', addressing.toReplyTo(replyTo));
  const draft = readDraft(addresses, headers, body, login.sender, core.destinations.context.now);
  if (draft.timing) checkSchedule(draft, login.identity, core.access);
  const transaction = headers.get('transaction');
  if (transaction !== undefined) {
    transactions.send(transactions.named(transaction), draft);
    return undefined;
  }
  const drafts = [draft];
  if (draft.idempotencyKey !== undefined) return sendWithKeys(session, login, drafts);
  core.destinations.router.commit(drafts, NO_ENTRIES, undefined);
  return undefined;
}

// Apart, so that a plain SEND makes no closure.
function sendWithKeys(session: Session, login: Login, drafts: Draft[]): Promise<void> | undefined {
  return withKeys(session, login, drafts, (keys) => session.core.destinations.router.commit(drafts, NO_ENTRIES, keys));
}

export function commit(session: Session, login: Login, transaction: Transaction): Promise<void> | undefined {
  return withKeys(session, login, transaction.drafts, (keys) => session.transactions.commit(transaction, keys));
}
