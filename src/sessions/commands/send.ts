import { type Draft, idempotencyKeyIn, readDraft } from '../../destinations/draft.ts';
import type { Keyed, KnownKeys } from '../../destinations/idempotency.ts';
import { type Frame, requiredHeader } from '../../frames/frame.ts';
import { StompError } from '../../runtime/errors.ts';
import { checkSchedule } from '../addressing.ts';
import type { Login } from '../login.ts';
import type { Session } from '../session.ts';
import type { Transaction } from '../transactions.ts';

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
  const draft = readDraft(addresses, headers, body, login.sender, core.destinations.services.now);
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

function sendWithKeys(session: Session, login: Login, drafts: Draft[]): Promise<void> | undefined {
  return withKeys(session, login, drafts, (keys) => session.core.destinations.router.commit(drafts, NO_ENTRIES, keys));
}

export function commit(session: Session, login: Login, transaction: Transaction): Promise<void> | undefined {
  return withKeys(session, login, transaction.drafts, (keys) => session.transactions.commit(transaction, keys));
}

/** Acts at once, unless the drafts have idempotency keys that must first be read from the store. */
function withKeys(
  session: Session,
  login: Login,
  drafts: Draft[],
  act: (keys: KnownKeys | undefined) => void,
): Promise<void> | undefined {
  const known = session.intake.lookahead?.keys;
  if (drafts.every((draft) => draft.idempotencyKey === undefined || known?.covers(draft))) {
    act(known);
    return undefined;
  }
  const lookahead = session.intake.readAhead();
  const coming = lookahead.frames.toArray().flatMap((frame) => keyedIn(frame, session, login));
  return session.core.destinations.idempotencyKeys.read([...drafts, ...coming]).then((keys) => {
    lookahead.keys = keys;
    if (session.isOpen) act(keys);
  });
}

function keyedIn({ command, headers }: Frame, session: Session, login: Login): Keyed[] {
  const idempotencyKey = command === 'SEND' ? idempotencyKeyIn(headers) : undefined;
  if (idempotencyKey === undefined) return [];
  try {
    return [{ idempotencyKey, addresses: session.addressing.toSend(headers.get('destination') ?? '', login) }];
  } catch (error) {
    // That frame is refused in its own turn.
    if (error instanceof StompError) return [];
    throw error;
  }
}
