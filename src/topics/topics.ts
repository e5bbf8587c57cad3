import type { Identity } from '../access/identity.ts';
import type { Limits } from '../config/settings.ts';
import type { Payload } from '../frames/payload.ts';
import type { Address } from '../names/address.ts';
import { PatternTree } from '../names/pattern-tree.ts';
import type { Counters } from '../runtime/counters.ts';
import { EVERYTHING, type Selection } from '../selectors/selector.ts';
import { SelectorIndex } from '../selectors/selector-index.ts';
import type { Fields } from '../selectors/terms.ts';

/** What is gathered for `fanOutAll` stops at this size, so that a subscriber's share fits in one write of its socket. */
export const MOST_RUN_BYTES = 48 * 1024;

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
  /** How many of those have a selector. */
  withSelector: number;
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
      topic = { address, subscribers: new SelectorIndex(), withSelector: 0, published: 0, moreAtEdges: 0 };
      this.byName.set(address.full, topic);
      if (address.isPattern) this.patterns.add(address, topic);
    }
    const { subscribers } = topic;
    const { size } = subscribers;
    subscribers.add(subscriber, subscriber.options.selection.equalities);
    if (subscribers.size > size && hasSelector(subscriber)) topic.withSelector++;
    return topic;
  }

  delete(address: Address, subscriber: TopicSubscriber): void {
    const topic = this.byName.get(address.full);
    if (!topic?.subscribers.delete(subscriber)) return;
    if (hasSelector(subscriber)) topic.withSelector--;
    if (topic.subscribers.size > 0) return;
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
    if (this.dropIfExpired(publication)) return;
    for (const topic of this.matching(publication.address)) {
      topic.published++;
      topic.subscribers.forEachCandidate(publication.message, (subscriber) => subscriber.deliver(publication));
    }
  }

  /**
   * As `fanOut`, for several messages to one topic. Each subscriber gets them all in turn, which is several times as
   * fast: a thousand subscribers do not fit in the processor's cache. Selectors are faster a message at a time.
   */
  fanOutAll(address: Address, publications: readonly Publication[]): void {
    const topics = publications.length > 1 ? this.matching(address) : undefined;
    if (!topics || topics.some(({ withSelector }) => withSelector > 0)) {
      for (const publication of publications) this.fanOut(publication);
      return;
    }
    const live = publications.filter((publication) => !this.dropIfExpired(publication));
    for (const topic of topics) topic.published += live.length;
    // A subscriber may be in several of the topics. `deliver` knows only a repeat of its last message, so each is visited once.
    const [only] = topics;
    const all = only && topics.length === 1 ? only.subscribers : new Set(topics.flatMap((one) => [...one.subscribers]));
    for (const subscriber of all) {
      for (const publication of live) subscriber.deliver(publication);
    }
  }

  private matching(address: Address): Topic[] {
    const named = this.byName.get(address.full);
    const byPattern = this.patterns.find(address);
    if (!named) return byPattern;
    return byPattern.length === 0 ? [named] : [named, ...byPattern];
  }

  private dropIfExpired({ message }: Publication): boolean {
    const hasExpired = message.hasExpired(this.context.now);
    if (hasExpired) this.context.counters.drop('expired');
    return hasExpired;
  }
}

function hasSelector({ options }: TopicSubscriber): boolean {
  return options.selection !== EVERYTHING;
}
