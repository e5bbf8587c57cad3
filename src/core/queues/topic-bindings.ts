import { type Address, parseAddress, virtualTopicOf } from '../../names/address.ts';
import { PatternTree } from '../../names/pattern-tree.ts';
import { readSelection, type Selection } from '../../selectors/selector.ts';
import type { Message } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import type { Queue } from './queue.ts';

// With what one copy of a broadcast takes while it is written.
const BINDING_BYTES = 1000;

interface Binding {
  queue: Queue;
  topics: Address[];
  selection: Selection;
  /** The connections that hold it with `noLocal`. */
  unheard?: Set<Sender>;
}

/** Which queues take copies from which topics: durable subscriptions, and the queues of virtual topics. */
export class TopicBindings {
  private readonly tree = new PatternTree<Binding>();
  private readonly byQueue = new Map<Queue, Binding>();

  /** Binds a queue to the topics that its definition names. */
  connect(queue: Queue): void {
    const unheard = this.byQueue.get(queue)?.unheard;
    this.disconnect(queue);
    const { durable, isVirtual } = queue.definition;
    const topics = isVirtual ? [virtualTopicOf(queue.address) as Address] : durable?.topics.map(parseAddress);
    if (!topics) return;
    const feed = { queue, topics, selection: readSelection(durable?.selector), unheard };
    this.byQueue.set(queue, feed);
    for (const topic of topics) this.tree.add(topic, feed);
  }

  disconnect(queue: Queue): void {
    const feed = this.byQueue.get(queue);
    if (!feed) return;
    this.byQueue.delete(queue);
    for (const topic of feed.topics) this.tree.delete(topic, feed);
  }

  /** What it takes to feed a queue, or 0 if it is not fed. */
  memoryBytesOf(queue: Queue): number {
    const feed = this.byQueue.get(queue);
    return feed ? bindingBytes(feed.topics, feed.selection) : 0;
  }

  /** Keeps what `sender` sends out of a durable subscription. Returns the way to stop that. */
  ignore(queue: Queue, sender: Sender): () => void {
    const feed = this.byQueue.get(queue) as Binding;
    feed.unheard ??= new Set();
    const unheard = feed.unheard.add(sender);
    return () => unheard.delete(sender);
  }

  hasAny(topic: Address): boolean {
    return this.tree.find(topic).length > 0;
  }

  queuesFor(topic: Address, message: Message, sender?: Sender): Queue[] {
    const found = this.tree.find(topic);
    const queues: Queue[] = [];
    for (const { queue, selection, unheard } of found.length > 1 ? new Set(found) : found) {
      if (selection.selects(message) && !(sender && unheard?.has(sender))) queues.push(queue);
    }
    return queues;
  }
}

export function bindingBytes(topics: readonly Address[], selection: Selection): number {
  return topics.reduce((sum, { memoryBytes }) => sum + memoryBytes, BINDING_BYTES + selection.memoryBytes);
}

/** A virtual topic's queue gives its own name as the destination. */
export function copyFor(queue: Queue, sentTo: Address, message: Message): Message {
  if (sentTo.kind === 'queue' || !queue.definition.isVirtual) return message;
  return message.restarted({ destination: queue.name, 'original-destination': sentTo.full });
}
