import { FLAG, FUNCTION, type Rules, TEXT, TIME } from './checks.ts';
import type { Connection } from './connection.ts';
import { ClientError } from './errors.ts';
import type { Frame, Headers } from './frames.ts';
import { Message } from './message.ts';
import { SUBSCRIBE_RULES, type SubscribeOptions, Subscription } from './subscription.ts';

export interface ListenOptions extends SubscribeOptions {
  /** Called when messages may have been missed for good: time to reload whatever they keep up to date. */
  onGap?: () => unknown;
  /** An earlier listener's `position`, to go on from there. */
  after?: string;
  /** Starts with what the topic's history has from this time on. `after` beats it. */
  since?: number | Date;
  /** Starts with all that the history has. Under `history: { messages: 1 }`, that is each topic's last value. */
  retroactive?: boolean;
}

export const LISTEN_RULES: Rules<ListenOptions> = {
  ...SUBSCRIBE_RULES,
  onGap: FUNCTION,
  after: TEXT,
  since: TIME,
  retroactive: FLAG,
};

export interface Listener {
  /** How far it has got, to be given to a later listener as `after`. */
  readonly position: string | undefined;
  stop(): Promise<void>;
}

const REMEMBERED_MESSAGES = 5000;

export class TopicListener extends Subscription implements Listener {
  position: string | undefined;
  private readonly onGap: ListenOptions['onGap'];
  /** Where to begin, for as long as there is no position. */
  private readonly beginning: Headers;
  // After a gap the broker sends all that it has kept, and under a wildcard some of that may have been seen.
  private seen = new Set<string>();
  private seenEarlier = new Set<string>();

  constructor(
    connection: Connection,
    topic: string,
    private readonly handler: (message: Message) => unknown,
    options: ListenOptions,
  ) {
    super(connection, topic, options);
    this.position = options.after;
    this.onGap = options.onGap;
    const since = options.since?.valueOf();
    this.beginning = { since, 'activemq.retroactive': options.retroactive || undefined };
  }

  protected ownHeaders(): Headers {
    return { ack: 'auto', ...(this.position === undefined ? this.beginning : { 'last-message-id': this.position }) };
  }

  protected override subscribed(receipt: Frame): void {
    // What was missed is still on its way. The receipt's position lies beyond it, and another cut would skip it.
    if (receipt.header('recovered') === 'true') return;
    const isGap = this.position !== undefined;
    this.position = receipt.header('position');
    if (!isGap || this.isStopped) return;
    if (this.onGap) this.runHandler(this.onGap, undefined);
    else
      this.connection.settings.onError(new ClientError('gap', `Messages on ${this.destination} may have been missed.`));
  }

  protected receive(frame: Frame): void {
    if (this.isStopped) return;
    const message = new Message(frame);
    this.position = message.id;
    const key = `${this.position} ${message.destination}`;
    if (this.seen.has(key) || this.seenEarlier.has(key)) return;
    if (this.seen.size === REMEMBERED_MESSAGES) [this.seenEarlier, this.seen] = [this.seen, new Set()];
    this.seen.add(key);
    this.runHandler(this.handler, message);
  }
}
