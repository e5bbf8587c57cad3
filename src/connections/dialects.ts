import type { Frame, Headers } from '../frames/frame.ts';
import { badHeader, flagHeader, parsePersistent } from '../frames/frame.ts';
import type { Address, Kind } from '../names/address.ts';
import { hasPrefix, hasPresencePrefix, parseAddress, splitComposite, withoutAlias } from '../names/address.ts';
import { quote, StompError } from '../runtime/errors.ts';

// How other brokers' clients ask for things. A request for durability, broadcast or exclusivity is honoured or refused,
// and never quietly weakened.

/** ActiveMQ's destination options, as in `/queue/jobs?consumer.exclusive=true`, and the headers that they stand for. */
const DESTINATION_OPTIONS = new Map([
  ['consumer.prefetchSize', 'activemq.prefetchSize'],
  ['consumer.exclusive', 'activemq.exclusive'],
  ['consumer.noLocal', 'activemq.noLocal'],
  ['consumer.retroactive', 'activemq.retroactive'],
  ['consumer.selector', 'selector'],
  ['consumer.browser', 'browser'],
]);
// A user's name may have a question mark.
const BEFORE_OPTIONS = /^(?:\/user\/[^/]+\/(?:queue|topic)\/|[^?])*/;
/** ActiveMQ's and Artemis's. Some clients send several, and the first of these counts. */
const DURABLE_NAMES = [
  'activemq.subscriptionName',
  'durable-subscription-name',
  'durable-subscriber-name',
  // The spelling in ActiveMQ's manual.
  'activemq.subcriptionName',
];
/** Other names for SUBSCRIBE's headers, which count when the usual one is absent. */
const SYNONYMS = [
  // ActiveMQ takes any field of its ConsumerInfo after `activemq.`.
  { usual: 'selector', other: 'activemq.selector' },
  { usual: 'browser', other: 'activemq.browser' },
  // Artemis's, and then RabbitMQ's.
  { usual: 'activemq.noLocal', other: 'no-local' },
  { usual: 'activemq.exclusive', other: 'exclusive' },
];
const FOR_A_STREAM =
  'asks for a RabbitMQ stream, which every subscriber reads in full. Subscribe to a topic that has history, and catch up with last-message-id.';

/** Gives the names in a `destination`, without its options. For a SUBSCRIBE, those go into its `headers`. */
export function withoutOptions(destination: string, headers?: Headers): string {
  if (!destination.includes('?')) return destination;
  const [names] = BEFORE_OPTIONS.exec(destination) as RegExpExecArray;
  for (const [option, value] of new URLSearchParams(destination.slice(names.length))) {
    const header = DESTINATION_OPTIONS.get(option);
    if (!header) {
      const known = [...DESTINATION_OPTIONS.keys()].join(', ');
      throw new StompError(
        'bad-destination',
        `The destination option ${quote(option)} has no counterpart here. Remove it. The options are ${known}.`,
      );
    }
    const [, ...afterCommas] = value.split(',');
    if (afterCommas.some((part) => header !== 'selector' || hasPrefix(part.trim()))) {
      throw new StompError(
        'bad-destination',
        `A destination follows the option ${quote(option)}. Put the options after the last destination.`,
      );
    }
    const given = headers?.get(header) ?? value;
    if (given !== value) throw badHeader(header, given, `left out, since the destination has ${option}`);
    headers?.set(header, value);
  }
  return names;
}

/** Rewrites a SUBSCRIBE's headers under the names that the rest of the broker reads. */
export function translateSubscribe(headers: Headers): void {
  for (const { usual, other } of SYNONYMS) {
    const value = headers.get(other);
    if (value !== undefined && !headers.has(usual)) headers.set(usual, value);
  }
  // Artemis's window is in bytes and only a hint here, but 0 means one message at a time.
  if (headers.get('consumer-window-size') === '0') headers.set('activemq.prefetchSize', '1');
}

