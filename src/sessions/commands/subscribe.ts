import { durableName } from '../../destinations/queue/definition.ts';
import { EVERYTHING } from '../../destinations/selection.ts';
import { type Frame, requiredHeader } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import type { Login } from '../login.ts';
import type { Session } from '../session.ts';
import { browse } from '../subscriptions/browse.ts';
import { type CatchUp, catchUp } from '../subscriptions/catch-up.ts';
import { canBeDurable, durableKey, findDurable, openDurable } from '../subscriptions/durable.ts';
import { readTerms } from '../subscriptions/terms.ts';

/** What is stored of a subscription is changed at once, so that its receipt covers that. It starts after the receipt. */
export function subscribe(session: Session, login: Login, frame: Frame): void {
  const { headers } = frame;
  const { subscriptions, core } = session;
  const destination = requiredHeader(frame, 'destination');
  const id = idIn(session, frame);
  const terms = readTerms(headers, login.declared, core.settings.limits);
  const addresses = session.addressing.toSubscribe(destination, login);
  const key = addresses.every(canBeDurable) ? durableKey(login, headers) : undefined;
  session.replies?.handOver(addresses);
  subscriptions.checkRoomFor(id);
  const existing = key && findDurable(session, login, key);

  if (terms.isBrowser) {
    const subscription = subscriptions.add(id, addresses, terms);
    inItsTurn(session, frame, () => {
      confirm(session, frame);
      if (!subscription.hasEnded) core.journal.background(browse(subscription, existing));
    });
  } else if (key) {
    const queue = openDurable(session, key, addresses, terms.selection.text);
    // It selects as messages are stored, so its backlog is not selected again.
    const { sources } = subscriptions.add(id, addresses, { ...terms, selection: EVERYTHING });
    sources.durable = queue;
    if (terms.isNoLocal) sources.onEnd(core.destinations.queues.feeds.ignore(queue, login.sender));
    inItsTurn(session, frame, () => {
      confirm(session, frame, catchUp(core, addresses, new Map())?.().fields);
      sources.joinAll();
    });
  } else {
    const past = catchUp(core, addresses, headers);
    openQueues(session, addresses);
    const subscription = subscriptions.add(id, addresses, terms);
    inItsTurn(session, frame, () => {
      const { fields, publications = [] } = past?.() ?? {};
      confirm(session, frame, fields);
      // Hearing closes a connection that is too far behind.
      for (const publication of publications) if (!subscription.hasEnded) subscription.hear(publication, true);
      subscription.sources.joinAll();
    });
  }
}

export function unsubscribe(session: Session, login: Login, frame: Frame): void {
  const { queues } = session.core.destinations;
  const key = durableKey(login, frame.headers);
  if (!key || frame.headers.has('id')) session.subscriptions.end(idIn(session, frame));
  const queue = key && queues.byName.get(durableName(key));
  if (!queue) return;
  session.subscriptions.endHoldersOf(queue);
  queues.delete(queue);
}

// STOMP 1.0 lets a subscription go by its destination.
function idIn({ version }: Session, frame: Frame): string {
  return frame.headers.get('id') ?? requiredHeader(frame, version === '1.0' ? 'destination' : 'id');
}

function openQueues({ core: { destinations } }: Session, addresses: Address[]): void {
  for (const { full } of addresses) destinations.checkRoomFor(full);
  for (const address of addresses) {
    if (address.kind === 'queue' && !address.isPattern) destinations.queues.openToSubscribe(address);
  }
}

/** Runs `start` after all that came before, and after the flush too if there is a receipt to send. */
function inItsTurn({ core: { journal } }: Session, { headers }: Frame, start: () => void): void {
  if (headers.has('receipt')) journal.afterFlush(start);
  else journal.inTurn(start);
}

function confirm(session: Session, { headers }: Frame, fields?: CatchUp['fields']): void {
  if (headers.has('receipt')) session.send('RECEIPT', { 'receipt-id': headers.get('receipt'), ...fields });
}
