import type { Frame, Headers } from '../frames/frame.ts';
import { badHeader, flagHeader, parsePersistent } from '../frames/frame.ts';
import type { Kind } from '../names/address.ts';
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
const DURABLE_NAMES = ['activemq.subscriptionName', 'durable-subscription-name', 'durable-subscriber-name'];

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
    const given = headers?.get(header) ?? value;
    if (given !== value) throw badHeader(header, given, `left out, since the destination has ${option}`);
    headers?.set(header, value);
  }
  return names;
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

/** Whether a frame means a durable subscription as RabbitMQ has them, which goes by its `id`. */
export function isDurableById({ command, headers }: Frame): boolean {
  const isDurable = flagHeader(headers, 'durable') === true || parsePersistent(headers.get('persistent') ?? 'false');
  return isDurable && (command === 'UNSUBSCRIBE' || flagHeader(headers, 'auto-delete') === false);
}

function kindOf(name: string): Kind {
  if (hasPresencePrefix(name)) return 'topic';
  // A user's own destination names no user, which parseAddress would refuse.
  return parseAddress(withoutAlias(name).replace(/^\/user(?=\/(?:queue|topic)\/)/, '')).kind;
}
