import Denque from 'denque';
import type { Core, QueueEntry } from '../core/core.ts';
import { Message } from '../core/core.ts';
import type { TopicMessage } from '../topics/topics.ts';

const ITEM_BYTES = 100;
const MOST_LOAD_BYTES = 2 << 20;

interface Item {
  message: Message | TopicMessage;
  /** Undefined for a copy, which is from a topic or for a browser. */
  readonly entry: QueueEntry | undefined;
  /** What it counts towards `maxPendingBytes`. Only a topic's live messages do, since the rest come at our pace. */
  readonly pendingBytes: number;
  /** Its body could not be read. */
  isDamaged?: boolean;
}

/** What a buffer's messages go to. */
export interface BufferOutlet {
  mustIsolate(entry: QueueEntry): boolean;
  /** Undefined while that is not known. The outlet wakes when it is. */
  mayRead(message: TopicMessage, entry: QueueEntry | undefined): boolean | undefined;
  maySend(entry: QueueEntry | undefined): boolean;
  send(message: TopicMessage, entry: QueueEntry | undefined): void;
  wake(): void;
}

/** What a subscription has been given and cannot be sent yet: for its body, the prefetch, its socket, or isolation. */
export class DeliveryBuffer {
  /** The size of its messages, including bodies that are not loaded yet. */
  bytes = 0;
  /** How many of its messages `PoisonIsolation` must send alone. */
  suspects = 0;
  private readonly items = new Denque<Item>();
  private isLoading = false;
  private onEmpty: (() => void) | undefined;

  /** `connection.bufferedBytes` is the total of all its buffers' `pendingBytes`. */
  constructor(
    private readonly core: Pick<Core, 'memory' | 'now' | 'journal' | 'loadBodies' | 'redelivery'>,
    private readonly connection: { bufferedBytes: number },
    private readonly outlet: BufferOutlet,
  ) {}

  get length(): number {
    return this.items.length;
  }

  /** How much it may read ahead. That shrinks as memory fills, so that many consumers together cannot fill it. */
  get loadBytes(): number {
    return Math.min(MOST_LOAD_BYTES, this.core.memory.cacheShareBytes);
  }

  addEntry(entry: QueueEntry): void {
    this.add({ message: entry.message, entry, pendingBytes: 0 });
  }

  /** `isPaced` says that it comes from history or a browsed queue. */
  addCopy(message: TopicMessage, isPaced: boolean): void {
    this.add({ message, entry: undefined, pendingBytes: isPaced ? 0 : message.size });
  }

  emptied(): Promise<void> {
    return new Promise((resolve) => {
      if (this.length === 0) resolve();
      else this.onEmpty = resolve;
    });
  }

  /** Sends as much as can go now. */
  flush(): void {
    const { outlet } = this;
    for (let item = this.items.peekFront(); item; item = this.items.peekFront()) {
      const { message, entry } = item;
      if (this.isStale(item)) {
        this.giveUp(this.shift());
        continue;
      }
      const mayRead = outlet.mayRead(message, entry);
      if (mayRead === undefined) return;
      if (!mayRead) {
        this.shift();
        if (entry) this.core.redelivery.drop(entry, 'forbidden');
      } else if (message instanceof Message && message.lacksBody) {
        if (!this.isLoading) this.core.journal.background(this.loadBodies());
        return;
      } else if (outlet.maySend(entry)) {
        this.shift();
        outlet.send(message, entry);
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
      if (entry) this.core.redelivery.requeue(entry);
    }
    this.onEmpty?.();
  }

  private isStale({ message, entry, isDamaged }: Item): boolean {
    return isDamaged || message.hasExpired(this.core.now) || entry?.queue.maySend(entry) === false;
  }

  private giveUp({ entry, isDamaged }: Item): void {
    if (!entry) return;
    // One that has expired goes back too, and its queue then applies the policy.
    if (isDamaged) this.core.redelivery.drop(entry, 'damaged');
    else this.core.redelivery.requeue(entry);
  }

  private async loadBodies(): Promise<void> {
    const { caches } = this.core.memory;
    const items: Item[] = [];
    const { loadBytes } = this;
    let bytes = 0;
    while (bytes <= loadBytes && items.length < this.length) {
      const item = this.items.peekAt(items.length) as Item;
      items.push(item);
      bytes += item.message.size;
    }
    const stored = items.filter((item): item is Item & { message: Message } => item.message instanceof Message);
    this.isLoading = true;
    caches.charge(bytes);
    const loaded = await this.core.loadBodies(stored.map(({ message }) => message));
    caches.charge(-bytes);
    this.isLoading = false;
    const stillHere = new Set(items.map((_, at) => this.items.peekAt(at)));
    stored.forEach((item, at) => {
      if (!stillHere.has(item)) return;
      this.count(item, -1);
      item.isDamaged = !loaded[at];
      item.message = loaded[at] ?? item.message;
      this.count(item, 1);
    });
    this.outlet.wake();
  }

  private add(item: Item): void {
    this.items.push(item);
    this.count(item, 1);
    this.outlet.wake();
  }

  private shift(): Item {
    const item = this.items.shift() as Item;
    this.count(item, -1);
    return item;
  }

  private count({ message, entry, pendingBytes }: Item, sign: 1 | -1): void {
    const { memory } = this.core;
    this.bytes += sign * message.size;
    if (entry && this.outlet.mustIsolate(entry)) this.suspects += sign;
    this.connection.bufferedBytes += sign * pendingBytes;
    // What is from a queue is read ahead only while the caches have room, and a topic's messages come regardless.
    if (entry && message instanceof Message) {
      memory.caches.hold(message.slab, message.ownBytes, sign);
    } else {
      memory.charge(sign * ITEM_BYTES);
      memory.share(message.payload, sign);
    }
  }
}
