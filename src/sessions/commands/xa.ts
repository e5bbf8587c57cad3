// Two-phase commit: the frames whose destinations begin with /xa/.
import type { Decision, KnownKeys, Outcome } from '../../core/core.ts';
import { decisionKeys, MOST_CAUSE_BYTES, shortened } from '../../core/core.ts';
import type { Frame, Headers } from '../../frames/frame.ts';
import { badHeader, detachedText, requiredHeader } from '../../frames/frame.ts';
import { headerLine } from '../../frames/headers.ts';
import { XA } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Subscription } from '../subscription.ts';
import { listing } from './browse.ts';
import type { SessionParts } from './parts.ts';
import { withKeys } from './send.ts';

const LONGEST_XID = 256;
const LISTED_AT_ONCE = 256;

type Parts = Pick<SessionParts, 'client' | 'core' | 'sender' | 'rights' | 'transactions'>;

/** A SEND to /xa/prepare, which ends its transaction in place of a COMMIT. */
export function prepare(parts: Parts, frame: Frame): Promise<void> | undefined {
  const { client, rights, sender, transactions } = parts;
  if (client.account.isVisitor) {
    const message =
      'Visitors may not prepare a transaction, since nothing would end it. Use COMMIT, or log in as a configured user.';
    throw new StompError('forbidden', message);
  }
  const transaction = transactions.named(requiredHeader(frame, 'transaction'));
  const xid = xidIn(frame);
  const { user } = client.identity;
  rights.toCommit(transaction.drafts);
  // Its ACKs have let their groups go on, and the next messages must not be sent during the read.
  const release = transaction.holdUpGroups();
  let unfinished: Promise<void> | undefined;
  try {
    unfinished = withKeys(parts, [decisionKeys(user, xid)], (keys) =>
      transactions.prepare(transaction, { xid, user, sender, claimant: client.account }, keys as KnownKeys),
    );
  } finally {
    if (!unfinished) release();
  }
  return unfinished?.finally(release);
}

/** A SEND to /xa/commit or /xa/rollback. It sends its own receipt, which has the outcome. */
export function decide({ client, core, sender }: Parts, frame: Frame, decision: Decision): Promise<void> | undefined {
  const { headers } = frame;
  const xid = xidIn(frame);
  const transaction = headers.get('transaction');
  if (transaction !== undefined) throw badHeader('transaction', transaction, 'left out, since a decision cannot wait');
  const confirm = (outcome: Outcome): undefined => {
    if (client.isOpen) client.confirm(headers, `outcome:${outcome}\n`);
    sender.round = core.journal.lastRound;
  };
  const outcome = core.prepared.decide(ownerOf(client, sender), xid, decision, causeOf(headers));
  return typeof outcome === 'string' ? confirm(outcome) : outcome.then(confirm);
}

/** For a SUBSCRIBE to /xa/prepared. Sends a MESSAGE for each of the user's, and then one that says `browser:end`. */
export async function listPrepared(
  { client, core, sender }: Pick<Parts, 'client' | 'core' | 'sender'>,
  subscription: Subscription,
): Promise<void> {
  const { buffer } = subscription.flow;
  const user = ownerOf(client, sender);
  const owner = core.prepared.ownerName(user);
  const startedAt = core.journal.nextId();
  // Only what is on disk is listed, so a crash cannot undo a prepare that a client has heard of.
  await core.journal.flushed();
  for (const { id, xid, preparedAt } of core.prepared.of(user)) {
    if (subscription.hasEnded || id > startedAt) break;
    const message = listing(client.id, XA.prepared, id, headerLine('xid', xid, '1.2'), preparedAt);
    if (subscription.options.selection.selects(message)) buffer.addCopy(message, true);
    if (buffer.length >= LISTED_AT_ONCE) await buffer.emptied();
  }
  // Nor can it undo the decision of one that was left out.
  await core.journal.flushed();
  if (subscription.hasEnded) return;
  buffer.addCopy(listing(client.id, XA.prepared, startedAt, `browser:end\nowner:${owner}\n`, core.now()), true);
}

/** With no `auth`, all clients are one user. With it, each anonymous connection is a user of its own. */
function ownerOf(client: Parts['client'], sender: Parts['sender']): string | undefined {
  return client.account.isVisitor ? sender.owner : client.identity.user;
}

function xidIn(frame: Frame): string {
  const xid = requiredHeader(frame, 'xid');
  // A string's length counts some characters twice.
  if (xid.length > LONGEST_XID && [...xid].length > LONGEST_XID)
    throw badHeader('xid', xid, `at most ${LONGEST_XID} characters`);
  return detachedText(xid);
}

function causeOf(headers: Headers): string {
  const reason = shortened(headers.get('reason') ?? '', MOST_CAUSE_BYTES);
  return `The prepared transaction was rolled back${reason ? `: ${reason}` : '.'}`;
}
