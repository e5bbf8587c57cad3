import Denque from 'denque';
import type { CoreContext } from '../../core/context.ts';
import type { Message } from '../../core/messages/message.ts';
import type { QueueEntry } from '../../core/queues/queue-entry.ts';
import type { Subscription } from './subscription.ts';

const ITEM_BYTES = 100;
const MOST_LOAD_BYTES = 2 << 20;

interface Item {
  message: Message;
  /** Undefined for a copy, which is from a topic or for a browser. */
  readonly entry: QueueEntry | undefined;
  /** What it counts towards `maxPendingBytes`. Only a topic's live messages do, since the rest come at our pace. */
  readonly pendingBytes: number;
  isLost?: boolean;
}

/** What a subscription has been given and cannot be sent yet: for its body, a free place, its socket, or solitude. */
export class Backlog {
  /** Of the whole messages, loaded or not. */
  bytes = 0;
  /** How many of them must go alone. */
  suspects = 0;
  private readonly items = new Denque<Item>();
  private readonly context: CoreContext;
  private isLoading = false;
  private onEmpty: (() => void) | undefined;

  constructor(private readonly subscription: Subscription) {
    this.context = subscription.session.core.destinations.context;
  }

  get length(): number {
    return this.items.length;
  }

  /** How much it may read ahead. That shrinks as memory fills, so that many consumers together cannot fill it. */
  get loadBytes(): number {
    return Math.min(MOST_LOAD_BYTES, this.context.memory.cacheShareBytes);
  }

  addEntry(entry: QueueEntry): void {
    this.add({ message: entry.message, entry, pendingBytes: 0 });
  }

  /** `isPaced` says that it comes from history or a browsed queue. */
  addCopy(message: Message, isPaced: boolean): void {
    this.add({ message, entry: undefined, pendingBytes: isPaced ? 0 : message.size });
  }

  emptied(): Promise<void> {
    return new Promise((resolve) => {
      if (this.length === 0) resolve();
      else this.onEmpty = resolve;
    });
  }

  /** Sends as much as can go now. */
  pump(): void {
    const { subscription } = this;
    for (let item = this.items.peekFront(); item; item = this.items.peekFront()) {
      const { message, entry } = item;
      if (this.isStale(item)) {
        this.giveUp(this.shift());
      } else if (message.lacksBody) {
        if (!this.isLoading) this.context.journal.background(this.load());
        return;
      } else if (subscription.maySend(entry)) {
        this.shift();
        subscription.send(message, entry);
      } else {
        return;
      }
    }
    this.onEmpty?.();
  }

  /** Gives back what is from queues, as never sent. */
  clear(): void {
    while (this.length > 0) {
      const { entry } = this.shift();
      entry?.queue.requeue(entry);
    }
    this.onEmpty?.();
  }

  private isStale({ message, entry, isLost }: Item): boolean {
    return isLost || message.hasExpired(this.context.now) || entry?.queue.maySend(entry) === false;
  }

  private giveUp({ entry, isLost }: Item): void {
    if (!entry) return;
    // Its queue sees to one that has expired.
    if (isLost) this.subscription.session.core.destinations.redelivery.drop(entry, 'damaged');
    else entry.queue.requeue(entry);
  }

  private async load(): Promise<void> {
    const items: Item[] = [];
    const { loadBytes } = this;
    let bytes = 0;
    while (bytes <= loadBytes && items.length < this.length) {
      const item = this.items.peekAt(items.length) as Item;
      items.push(item);
      bytes += item.message.size;
    }
    this.isLoading = true;
    this.context.memory.caches.charge(bytes);
    const loaded = await this.context.bodies.load(items.map(({ message }) => message));
    this.context.memory.caches.charge(-bytes);
    this.isLoading = false;
    const stillHere = new Set(items.map((_, at) => this.items.peekAt(at)));
    items.forEach((item, at) => {
      if (!stillHere.has(item)) return;
      this.count(item, -1);
      item.isLost = !loaded[at];
      item.message = loaded[at] ?? item.message;
      this.count(item, 1);
    });
    this.subscription.wake();
  }

  private add(item: Item): void {
    this.items.push(item);
    this.count(item, 1);
    this.subscription.wake();
  }

  private shift(): Item {
    const item = this.items.shift() as Item;
    this.count(item, -1);
    return item;
  }

  private count({ message, entry, pendingBytes }: Item, sign: 1 | -1): void {
    const { memory } = this.context;
    this.bytes += sign * message.size;
    if (entry && this.subscription.isSuspect(entry)) this.suspects += sign;
    this.subscription.session.subscriptions.backlogBytes += sign * pendingBytes;
    // What is from a queue is read ahead only while the caches have room, and a topic's messages come regardless.
    if (entry) {
      memory.caches.hold(message.slab, message.ownBytes, sign);
    } else {
      memory.charge(sign * ITEM_BYTES);
      memory.share(message.payload, sign);
    }
  }
}
