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
    private readonly topics: Topics,
  ) {
    this.client = { id: edgeId, identity: { user: undefined, groups: [], expiresAt: undefined } };
  }

  get addresses(): Address[] {
    return Array.from(this.counts.keys(), ({ address }) => address);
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
    const topic = this.topics.add(address, this);
    const count = this.counts.get(topic) ?? 0;
    this.counts.set(topic, count + 1);
    if (count > 0) topic.moreAtEdges++;
  }

  delete(name: string): void {
    const topic = this.topics.byName.get(name);
    const count = topic && this.counts.get(topic);
    if (!count) return;
    if (count === 1) {
      this.leave(topic, count);
      return;
    }
    this.counts.set(topic, count - 1);
    topic.moreAtEdges--;
  }

  clear(): void {
    for (const [topic, count] of this.counts) this.leave(topic, count);
  }

  private leave(topic: Topic, count: number): void {
    this.counts.delete(topic);
    topic.moreAtEdges -= count - 1;
    this.topics.delete(topic.address, this);
  }
}
