import type { Identity } from '../access/identity.ts';
import type { Limits } from '../config/settings.ts';
import type { Payload } from '../frames/payload.ts';
import type { Address } from '../names/address.ts';
import { PatternTree } from '../names/pattern-tree.ts';
import type { Counters } from '../runtime/counters.ts';
import type { Selection } from '../selectors/selector.ts';
import { SelectorIndex } from '../selectors/selector-index.ts';
import type { Fields } from '../selectors/terms.ts';

/** A message, as far as a topic's subscribers need it. */
export interface TopicMessage extends Fields {
  readonly id: string;
  /** Headers and body. */
  readonly size: number;
  readonly failures: number;
  readonly isRedelivered: boolean;
  readonly payload: Payload;
  hasExpired(now: () => number): boolean;
}

/** A message on its way to a topic's present subscribers. */
export interface Publication<Message extends TopicMessage = TopicMessage> {
  readonly address: Address;
  readonly message: Message;
  /** No two have the same, and those that have history become visible in its order. */
  readonly number: number;
  /** Whether it is in its topic's history. */
  readonly isKept: boolean;
  /** For `noLocal`. */
  readonly senderId: string | undefined;
}

/** What the API reports of a subscription to a queue or a topic. */
export interface SubscriberView {
  readonly id: string;
  readonly client: { readonly id: string; readonly identity: Identity };
  readonly options: {
    readonly ack: 'auto' | 'client' | 'client-individual';
    readonly prefetch: number;
    readonly selection: Selection;
  };
  readonly inFlightCount: number;
}

export interface TopicSubscriber extends SubscriberView {
  /** It stands for all the subscriptions that one edge serves. */
  readonly isRelay?: boolean;
  deliver(publication: Publication): void;
}

/** A name or a pattern, for as long as someone subscribes to it. */
export interface Topic {
  readonly address: Address;
  readonly subscribers: SelectorIndex<TopicSubscriber>;
  published: number;
  /** How many more subscriptions there are than `subscribers`, since one of those stands for all at an edge. */
  moreAtEdges: number;
}

export interface TopicsContext {
  /** A reload replaces it. */
  limits: Pick<Limits, 'maxPendingBytes'>;
  readonly counters: Counters;
  readonly now: () => number;
}

/** The index of plain topic subscriptions. It stores nothing: a durable subscription is a queue. */
export class Topics {
  readonly byName = new Map<string, Topic>();
  private readonly patterns = new PatternTree<Topic>();

  constructor(readonly context: TopicsContext) {}

  add(address: Address, subscriber: TopicSubscriber): Topic {
    let topic = this.byName.get(address.full);
    if (!topic) {
      topic = { address, subscribers: new SelectorIndex(), published: 0, moreAtEdges: 0 };
      this.byName.set(address.full, topic);
      if (address.isPattern) this.patterns.add(address, topic);
    }
    topic.subscribers.add(subscriber, subscriber.options.selection.equalities);
    return topic;
  }

  delete(address: Address, subscriber: TopicSubscriber): void {
    const topic = this.byName.get(address.full);
    if (!topic?.subscribers.delete(subscriber) || topic.subscribers.size > 0) return;
    this.byName.delete(address.full);
    if (address.isPattern) this.patterns.delete(address, topic);
  }

  countSubscribers(address: Address): number {
    let count = this.byName.get(address.full)?.subscribers.size ?? 0;
    for (const { subscribers } of this.patterns.find(address)) count += subscribers.size;
    return count;
  }

  /** Gives a message to every subscriber of its topic, by name or by pattern. */
  fanOut(publication: Publication): void {
    const { counters, now } = this.context;
    if (publication.message.hasExpired(now)) {
      counters.drop('expired');
      return;
    }
    const named = this.byName.get(publication.address.full);
    if (named) deliverToAll(named, publication);
    for (const topic of this.patterns.find(publication.address)) deliverToAll(topic, publication);
  }
}

function deliverToAll(topic: Topic, publication: Publication): void {
  topic.published++;
  topic.subscribers.forEachCandidate(publication.message, (subscriber) => subscriber.deliver(publication));
}
