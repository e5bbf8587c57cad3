import type { CoreContext } from '../core/context.ts';
import { History } from '../core/history/history.ts';
import type { Message } from '../core/messages/message.ts';
import type { Address } from '../names/address.ts';
import { PatternTree } from '../names/pattern-tree.ts';
import type { Selection } from '../selectors/selection.ts';
import { SelectorIndex } from '../selectors/selector-index.ts';

/** A message on its way to a topic's present subscribers. */
export interface Publication {
  address: Address;
  message: Message;
  /** Rises in the order in which messages are shown. */
  number: number;
  /** For `noLocal`. */
  senderId: string | undefined;
}

/** A plain subscription, as a topic sees it. */
export interface Listener {
  readonly selection: Selection;
  hear(publication: Publication): void;
}

/** A name or a pattern, for as long as someone listens to it. */
export interface Topic {
  readonly address: Address;
  readonly listeners: SelectorIndex<Listener>;
  published: number;
}

export class Topics {
  readonly byName = new Map<string, Topic>();
  readonly history: History;
  private readonly patterns = new PatternTree<Topic>();

  constructor(private readonly context: CoreContext) {
    this.history = new History(context);
  }

  listen(address: Address, listener: Listener): void {
    let topic = this.byName.get(address.full);
    if (!topic) {
      topic = { address, listeners: new SelectorIndex(), published: 0 };
      this.byName.set(address.full, topic);
      if (address.isPattern) this.patterns.add(address, topic);
    }
    topic.listeners.add(listener, listener.selection.needs);
  }

  leave(address: Address, listener: Listener): void {
    const topic = this.byName.get(address.full);
    if (!topic?.listeners.delete(listener) || topic.listeners.size > 0) return;
    this.byName.delete(address.full);
    if (address.isPattern) this.patterns.delete(address, topic);
  }

  countListeners(address: Address): number {
    let count = this.byName.get(address.full)?.listeners.size ?? 0;
    for (const { listeners } of this.patterns.find(address)) count += listeners.size;
    return count;
  }

  publish(publication: Publication): void {
    this.history.record(publication);
    if (publication.message.hasExpired(this.context.now)) {
      this.context.counters.drop('expired');
      return;
    }
    const named = this.byName.get(publication.address.full);
    if (named) tell(named, publication);
    for (const topic of this.patterns.find(publication.address)) tell(topic, publication);
  }
}

function tell(topic: Topic, publication: Publication): void {
  topic.published++;
  topic.listeners.forEachCandidate(publication.message, (listener) => listener.hear(publication));
}
