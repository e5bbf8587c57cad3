import { QuotaError } from '../../access/quotas.ts';
import {
  checkRabbitMqRequest,
  durableNameIn,
  translateSubscribe,
  withoutOptions,
  withRoutingType,
} from '../../connections/dialects.ts';
import type { Client } from '../../connections/session-port.ts';
import type { SubscribeOptions } from '../../connections/subscribe-options.ts';
import { readSubscribeOptions } from '../../connections/subscribe-options.ts';
import type { DurableKey, Queue } from '../../core/core.ts';
import { durableName } from '../../core/core.ts';
import type { Frame, Headers } from '../../frames/frame.ts';
import { requiredHeader } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { virtualTopicOf, XA } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import { EVERYTHING } from '../../selectors/selector.ts';
import { isQueuePattern } from '../bindings.ts';
import { browse } from './browse.ts';
import type { PositionFields } from './catch-up.ts';
import { currentPosition, readHistoryRequest, startInHistory } from './catch-up.ts';
import { checkCanBeDurable, checkLengths, checkUnchanged, durableKeyIn } from './durable.ts';
import type { SessionParts } from './parts.ts';
import { listPrepared } from './xa.ts';

// What a SUBSCRIBE costs in the quota bytesPerSecond, for each queue.
const QUEUE_WORK_BYTES = 1000;
// Likewise for each name that a wildcard is compared with.
const SEARCH_WORK_BYTES = 25;

type Parts = Pick<SessionParts, 'client' | 'core' | 'sender' | 'rights' | 'subscriptions' | 'replies'>;

/** A SUBSCRIBE that has been read and checked. */
interface Request {
  readonly id: string;
  readonly headers: Headers;
  readonly addresses: Address[];
  readonly options: SubscribeOptions;
}

/** What is stored of a subscription is changed at once, so that its receipt covers that. It starts after the receipt. */
export function subscribe(parts: Parts, frame: Frame): Promise<void> | undefined {
  const { headers } = frame;
  const { client, core, rights, subscriptions } = parts;
  translateSubscribe(headers);
  const names = withoutOptions(requiredHeader(frame, 'destination'), headers);
  const id = idIn(frame);
  const options = readSubscribeOptions(headers, client.retryOverrides, core.limits);
  // The list of a user's own prepared transactions is no destination, so no rule applies to it.
  const isListing = names === XA.prepared;
  const addresses = isListing
    ? []
    : rights.toSubscribe(withRoutingType(names, 'subscription-type', headers, durableNameIn(headers) !== undefined));
  // RabbitMQ's clients ask for a durable queue in the same words, and a queue is durable anyway.
  const key = addresses.some(({ kind }) => kind === 'topic') ? durableKeyIn(frame, client) : undefined;
  if (key) checkCanBeDurable(addresses);
  checkRabbitMqRequest(headers, addresses, key !== undefined);
  // Reading a selector is far more work than reading as much of a body.
  client.account.reserveBytes(options.selection.memoryBytes);
  const count = key || options.isBrowser ? addresses.length : countInQuota(parts, addresses);
  // STOMP 1.2, "SUBSCRIBE id Header": a subscription's id must be unique on its connection.
  if (subscriptions.byId.has(id) && !parts.replies?.wouldTakeOver(addresses, id)) {
    throw new StompError('duplicate-subscription', `The subscription id ${quote(id)} is in use. Choose another.`);
  }
  subscriptions.checkRoomFor(id, addresses, options, count);
  const existing = key && core.queues.find(durableName(key));

  const request = { id, headers, addresses, options };
  if (isListing) subscribeToPrepared(parts, request);
  else if (options.isBrowser) subscribeAsBrowser(parts, request, existing);
  else if (key) subscribeDurably(parts, request, key, existing);
  else return subscribePlainly(parts, request);
  return undefined;
}

export function unsubscribe({ client, core, subscriptions }: Parts, frame: Frame): void {
  const key = durableKeyIn(frame, client);
  const queue = key && core.queues.find(durableName(key));
  if (queue) core.queues.checkCanDelete(queue);
  if (!key || frame.headers.has('id')) subscriptions.end(idIn(frame));
  if (!queue) return;
  subscriptions.endHoldersOf(queue);
  core.queues.delete(queue);
}

