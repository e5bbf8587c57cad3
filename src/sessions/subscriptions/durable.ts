import { QuotaError } from '../../access/quota-error.ts';
import { NO_QUOTA } from '../../access/quotas.ts';
import { checkFreeDisk } from '../../core/commit/admission.ts';
import { type DurableKey, durableName } from '../../core/queues/definition.ts';
import type { Queue } from '../../core/queues/queue.ts';
import { bindingBytes } from '../../core/queues/topic-bindings.ts';
import { flagHeader, type Headers } from '../../frames/frame.ts';
import { type Address, MAX_NAME_LENGTH, parseAddress } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Selection } from '../../selectors/selection.ts';
import type { Login } from '../login.ts';
import { forbidden } from '../rights.ts';
import type { Session } from '../session.ts';

export function canBeDurable({ kind, scope }: Address): boolean {
  return kind === 'topic' && scope !== 'temporary';
}

/** The durable subscription that a frame names, as ActiveMQ, Artemis or RabbitMQ would have it. */
export function durableKey({ identity: { user }, clientId }: Login, headers: Headers): DurableKey | undefined {
  const name = headers.get('activemq.subscriptionName') || headers.get('durable-subscription-name');
  if (name && clientId === undefined) {
    throw new StompError('missing-header', 'A durable subscription needs a client-id header on CONNECT. Add one.');
  }
  if (name) return { user, clientId, name };
  const id = headers.get('id');
  const isRabbits = flagHeader(headers, 'durable') === true && flagHeader(headers, 'auto-delete') === false;
  return isRabbits && id !== undefined ? { user, clientId, name: id } : undefined;
}

/** Throws if its backlog may be from a topic that the user may no longer read. */
export function findDurable(session: Session, { identity }: Login, key: DurableKey): Queue | undefined {
  const queue = session.core.destinations.queues.find(durableName(key));
  const barred = queue?.definition.durable?.topics.find(
    (topic) => !session.addressing.mayRead(parseAddress(topic), identity),
  );
  if (barred) throw forbidden('resume a durable subscription to', barred, identity);
  return queue;
}

/** Makes it, or gives it these topics and this selector from now on. */
export function openDurable(
  { core }: Session,
  { account }: Login,
  key: DurableKey,
  topics: Address[],
  selection: Selection,
): Queue {
  const { queues, context } = core.destinations;
  const name = durableName(key);
  const existing = queues.find(name);
  checkLengths(key);
  const others = [...(account.quota === NO_QUOTA ? [] : (context.usage.of(key.user)?.durables ?? []))].filter(
    (queue) => queue !== existing,
  );
  if (!existing && others.length >= account.quota.durableSubscriptions) {
    throw new QuotaError('durableSubscriptions', account.quota);
  }
  const bytes = bindingBytes(topics, selection);
  const moreBytes = bytes - (existing ? queues.bindings.memoryBytesOf(existing) : 0);
  if (moreBytes > 0) {
    // Their selectors stay in memory while the user is away.
    account.checkMemory(others.reduce((sum, queue) => sum + queues.bindings.memoryBytesOf(queue), bytes));
    core.destinations.checkMemoryForQueue(account.isVisitor, moreBytes);
  }
  if (!existing) {
    core.destinations.checkRoomFor(name, account.isVisitor);
    checkFreeDisk(context, 0);
  }
  // One that was made with no limit keeps all that it was promised.
  const isLimited =
    account.quota.storedBytes < Infinity && (!existing || existing.definition.durable?.storedBytes !== undefined);
  const storedBytes = isLimited ? account.quota.storedBytes : undefined;
  return queues.openDurable({ ...key, topics: topics.map(({ full }) => full), selector: selection.text, storedBytes });
}

// Each of its dead letters carries the whole name.
function checkLengths({ user, clientId, name }: DurableKey): void {
  if ([user, clientId, name].every((part = '') => part.length <= MAX_NAME_LENGTH)) return;
  const message = `A durable subscription's user, client-id and name may each have ${MAX_NAME_LENGTH} characters. Shorten them.`;
  throw new StompError('bad-header', message);
}
