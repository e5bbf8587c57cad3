import { withRoutingType } from '../../connections/dialects.ts';
import type { Lookahead } from '../../connections/lookahead.ts';
import type { Draft, Keyed, KnownKeys } from '../../core/core.ts';
import {
  decisionKeys,
  hasKeys,
  idempotencyKeyIn,
  readDraft,
  readScheduleKey,
  SEQUENCE_HEADER,
} from '../../core/core.ts';
import type { Frame } from '../../frames/frame.ts';
import { badHeader, detachedText, requiredHeader } from '../../frames/frame.ts';
import { parseAddress, XA } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import { isAlias } from '../replies.ts';
import type { Transaction } from '../transactions.ts';
import type { SessionParts } from './parts.ts';

type Parts = Pick<
  SessionParts,
  'client' | 'core' | 'sender' | 'rights' | 'temporaries' | 'transactions' | 'subscriptions' | 'burst'
>;
type KeyReader = Pick<Parts, 'client' | 'core' | 'rights' | 'sender'>;

// Each name of a composite has a key of its own, so a few frames may have very many.
const MOST_NAMES_AHEAD = 2048;

/** The keys that were read for the frames of each lookahead. */
const keysAhead = new WeakMap<Lookahead, KnownKeys>();

export function send(parts: Parts, frame: Frame): Promise<void> | undefined {
  const { headers, body } = frame;
  const { core, rights, temporaries, transactions } = parts;
  const addresses = rights.toSend(withRoutingType(requiredHeader(frame, 'destination'), 'destination-type', headers));
  const replyTo = headers.get('reply-to');
  // Receivers get the name that reaches this connection, in place of its own name for it.
  if (replyTo !== undefined && isAlias(replyTo)) {
    headers.set('reply-to', temporaries.resolve(parseAddress(detachedText(replyTo))).full);
  }
  const draft = readDraft(addresses, headers, body, parts.sender, core.now);
  if (hasKeys(draft)) parts.burst.end();
  const transaction = headers.get('transaction');
  const sequence = headers.get(SEQUENCE_HEADER);
  if (sequence !== undefined) {
    if (transaction !== undefined) throw badHeader(SEQUENCE_HEADER, sequence, 'left out in a transaction');
    return publishInSequence(parts, draft, sequence);
  }
  if (transaction !== undefined) transactions.send(transactions.named(transaction), draft);
  else if (!hasKeys(draft)) publish(parts, draft, undefined);
  else return publishWithKeys(parts, [draft]);
  return undefined;
}

export function commit(parts: Parts, transaction: Transaction): Promise<void> | undefined {
  parts.rights.toCommit(transaction.drafts);
  return withKeys(parts, transaction.drafts, (keys) => {
    parts.transactions.commit(transaction, keys);
    // Its messages join the journal's queue only as the commit ends, and what this client sends next must follow them.
    parts.sender.round = parts.core.journal.lastRound;
  });
}

function publish({ client, core, subscriptions, burst }: Parts, draft: Draft, keys: KnownKeys | undefined): void {
  // A subscriber could see its receipt overtake its own message, and a user with rates must not save up work.
  const mayWait = subscriptions.byId.size === 0 && !client.account.hasRates;
  if (hasKeys(draft)) core.publish([draft], undefined, keys);
  else burst.send(draft, mayWait);
}

// Apart from `send`, so that a plain SEND makes no closure.
function publishWithKeys(parts: Parts, drafts: Draft[]): Promise<void> | undefined {
  return withKeys(parts, drafts, (keys) => parts.core.publish(drafts, [], keys));
}

function publishInSequence(parts: Parts, draft: Draft, sequence: string): Promise<void> | undefined {
  if (!hasKeys(draft)) return publishOnce(parts, draft, sequence, undefined);
  return withKeys(parts, [draft], (keys) => publishOnce(parts, draft, sequence, keys));
}

function publishOnce(
  parts: Parts,
  draft: Draft,
  sequence: string,
  keys: KnownKeys | undefined,
): Promise<void> | undefined {
  const { client, core } = parts;
  const reading = core.producers.publishOnce(draft, sequence, () => publish(parts, draft, keys));
  return reading?.then(() => (client.isOpen ? publishOnce(parts, draft, sequence, keys) : undefined));
}

/** Acts at once, unless the drafts have keys that must first be read. One read serves the frames to come too. */
export function withKeys(
  parts: KeyReader,
  drafts: readonly Keyed[],
  act: (keys: KnownKeys | undefined) => Promise<void> | void,
): Promise<void> | undefined {
  const { client, core } = parts;
  const known = client.lookahead && keysAhead.get(client.lookahead);
  if (drafts.every((draft) => !hasKeys(draft) || known?.covers(draft))) {
    return act(known) ?? undefined;
  }
  const lookahead = client.readAhead();
  return core.readKeys([...drafts, ...keyedAhead(lookahead, parts)]).then((keys) => {
    keysAhead.set(lookahead, keys);
    return client.isOpen ? act(keys) : undefined;
  });
}

function keyedAhead({ frames }: Lookahead, parts: KeyReader): Keyed[] {
  const keyed: Keyed[] = [];
  let names = 0;
  for (const frame of frames.toArray()) {
    names += frame.headers.get('destination')?.split(',', MOST_NAMES_AHEAD).length ?? 0;
    if (names > MOST_NAMES_AHEAD) break;
    keyed.push(...keyedIn(frame, parts));
  }
  return keyed;
}

function keyedIn({ command, headers }: Frame, { client, rights, sender }: KeyReader): Keyed[] {
  if (command !== 'SEND') return [];
  if (headers.get('destination') === XA.prepare) return [decisionKeys(client.identity.user, headers.get('xid') ?? '')];
  try {
    const [idempotencyKey, scheduleKey] = [idempotencyKeyIn(headers), readScheduleKey(headers, sender)];
    if (idempotencyKey === undefined && !scheduleKey) return [];
    const addresses = rights.toSend(withRoutingType(headers.get('destination') ?? '', 'destination-type', headers));
    return [{ addresses, idempotencyKey, scheduleKey }];
  } catch (error) {
    // That frame is refused when it is handled.
    if (error instanceof StompError) return [];
    throw error;
  }
}
