import { durableName } from '../../core/queues/definition.ts';
import type { Queue } from '../../core/queues/queue.ts';
import { type Frame, requiredHeader } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { virtualTopicOf } from '../../names/address.ts';
import { EVERYTHING } from '../../selectors/selection.ts';
import type { Login } from '../login.ts';
import type { Session } from '../session.ts';
import { browse } from '../subscriptions/browse.ts';
import { type CatchUp, catchUp } from '../subscriptions/catch-up.ts';
import { canBeDurable, durableKey, findDurable, openDurable } from '../subscriptions/durable.ts';
import { isQueuePattern } from '../subscriptions/sources.ts';
import { readTerms } from '../subscriptions/terms.ts';

// What a SUBSCRIBE costs in the quota bytesPerSecond, for each queue or past message that it is given.
const WORK_BYTES = 1000;

/** What is stored of a subscription is changed at once, so that its receipt covers that. It starts after the receipt. */
export function subscribe(session: Session, login: Login, frame: Frame): void {
  const { headers } = frame;
  const { subscriptions, core } = session;
  const destination = requiredHeader(frame, 'destination');
  const id = idIn(session, frame);
  const terms = readTerms(headers, login.declared, core.settings.limits);
  const addresses = session.addressing.toSubscribe(destination, login);
  const key = addresses.every(canBeDurable) ? durableKey(login, headers) : undefined;
  // Reading a selector is far more work than reading as much of a body.
  login.account.reserveBytes(terms.selection.memoryBytes);
  const count = key || terms.isBrowser ? addresses.length : countInQuota(session, login, addresses);
  subscriptions.checkRoomFor(id, addresses, terms, count);
  const existing = key && findDurable(session, login, key);

  if (terms.isBrowser) {
    session.replies?.handOver(addresses);
    const subscription = subscriptions.add(id, addresses, terms);
    inItsTurn(session, frame, () => {
      confirm(session, frame);
      if (!subscription.hasEnded) core.journal.background(browse(subscription, existing));
    });
  } else if (key) {
    const queue = openDurable(session, login, key, addresses, terms.selection);
    // It selects as messages are stored, so its backlog is not selected again.
    const subscription = subscriptions.add(id, addresses, { ...terms, selection: EVERYTHING });
    const { sources } = subscription;
    subscriptions.attach(subscription, queue);
    if (terms.isNoLocal) sources.onEnd(core.destinations.queues.bindings.ignore(queue, login.sender));
    inItsTurn(session, frame, () => {
      const { fields } = (catchUp(core, addresses, new Map()) as () => CatchUp)();
      confirm(session, frame, queue.definition.hasGap ? { ...fields, recovered: 'false' } : fields);
      if (headers.has('receipt') && !subscription.hasEnded) core.destinations.queues.setGap(queue, false);
      sources.joinAll();
    });
  } else {
    const past = catchUp(core, addresses, headers);
    openQueues(session, login, addresses);
    session.replies?.handOver(addresses);
    const subscription = subscriptions.add(id, addresses, terms);
    inItsTurn(session, frame, () => {
      const { fields, publications = [] } = past?.() ?? {};
      confirm(session, frame, fields);
      // Hearing closes a connection that is too far behind.
      for (const publication of publications) {
        if (subscription.hasEnded) break;
        login.account.reserveBytes(WORK_BYTES / 4);
        subscription.hear(publication, true);
      }
      subscription.sources.joinAll();
    });
  }
}

export function unsubscribe(session: Session, login: Login, frame: Frame): void {
  const { queues } = session.core.destinations;
  const key = durableKey(login, frame.headers);
  if (!key || frame.headers.has('id')) session.subscriptions.end(idIn(session, frame));
  const queue = key && queues.find(durableName(key));
  if (!queue) return;
  session.subscriptions.endHoldersOf(queue);
  queues.delete(queue);
}

// STOMP 1.0 lets a subscription go by its destination.
function idIn({ version }: Session, frame: Frame): string {
  return frame.headers.get('id') ?? requiredHeader(frame, version === '1.0' ? 'destination' : 'id');
}

/** Each name counts, and a wildcard counts as the queues that it takes from now. */
function countInQuota({ core, addressing }: Session, { account, identity }: Login, addresses: Address[]): number {
  const patterns = addresses.filter(isQueuePattern);
  const room = account.quota.subscriptions - account.user.subscriptions;
  const matched = new Set<Queue>();
  for (const pattern of room === Infinity ? [] : patterns) {
    for (const queue of core.destinations.queues.matching(pattern)) {
      if (addressing.mayRead(queue.address, identity) && matched.add(queue).size > room) break;
    }
  }
  account.reserveBytes(WORK_BYTES * (matched.size + addresses.length - 1));
  return addresses.length + Math.max(0, matched.size - patterns.length);
}

function openQueues({ core: { destinations } }: Session, { account }: Login, addresses: Address[]): void {
  for (const address of addresses) {
    destinations.checkRoomFor(address.full, account.isVisitor);
    // A virtual topic's queue stays when its subscriber has gone.
    if (virtualTopicOf(address) && !destinations.queues.has(address.full)) {
      destinations.checkMemoryForQueue(account.isVisitor, address.memoryBytes);
    }
  }
  for (const address of addresses) {
    if (address.kind === 'queue' && !address.isPattern) destinations.queues.openToSubscribe(address);
  }
}

/** Runs `start` after all that came before, and after the flush too if there is a receipt to send. */
function inItsTurn({ core: { journal } }: Session, { headers }: Frame, start: () => void): void {
  if (headers.has('receipt')) journal.afterFlush(start);
  else journal.inOrder(start);
}

function confirm(session: Session, { headers }: Frame, fields?: CatchUp['fields']): void {
  if (headers.has('receipt')) session.send('RECEIPT', { 'receipt-id': headers.get('receipt'), ...fields });
}
