import Denque from 'denque';
import type { Frame } from '../frames/frame.ts';
import type { Clock } from '../runtime/clock.ts';
import { quote } from '../runtime/errors.ts';
import { sendBatch, takeBatch } from './batch.ts';
import type { BrokerLink, Problem } from './broker-link.ts';
import { addressOf, type Endpoint, type Side } from './endpoint.ts';
import { MessageKeys } from './message-keys.ts';
import { extendPath, PATH_HEADER } from './path.ts';
import { ReconnectingLink } from './reconnecting-link.ts';
import { ackHeaders, PREFETCH, type Subscription } from './subscription.ts';
import { type Delivery, mayHideItsBody, sendHeaders } from './translation.ts';

export interface RouteOptions extends Record<Side, Endpoint> {
  allowEmpty: boolean;
  clock: Clock;
}

export interface RouteEvents {
  /** A message came or was settled, or a link opened or ended. */
  changed(): void;
  /** That side has taken the login, and the source the subscription too. */
  connected(side: Side): void;
  /** The target has confirmed a message. */
  delivered(): void;
  interrupted(side: Side, problem: Problem): void;
  /** Going on would lose something. */
  failed(message: string): void;
}

export interface RouteCounts {
  moved: number;
  /** Of the bodies that were moved. */
  bytes: number;
  /** A topic's messages that were not sent back to where they had been. */
  skipped: number;
}

interface Held extends Delivery {
  state: 'unconfirmed' | 'confirmed' | 'skipped';
}

/** Past either, the source is not read. Not every broker keeps to a prefetch, and none counts it in bytes. */
const MOST_HELD = { messages: 10 * PREFETCH, bytes: 64 * 1024 * 1024 };

/**
 * Moves one destination's messages. It has its own link to each broker, so that a refusal holds up no other route.
 * A message is acknowledged only after the target's receipt, and only on the link that delivered it.
 */
export class Route {
  readonly counts: RouteCounts = { moved: 0, bytes: 0, skipped: 0 };
  private readonly source: ReconnectingLink;
  private readonly target: ReconnectingLink;
  private readonly addresses: Record<Side, string>;
  private keys: MessageKeys;
  /** What the source's present link has delivered and had no ACK for, oldest first. */
  private readonly held = new Denque<Held>();
  private heldBytes = 0;
  /** Those of `held` that have yet to be written to the target's present link. */
  private unsent = new Denque<Held>();
  /** How many sends may await their receipts. */
  private window = PREFETCH;
  private refusal: Problem | undefined;
  private isSubscribed = false;
  private isTaking = true;

  constructor(
    readonly subscription: Subscription,
    private readonly options: RouteOptions,
    private readonly events: RouteEvents,
  ) {
    const { from, to, clock } = options;
    this.addresses = { from: addressOf(from), to: addressOf(to) };
    this.keys = new MessageKeys(this.addresses.from);
    this.source = new ReconnectingLink(from, subscription.clientId, clock, {
      opened: (link) => this.subscribe(link),
      received: (message, link) => this.take(message, link),
      ended: (problem) => this.loseSource(problem),
    });
    this.target = new ReconnectingLink(to, undefined, clock, {
      opened: () => this.resend(),
      ended: (problem) => this.loseTarget(problem),
    });
  }

  /** How many messages have been received and not yet acknowledged. */
  get heldCount(): number {
    return this.held.length;
  }

  /** Whether both brokers are there, and nothing is on its way. */
  get isIdle(): boolean {
    const isReceiving = this.source.link?.isInMidFrame;
    return this.isSubscribed && !isReceiving && this.held.isEmpty() && this.target.link?.unanswered === 0;
  }

  get awaitsReceipts(): boolean {
    return (this.target.link?.unanswered ?? 0) > 0;
  }

  start(): void {
    this.source.connect();
    this.target.connect();
  }

  /** What it has not yet taken stays with the source. */
  stopTaking(): void {
    this.isTaking = false;
  }

  /** Resolves with whether the source confirmed the ACKs. */
  async close(timeoutMs: number): Promise<boolean> {
    this.forgetHeld();
    const [isConfirmed] = await Promise.all([this.source.close(timeoutMs), this.target.close(timeoutMs)]);
    return isConfirmed;
  }

  private subscribe(link: BrokerLink): void {
    this.keys = new MessageKeys(this.addresses.from);
    link.send('SUBSCRIBE', this.subscription.subscribeHeaders(link.version), (refusal) => {
      if (refusal) return link.end(refusal);
      if (link.product === 'activemq' && this.subscription.isWildcard) this.wakeQueues(link);
      this.isSubscribed = true;
      this.events.connected('from');
      this.events.changed();
    });
  }

