import { PLAIN_OPTIONS } from '../connections/subscribe-options.ts';
import type { Address } from '../names/address.ts';
import type { Publication, SubscriberView, Topic, TopicSubscriber, Topics } from '../topics/topics.ts';
import { TO_EDGE } from './record-kinds.ts';
import { writePublication } from './relayed-message.ts';
import type { Stream } from './stream.ts';

/** The one subscriber that stands for an edge at each of its topics. It sends the edge each publication once. */
export class TopicRelay implements TopicSubscriber {
  readonly isRelay = true;
  readonly id = 'edge';
  readonly client: SubscriberView['client'];
  readonly options = PLAIN_OPTIONS;
  readonly inFlightCount = 0;
  /** How many of the edge's subscriptions have each name or pattern. */
  private readonly counts = new Map<Topic, number>();
  private lastNumber = 0;

  constructor(
    edgeId: string,
    private readonly stream: Stream,
    private readonly index: Topics,
  ) {
    this.client = { id: edgeId, identity: { user: undefined, groups: [], expiresAt: undefined } };
  }

  get topics(): Iterable<Topic> {
    return this.counts.keys();
  }

  has(topic: Topic): boolean {
    return this.counts.has(topic);
  }

  deliver(publication: Publication): void {
    // A name and a pattern may both match one message.
    if (publication.number === this.lastNumber) return;
    this.lastNumber = publication.number;
    writePublication(this.stream.write(TO_EDGE.publication), publication);
  }

  add(address: Address): void {
    const topic = this.index.add(address, this);
    const count = this.counts.get(topic) ?? 0;
    this.counts.set(topic, count + 1);
    if (count > 0) topic.moreAtEdges++;
  }

  delete(name: string): void {
    const topic = this.index.byName.get(name);
    const count = topic && this.counts.get(topic);
    if (!count) return;
    if (count === 1) {
      this.leave(topic);
      return;
    }
    this.counts.set(topic, count - 1);
    topic.moreAtEdges--;
  }

  /** Ends all the edge's subscriptions to one name or pattern. */
  leave(topic: Topic): void {
    const count = this.counts.get(topic);
    if (!count) return;
    this.counts.delete(topic);
    topic.moreAtEdges -= count - 1;
    this.index.delete(topic.address, this);
  }
}
