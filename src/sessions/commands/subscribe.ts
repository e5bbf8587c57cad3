import { type Durable, durableName } from '../../destinations/queue/definition.ts';
import type { Queue } from '../../destinations/queue/queue.ts';
import { EVERYTHING } from '../../destinations/selection.ts';
import type { Temporary } from '../../destinations/temporaries.ts';
import { type Frame, flagHeader, type Headers, requiredHeader } from '../../frames/frame.ts';
import { type Address, MAX_NAME_LENGTH, parseAddress } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import { forbidden } from '../addressing.ts';
import type { Login } from '../login.ts';
import type { Session } from '../session.ts';
import { browse } from '../subscriptions/browse.ts';
import { catchUp } from '../subscriptions/catch-up.ts';
import { PLAIN_TERMS, readTerms } from '../subscriptions/terms.ts';

type DurableKey = Pick<Durable, 'user' | 'clientId' | 'name'>;

export function subscribe(session: Session, login: Login, frame: Frame): void {
  const { headers } = frame;
  const { destinations, journal, settings } = session.core;
  const destination = requiredHeader(frame, 'destination');
  const id = idIn(session, frame);
  const terms = readTerms(headers, login.declared, settings.limits);
  const addresses = session.addressing.toSubscribe(destination, login);
  const key = addresses.every(isLastingTopic) ? durableKey(login, headers) : undefined;
  if (key) checkLengths(key);
  const past = key || terms.isBrowser ? undefined : catchUp(session.core, addresses, headers);
  session.subscriptions.makeRoomFor(id, addresses);

  const durable = key && findDurable(session, login, key);
  if (!terms.isBrowser) {
    for (const name of key ? [durableName(key)] : addresses.map(({ full }) => full)) destinations.checkRoomFor(name);
  }
  // What is stored of a subscription is changed now, so that its receipt covers that.
  const queue = key && !terms.isBrowser ? openDurable(session, key, addresses, terms.selection.text) : durable;
  if (!terms.isBrowser)
    for (const address of addresses.filter(isOneQueue)) destinations.queues.openToSubscribe(address);

  // A durable subscription selects as messages are stored, so its backlog is not selected again.
  const ownTerms = key && !terms.isBrowser ? { ...terms, selection: EVERYTHING } : terms;
  const subscription = session.subscriptions.add(id, addresses, ownTerms);
  if (queue && terms.isNoLocal) subscription.sources.onEnd(destinations.queues.feeds.ignore(queue, login.sender));
  const receipt = headers.get('receipt');
  const start = (): void => {
    const { fields, publications } = past?.() ?? {};
    if (receipt !== undefined) session.send('RECEIPT', { 'receipt-id': receipt, ...fields });
    // Hearing closes a connection that is too far behind.
    for (const publication of publications ?? []) if (!subscription.hasEnded) subscription.hear(publication, true);
    if (subscription.hasEnded) return;
    if (terms.isBrowser) journal.background(browse(subscription, queue));
    else if (queue) subscription.sources.join(queue, false);
    else subscription.sources.joinAll();
  };
  if (receipt === undefined) journal.inTurn(start);
  else journal.afterFlush(start);
}

export function unsubscribe(session: Session, login: Login, frame: Frame): void {
  const { queues } = session.core.destinations;
  const key = durableKey(login, frame.headers);
  if (!key || frame.headers.has('id')) session.subscriptions.end(idIn(session, frame));
  const queue = key && queues.byName.get(durableName(key));
  if (!queue) return;
  session.subscriptions.endThoseAt(queue);
  queues.delete(queue);
}

/** rx-stomp's RPC never subscribes to its reply queue, because RabbitMQ does that for it. */
export function subscribeToReplies(session: Session, { address, alias }: Temporary): void {
  if (session.link.transport !== 'websocket' || session.subscriptions.hasHad(address, alias)) return;
  const subscription = session.subscriptions.add(alias, [address], { ...PLAIN_TERMS, isImplicit: true });
  session.core.journal.inTurn(() => subscription.hasEnded || subscription.sources.joinAll());
}

// STOMP 1.0 lets a subscription go by its destination.
function idIn({ version }: Session, frame: Frame): string {
  const { headers } = frame;
  return headers.get('id') ?? (version === '1.0' ? requiredHeader(frame, 'destination') : requiredHeader(frame, 'id'));
}

function isLastingTopic({ kind, scope }: Address): boolean {
  return kind === 'topic' && scope !== 'temporary';
}

function isOneQueue({ kind, isPattern }: Address): boolean {
  return kind === 'queue' && !isPattern;
}

/** The durable subscription that a frame names, as ActiveMQ, Artemis or RabbitMQ would have it. */
function durableKey({ identity: { user }, clientId }: Login, headers: Headers): DurableKey | undefined {
  const name = headers.get('activemq.subscriptionName') || headers.get('durable-subscription-name');
  if (name && clientId === undefined) {
    throw new StompError('missing-header', 'A durable subscription needs a client-id header on CONNECT. Add one.');
  }
  if (name) return { user, clientId, name };
  const id = headers.get('id');
  const isRabbits = flagHeader(headers, 'durable') === true && flagHeader(headers, 'auto-delete') === false;
  return isRabbits && id !== undefined ? { user, clientId, name: id } : undefined;
}

// Each of its dead letters carries the whole name.
function checkLengths({ user, clientId, name }: DurableKey): void {
  if ([user, clientId, name].every((part = '') => part.length <= MAX_NAME_LENGTH)) return;
  const message = `A durable subscription's user, client-id and name may each have ${MAX_NAME_LENGTH} characters. Shorten them.`;
  throw new StompError('bad-header', message);
}

// Its backlog may be from topics that the user may no longer read.
function findDurable(session: Session, { identity }: Login, key: DurableKey): Queue | undefined {
  const queue = session.core.destinations.queues.byName.get(durableName(key));
  const barred = queue?.definition.durable?.topics.find(
    (topic) => !session.addressing.mayRead(parseAddress(topic), identity),
  );
  if (barred) throw forbidden('resume a durable subscription to', barred, identity);
  return queue;
}

function openDurable(session: Session, key: DurableKey, topics: Address[], selector: string): Queue {
  return session.core.destinations.queues.openDurable({ ...key, topics: topics.map(({ full }) => full), selector });
}