function subscribePlainly(parts: Parts, request: Request): Promise<void> | undefined {
  const { client, core, subscriptions, replies } = parts;
  const { id, headers, addresses, options } = request;
  const historyRequest = readHistoryRequest(addresses, headers);
  openQueues(parts, addresses);
  replies?.takeOver(addresses);
  const subscription = subscriptions.add(id, addresses, options);
  if (historyRequest) {
    // Its receipt needs a read of the store, and the connection's later frames wait so that theirs stay behind it.
    return core.journal
      .flushed()
      .then(() => startInHistory(core, subscription, historyRequest, (fields) => confirm(client, headers, fields)));
  }
  subscriptions.startInOrder(headers.get('receipt'), () => {
    const hasTopic = addresses.some(({ kind }) => kind === 'topic');
    confirm(client, headers, hasTopic ? { position: currentPosition(core) } : undefined);
    subscription.start();
  });
  return undefined;
}

function subscribeDurably(
  { client, core, sender, subscriptions }: Parts,
  request: Request,
  key: DurableKey,
  existing: Queue | undefined,
): void {
  const { id, headers, addresses, options } = request;
  checkLengths(key);
  if (existing && subscriptions.holds(existing)) checkUnchanged(existing, addresses, options.selection);
  const queue = core.openDurable(key, addresses, options.selection, client.account);
  // Its selector is applied as messages are stored, so it is not applied again to the backlog.
  const subscription = subscriptions.add(id, addresses, { ...options, selection: EVERYTHING }, queue);
  if (options.isNoLocal) subscription.stopIgnoring = core.queues.bindings.ignore(queue, sender);
  subscriptions.startInOrder(headers.get('receipt'), () => {
    const position = currentPosition(core);
    confirm(client, headers, { position, recovered: queue.definition.hasGap ? 'false' : undefined });
    if (headers.has('receipt') && !subscription.hasEnded) core.queues.setGap(queue, false);
    subscription.start();
  });
}

function subscribeAsBrowser(
  parts: Parts,
  { id, headers, addresses, options }: Request,
  durable: Queue | undefined,
): void {
  const { client, core, subscriptions, replies } = parts;
  replies?.takeOver(addresses);
  const subscription = subscriptions.add(id, addresses, options);
  if (durable) subscription.filterBacklog();
  subscriptions.startInOrder(headers.get('receipt'), () => {
    confirm(client, headers);
    if (!subscription.hasEnded) core.journal.background(browse(parts, subscription, durable));
  });
}

function subscribeToPrepared(parts: Parts, { id, headers, options }: Request): void {
  const { client, core, subscriptions } = parts;
  const subscription = subscriptions.add(id, [], { ...options, isBrowser: true });
  subscriptions.startInOrder(headers.get('receipt'), () => {
    confirm(client, headers);
    if (!subscription.hasEnded) core.journal.background(listPrepared(parts, subscription));
  });
}

// STOMP 1.0 lets a subscription go by its destination, and some clients do so in later versions too.
function idIn(frame: Frame): string {
  return frame.headers.get('id') ?? (frame.headers.get('destination') || requiredHeader(frame, 'id'));
}

/** Each name counts, and a wildcard counts as the queues that it takes from now. */
function countInQuota({ client: { account }, core, rights }: Parts, addresses: Address[]): number {
  const patterns = addresses.filter(isQueuePattern);
  const room = account.quota.subscriptions - account.user.subscriptions;
  const matched = new Set<Queue>();
  let searchBytes = 0;
  for (const pattern of room === Infinity ? [] : patterns) {
    // Each pattern is a search of its own, and no other client is served until they are all done.
    if (searchBytes > account.quota.bytesPerSecond) throw new QuotaError('bytesPerSecond', account.quota);
    const effort = { names: 0 };
    for (const queue of core.queues.wildcards.matching(pattern, effort)) {
      if (rights.mayRead(queue.address) && matched.add(queue).size > room) break;
    }
    searchBytes += SEARCH_WORK_BYTES * effort.names;
    account.reserveBytes(SEARCH_WORK_BYTES * effort.names);
  }
  account.reserveBytes(QUEUE_WORK_BYTES * (matched.size + addresses.length - 1));
  return addresses.length + Math.max(0, matched.size - patterns.length);
}

function openQueues({ client: { account }, core: { capacity, queues } }: Parts, addresses: Address[]): void {
  for (const address of addresses) {
    capacity.checkRoomFor(address.full, account.isVisitor);
    // A virtual topic's queue stays when its subscriber has gone.
    if (virtualTopicOf(address) && !queues.has(address.full))
      capacity.checkMemoryForQueue(account.isVisitor, address.memoryBytes);
  }
  for (const address of addresses) if (address.kind === 'queue' && !address.isPattern) queues.openToSubscribe(address);
}

function confirm(client: Client, headers: Headers, fields?: PositionFields): void {
  if (headers.has('receipt')) client.send('RECEIPT', { 'receipt-id': headers.get('receipt'), ...fields });
}
