import type { Identity } from '../access/identity.ts';
import type { Head } from '../frames/head.ts';
import type { Payload } from '../frames/payload.ts';
import { StompError } from '../runtime/errors.ts';
import type { MessageHeaders } from './message-headers.ts';
import type { Publication, SubscriberView, TopicMessage, TopicSubscriber, TopicsContext } from './topics.ts';

/** A connection, as its topic subscriptions see it. */
export interface TopicClient {
  readonly id: string;
  readonly identity: Identity;
  readonly isOpen: boolean;
  readonly link: { send(head: Head, payload: Payload): void };
  /** What it has yet to be sent. */
  readonly pendingBytes: number;
  /** Ends it, and drops the messages that it has yet to be sent. */
  shed(error: StompError): void;
}

/** Where a subscription's messages go if they must wait or be acknowledged. */
export interface FlowControl {
  readonly inFlightCount: number;
  /** Returns false, and does nothing, if the message can simply be sent. */
  takeCopy(message: TopicMessage): boolean;
}

/** A subscription to topics that is not durable. By itself it sends each message at once, as `ack:auto` asks. */
export class TopicSubscription implements TopicSubscriber {
  flow: FlowControl | undefined = undefined;
  /** While it catches up on history, this takes its live messages. */
  catchUp: { hold(publication: Publication): void } | undefined = undefined;
  private lastNumber = 0;

  constructor(
    readonly id: string,
    readonly options: SubscriberView['options'] & { readonly isNoLocal: boolean },
    readonly client: TopicClient,
    private readonly headers: MessageHeaders,
    private readonly context: TopicsContext,
  ) {}

  get inFlightCount(): number {
    return this.flow?.inFlightCount ?? 0;
  }

  /** For a message from history, whose id begins with that of its sender's connection. */
  wants(message: TopicMessage): boolean {
    const { client, options } = this;
    return !(options.isNoLocal && message.id.startsWith(`${client.id}-`)) && options.selection.selects(message);
  }

  deliver(publication: Publication): void {
    const { message, number, senderId } = publication;
    const { client, options, headers, context } = this;
    // Two parts of a composite may match one message, and the one before may have ended the connection.
    if (number === this.lastNumber || !client.isOpen) return;
    this.lastNumber = number;
    if ((options.isNoLocal && senderId === client.id) || !options.selection.selects(message)) return;
    const max = context.limits.maxPendingBytes;
    if (client.pendingBytes > max) {
      const cause = `More than limits.maxPendingBytes, ${max}, is waiting to be sent to this connection. Read faster, or use a durable subscription.`;
      client.shed(new StompError('slow-consumer', cause));
    } else if (this.catchUp) {
      this.catchUp.hold(publication);
    } else if (!this.flow?.takeCopy(message)) {
      context.counters.delivered++;
      client.link.send(headers.withoutAck(message, message.isRedelivered), message.payload.in(headers.version));
    }
  }
}