/** Refuses what RabbitMQ would make of a SUBSCRIBE, if a plain subscription to `addresses` would give less. */
export function checkRabbitMqRequest(headers: Headers, addresses: Address[], isDurable: boolean): void {
  if (headers.has('x-stream-offset')) throw new StompError('bad-header', `x-stream-offset ${FOR_A_STREAM}`);
  if (headers.get('x-queue-type') === 'stream') throw new StompError('bad-header', `x-queue-type ${FOR_A_STREAM}`);
  if (isDurable || !addresses.some(({ kind }) => kind === 'topic')) return;
  // An exclusive queue has one subscriber and ends with its connection, just as a plain topic subscription does.
  if (flagHeader(headers, 'exclusive')) return;
  if (flagHeader(headers, 'auto-delete') === false) {
    const cure = 'Add durable:true to keep them, or leave auto-delete out';
    throw new StompError(
      'bad-header',
      `auto-delete:false asks to keep a topic's messages while you are away. ${cure}.`,
    );
  }
  if (headers.has('x-queue-name')) {
    const cure = 'To share them, add durable:true and auto-delete:false. For a copy each, leave x-queue-name out';
    throw new StompError('bad-header', `x-queue-name asks that its subscribers share a topic's messages. ${cure}.`);
  }
}

/**
 * Applies Artemis's `destination-type` or `subscription-type`, which is `header`, and a durable name.
 * They make a name with no prefix a topic, and must agree with a name that has one.
 */
export function withRoutingType(destination: string, header: string, headers: Headers, isDurable = false): string {
  const type = headers.get(header);
  if (type === undefined && !isDurable) return destination;
  if (type !== undefined && type !== 'MULTICAST' && type !== 'ANYCAST')
    throw badHeader(header, type, 'MULTICAST or ANYCAST');
  if (type === 'ANYCAST' && isDurable)
    throw badHeader(header, type, 'MULTICAST, since the subscription has a durable name');
  const kind = type === 'ANYCAST' ? 'queue' : 'topic';
  const asked = type === undefined ? 'A durable name' : `${header}:${type}`;
  const parts = splitComposite(withoutOptions(destination)).map((part) => {
    if (type !== undefined && part.includes('::')) {
      const cure = "Name the queue alone. To share a topic's messages, give its subscribers one durable name";
      throw new StompError('bad-destination', `${quote(part)} is Artemis's name for one queue of an address. ${cure}.`);
    }
    if (!hasPrefix(part)) return `/${kind}/${part}`;
    if (kindOf(part) === kind) return part;
    const cure =
      kind === 'topic' ? 'Name a topic, or leave that header out: a queue keeps its messages anyway' : 'Name a queue';
    throw new StompError('bad-destination', `${asked} asks for a ${kind}, and ${quote(part)} is not one. ${cure}.`);
  });
  return parts.join();
}

/** The name of a durable subscription, as ActiveMQ or Artemis would have it. It needs a `client-id`. */
export function durableNameIn(headers: Headers): string | undefined {
  return DURABLE_NAMES.map((name) => headers.get(name)).find(Boolean);
}

/** The name of a durable subscription, as RabbitMQ would have it. It needs no `client-id`. */
export function rabbitMqDurableNameIn({ command, headers }: Frame): string | undefined {
  const isDurable = flagHeader(headers, 'durable') === true || parsePersistent(headers.get('persistent') ?? 'false');
  if (!isDurable || (command !== 'UNSUBSCRIBE' && flagHeader(headers, 'auto-delete') !== false)) return undefined;
  return headers.get('x-queue-name') || (headers.get('id') ?? headers.get('destination'));
}

function kindOf(name: string): Kind {
  if (hasPresencePrefix(name)) return 'topic';
  // A user's own destination names no user, which parseAddress would refuse.
  return parseAddress(withoutAlias(name).replace(/^\/user(?=\/(?:queue|topic)\/)/, '')).kind;
}
