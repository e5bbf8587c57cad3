import type { Keyed, KnownKeys } from '../../core/commit/idempotency.ts';
import { type Draft, idempotencyKeyIn } from '../../core/messages/draft.ts';
import type { Frame } from '../../frames/frame.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Login } from '../login.ts';
import type { Session } from '../session.ts';

/** Acts at once, unless the drafts have idempotency keys that must first be read from the store. */
export function withKeys(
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
