import { type Address, parseAddress, virtualTopicOf } from '../../names/address.ts';
import { PatternTree } from '../../names/pattern-tree.ts';
import { readSelection, type Selection } from '../../selectors/selector.ts';
import { SelectorIndex } from '../../selectors/selector-index.ts';
import type { Message } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import type { Queue } from './queue.ts';

// This includes the queue's copy of one broadcast while that is written, which `Admission` therefore does not count.
const BINDING_BYTES = 1000;
// A topic's index, which may have no other binding, and what that takes more once it has a selector's value.
const INDEX_BYTES = { plain: 250, byValue: 700 };

/** What a binding counts as in the quotas of those names, even while its user is away. */
export interface BindingCost {
  readonly memoryBytes: number;
  readonly searches: number;
}

export const NO_COST: BindingCost = { memoryBytes: 0, searches: 0 };

interface Binding {
  queue: Queue;
  topics: Address[];
  selection: Selection;
  /** The connections that hold it with `noLocal`. */
  ignoredSenders?: Set<Sender>;
}

/** Which queues take copies from which topics: durable subscriptions, and the queues of virtual topics. */
export class TopicBindings {
  private readonly tree = new PatternTree<SelectorIndex<Binding>>();
  private readonly byTopic = new Map<string, SelectorIndex<Binding>>();
  private readonly byQueue = new Map<Queue, Binding>();

  /** Binds a queue to the topics that its definition names. */
  connect(queue: Queue): void {
    const ignoredSenders = this.byQueue.get(queue)?.ignoredSenders;
    this.disconnect(queue);
    const { durable, isVirtual } = queue.definition;
    const topics = isVirtual ? [virtualTopicOf(queue.address) as Address] : durable?.topics.map(parseAddress);
    if (!topics) return;
    const binding = { queue, topics, selection: readSelection(durable?.selector), ignoredSenders };
    this.byQueue.set(queue, binding);
    for (const topic of topics) {
      const index = this.byTopic.get(topic.full) ?? new SelectorIndex();
      index.add(binding, binding.selection.equalities);
      this.byTopic.set(topic.full, index);
      this.tree.add(topic, index);
    }
  }

  disconnect(queue: Queue): void {
    const binding = this.byQueue.get(queue);
    if (!binding) return;
    this.byQueue.delete(queue);
    for (const topic of binding.topics) {
      const index = this.byTopic.get(topic.full);
      if (!index?.delete(binding) || index.size > 0) continue;
      this.byTopic.delete(topic.full);
      this.tree.delete(topic, index);
    }
  }

  costOf(queue: Queue): BindingCost {
    const binding = this.byQueue.get(queue);
    return binding ? bindingCost(binding.topics, binding.selection) : NO_COST;
  }

  /** Keeps what `sender` sends out of a durable subscription. Returns the function that undoes this. */
  ignore(queue: Queue, sender: Sender): () => void {
    const binding = this.byQueue.get(queue) as Binding;
    binding.ignoredSenders ??= new Set();
    const ignoredSenders = binding.ignoredSenders.add(sender);
    return () => ignoredSenders.delete(sender);
  }

  hasAny(topic: Address): boolean {
    return this.tree.find(topic).length > 0;
  }

  queuesFor(topic: Address, message: Message, sender?: Sender): Queue[] {
    const indexes = this.tree.find(topic);
    const queues: Queue[] = [];
    for (const index of indexes) {
      index.forEachCandidate(message, ({ queue, selection, ignoredSenders }) => {
        if (selection.selects(message) && !(sender && ignoredSenders?.has(sender))) queues.push(queue);
      });
    }
    // Two parts of a composite may match one message.
    return indexes.length > 1 ? [...new Set(queues)] : queues;
  }
}

export function bindingCost(topics: readonly Address[], selection: Selection): BindingCost {
  const indexBytes = INDEX_BYTES.plain + (selection.equalities.length > 0 ? INDEX_BYTES.byValue : 0);
  const topicsBytes = topics.reduce((sum, { memoryBytes }) => sum + memoryBytes + indexBytes, 0);
  return { memoryBytes: BINDING_BYTES + selection.memoryBytes + topicsBytes, searches: selection.searches };
}

/** A virtual topic's queue gives its own name as the destination. */
export function copyFor(queue: Queue, sentTo: Address, message: Message): Message {
  if (sentTo.kind === 'queue' || !queue.definition.isVirtual) return message;
  return message.restarted({ destination: queue.name, 'original-destination': sentTo.full });
}
