import type { Frame, Headers, Version } from '../frames/frame.ts';

/** The most messages that one destination has between the two brokers. */
export const PREFETCH = 1000;

const TOPIC = /^\/(topic|exchange)\//;
const WILDCARD = /[./][*>#](\.|$)|^[*>#](\.|$)/;

/** How the bridge reads one destination, with the headers of each kind of broker. A broker ignores those of the others. */
export class Subscription {
  readonly isTopic: boolean;
  /** ActiveMQ allows one connection for each, so each topic has its own. */
  readonly clientId: string | undefined;
  /** Without ActiveMQ's `?options`, which are for the source alone. */
  readonly name: string;
  readonly isWildcard: boolean;

  constructor(
    readonly destination: string,
    bridgeName: string,
    private readonly extraHeaders: readonly [string, string][],
  ) {
    this.name = destination.replace(/\?.*/s, '');
    this.isTopic = TOPIC.test(this.name);
    this.isWildcard = WILDCARD.test(this.name);
    this.clientId = this.isTopic ? `${bridgeName}${this.name}` : undefined;
  }

  subscribeHeaders(version: Version): Headers {
    const { clientId } = this;
    const durable = clientId && {
      'activemq.subscriptionName': 'bridge',
      'durable-subscription-name': 'bridge',
      durable: 'true',
      'auto-delete': 'false',
    };
    const defaults = {
      // The source may be slow to notice that a bridge has died. Until then, the next must not take later messages.
      ...(!this.isTopic && { 'activemq.exclusive': 'true' }),
      'activemq.prefetchSize': String(PREFETCH),
      'prefetch-count': String(PREFETCH),
      // Artemis counts bytes.
      'consumer-window-size': String(PREFETCH * 1024),
      // A pause or a crash of the bridge is no fault of a message, so Hoofbeat must neither delay nor dead-letter it.
      'ack-timeout': String(2 ** 31 - 1),
      'jms.redeliveryPolicy.maximumRedeliveries': '-1',
      'jms.redeliveryPolicy.initialRedeliveryDelay': '0',
      'jms.redeliveryPolicy.redeliveryDelay': '0',
    };
    const own = {
      destination: this.destination,
      id: clientId ?? 'bridge',
      // STOMP 1.0 has only the cumulative kind, which is as safe because ACKs go out in order.
      ack: version === '1.0' ? 'client' : 'client-individual',
      ...durable,
    };
    return new Map([...Object.entries(defaults), ...this.extraHeaders, ...Object.entries(own)]);
  }

  /** The name that a message is to have at the target. */
  destinationOf({ headers }: Frame): string {
    return this.isWildcard ? (headers.get('destination') ?? this.name) : this.name;
  }
}

export function ackHeaders({ headers }: Frame, version: Version): [string, string | undefined][] {
  if (version === '1.2') return [['id', headers.get('ack') ?? headers.get('message-id')]];
  return ['message-id', 'subscription'].map((name) => [name, headers.get(name)]);
}