  /**
   * After a wildcard SUBSCRIBE that asked for a receipt, ActiveMQ sends nothing that was already waiting until its next
   * expiry sweep, up to 30 seconds later. One that asks for none wakes each queue, and this one takes no message.
   */
  private wakeQueues(link: BrokerLink): void {
    link.send('SUBSCRIBE', Object.entries({ id: 'wake', destination: this.subscription.name, selector: '1 = 0' }));
    link.send('UNSUBSCRIBE', [['id', 'wake']]);
  }

  private take(message: Frame, link: BrokerLink): void {
    if (!this.isTaking) return;
    if (!this.options.allowEmpty && mayHideItsBody(message, link.product)) {
      this.stopTaking();
      this.events.failed(hiddenBodyAdvice(message));
      return;
    }
    const destination = this.subscription.destinationOf(message);
    const key = this.keys.keyOf(message);
    const receivedAt = this.options.clock.now();
    const held: Held = { message, source: link.product, destination, key, receivedAt, state: 'unconfirmed' };
    if (this.subscription.isTopic) {
      const path = extendPath(message.headers.get(PATH_HEADER), destination, this.addresses.from, this.addresses.to);
      if (path) message.headers.set(PATH_HEADER, path);
      else held.state = 'skipped';
    }
    this.held.push(held);
    this.heldBytes += message.size;
    if (held.state === 'unconfirmed') this.unsent.push(held);
    this.advance();
  }

  private resend(): void {
    this.unsent = new Denque(this.held.toArray().filter(({ state }) => state === 'unconfirmed'));
    this.events.connected('to');
    this.advance();
  }

  private advance(): void {
    this.acknowledge();
    this.forward();
    this.source.link?.setPaused(this.held.length >= MOST_HELD.messages || this.heldBytes >= MOST_HELD.bytes);
    this.events.changed();
  }

  private acknowledge(): void {
    const { link } = this.source;
    while (link && !this.held.isEmpty() && this.held.peekFront()?.state !== 'unconfirmed') {
      const { message, state } = this.held.shift() as Held;
      link.send('ACK', ackHeaders(message, link.version));
      this.heldBytes -= message.size;
      this.source.resetWaits();
      if (state === 'skipped') {
        this.counts.skipped++;
      } else {
        this.counts.moved++;
        this.counts.bytes += message.body.length;
      }
    }
  }

  private forward(): void {
    const { link } = this.target;
    if (!link) return;
    if (this.refusal) {
      // A broker that stays open answers the later sends too. Those that it took must not be sent again.
      if (link.unanswered === 0) link.end(this.refusal);
      return;
    }
    if (link.product === 'activemq') this.sendInBatch(link);
    else this.sendEach(link);
  }

  private sendEach(link: BrokerLink): void {
    while (link.unanswered < this.window && !this.unsent.isEmpty()) {
      const held = this.unsent.shift() as Held;
      const answered = (refusal: Problem | undefined): void => {
        if (!refusal) this.confirm([held]);
        else this.refusal ??= withMessageId(held, refusal);
        this.advance();
      };
      link.send('SEND', sendHeaders(held, link.product, this.options.clock.now()), answered, held.message.body);
    }
  }

  private sendInBatch(link: BrokerLink): void {
    if (link.unanswered > 0 || this.unsent.isEmpty()) return;
    const batch = takeBatch(this.unsent, this.window);
    sendBatch(link, batch, this.options.clock.now(), {
      committed: () => {
        this.confirm(batch);
        this.advance();
      },
      // The end of the link rolls the transaction back.
      refused: (refusal, culprit) => link.end(culprit ? withMessageId(culprit, refusal) : refusal),
    });
  }

  private confirm(confirmed: Held[]): void {
    for (const held of confirmed) held.state = 'confirmed';
    this.window = Math.min(this.window + confirmed.length, PREFETCH);
    this.target.resetWaits();
    if (!this.refusal) this.events.delivered();
  }

  private loseSource(problem: Problem): void {
    this.isSubscribed = false;
    // The source delivers them again, in order.
    this.forgetHeld();
    this.events.interrupted('from', problem);
    this.events.changed();
  }

  private loseTarget(ending: Problem): void {
    const problem = this.refusal ?? ending;
    this.refusal = undefined;
    // The refused message is tried alone, so that no later one overtakes it.
    if (problem.isRefusal) this.window = 1;
    this.events.interrupted('to', problem);
    this.events.changed();
  }

  private forgetHeld(): void {
    this.held.clear();
    this.unsent.clear();
    this.heldBytes = 0;
  }
}

function withMessageId({ message: { headers } }: Delivery, refusal: Problem): Problem {
  return { ...refusal, message: `It refused message ${quote(headers.get('message-id') ?? '')}: ${refusal.message}` };
}

function hiddenBodyAdvice({ headers }: Frame): string {
  return (
    `Message ${quote(headers.get('message-id') ?? '')} is from a Java program and shows no body, as a MapMessage or ` +
    'an ObjectMessage does. It stays at the source. Add -H transformation:jms-json to carry such bodies as JSON, ' +
    'or --allow-empty to move it as it is.'
  );
}
