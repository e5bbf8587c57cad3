import { type Address, parseAddress, virtualTopicOf } from '../names/address.ts';
import { PatternTree } from '../names/pattern-tree.ts';
import { Catalog } from './queue/catalog.ts';
import { type Definition, type Durable, durableName } from './queue/definition.ts';
import { Queue, type QueueOwner } from './queue/queue.ts';
import type { Queued } from './queue/queued.ts';
import { Sweeper } from './queue/sweeper.ts';
import type { Services } from './services.ts';
import { Feeds } from './topics/feeds.ts';

/** Hears of each queue that a wildcard matches. */
export type Watcher = (queue: Queue) => void;

/** Every queue, from when it comes into being until it is forgotten. */
export class Queues implements QueueOwner {
  readonly byName = new Map<string, Queue>();
  readonly byShelf = new Map<string, Queue>();
  readonly feeds = new Feeds();
  readonly catalog: Catalog;
  private readonly names = new PatternTree<Queue>();
  private readonly watchers = new PatternTree<{ pattern: Address; watcher: Watcher }>();
  private readonly sweeper: Sweeper;

  constructor(
    readonly services: Services,
    readonly expire: (entry: Queued) => void,
  ) {
    this.catalog = new Catalog(services.journal);
    this.sweeper = new Sweeper(services, (queue) => this.delete(queue));
  }

  async load(): Promise<void> {
    const { journal } = this.services;
    const unfinished: Queue[] = [];
    for (const { id, definition, tally, priorities } of await this.catalog.load()) {
      const queue = new Queue(id, parseAddress(definition.durable?.topics[0] ?? definition.name), definition, this);
      queue.tally = tally;
      for (const priority of priorities) queue.laneOf(priority).shownThrough = journal.startId;
      if (queue.address.scope === 'temporary') definition.isDeleted = true;
      this.register(queue);
      if (definition.isDeleted || this.catalog.withLeftovers.has(id)) unfinished.push(queue);
    }
    for (const queue of unfinished)
      journal.background(queue.definition.isDeleted ? this.empty(queue) : this.tidy(queue));
  }

  stop(): void {
    this.sweeper.stop();
  }

  open(address: Address): Queue {
    return this.byName.get(address.full) ?? this.create(address, { name: address.full });
  }

  /** Opens a queue for a subscriber, which makes a virtual topic's queue take copies from now on. */
  openToSubscribe(address: Address): Queue {
    const queue = this.open(address);
    if (!queue.definition.isVirtual && virtualTopicOf(address)) this.redefine(queue, { isVirtual: true });
    return queue;
  }

  openDurable(durable: Durable): Queue {
    const name = durableName(durable);
    const address = parseAddress(durable.topics[0] as string);
    const queue = this.byName.get(name) ?? this.create(address, { name });
    if (JSON.stringify(queue.definition.durable) !== JSON.stringify(durable)) {
      queue.address = address;
      this.redefine(queue, { durable });
      this.applyPolicy(queue);
    }
    return queue;
  }

  /** The queues that `pattern` matches now. */
  matching(pattern: Address): Queue[] {
    return this.names.within(pattern).filter((queue) => this.mayMatch(pattern, queue));
  }

  /** Whether a pattern that covers the queue's name may also take from it. */
  mayMatch({ segments: [first] }: Address, { address }: Queue): boolean {
    return (first !== '*' && first !== '>') || !this.services.policies.holdsDeadLetters(address);
  }

  /** Tells `watcher` of the queues that match, now and to come. Returns the way to stop that. */
  watch(pattern: Address, watcher: Watcher): () => void {
    const watch = { pattern, watcher };
    this.watchers.add(pattern, watch);
    for (const queue of this.matching(pattern)) watcher(queue);
    return () => this.watchers.delete(pattern, watch);
  }

  /** Tells the watchers of every queue again, since a reload may have brought some within their reach. */
  announceAll(): void {
    for (const queue of this.byName.values()) this.announce(queue);
  }

  setPaused(queue: Queue, isPaused: boolean): void {
    this.redefine(queue, { isPaused });
    this.sweeper.suspect(queue);
    queue.dispatcher?.wake();
  }

  /** The name is free at once, and the messages go in the background. */
  delete(queue: Queue): void {
    if (queue.definition.isDeleted) return;
    queue.definition.isDeleted = true;
    this.byName.delete(queue.name);
    this.names.delete(queue.address, queue);
    this.feeds.disconnect(queue);
    for (const seat of [...(queue.dispatcher?.seats ?? [])]) seat.consumer.queueDeleted(seat);
    if (queue.tally.messages === 0 && !this.catalog.withLeftovers.has(queue.id)) {
      this.forget(queue);
    } else {
      this.catalog.define(queue);
      this.services.journal.background(this.empty(queue));
    }
  }

  applyPolicy(queue: Queue): void {
    const before = queue.policy.redelivery.nonBlockingRedelivery;
    queue.policy = this.services.policies.for(queue.address);
    if (queue.policy.redelivery.nonBlockingRedelivery !== before) queue.dispatcher?.regroup();
    this.attendanceChanged(queue);
  }

  counted(queue: Queue): void {
    this.catalog.counted(queue);
    if (queue.tally.messages === 0) this.sweeper.suspect(queue);
  }

  attendanceChanged(queue: Queue): void {
    const { definition, dispatcher, policy } = queue;
    if (definition.isDeleted) return;
    const isIdle = !dispatcher && policy.idleExpiry > 0;
    if (isIdle !== (definition.idleSince !== undefined)) {
      definition.idleSince = isIdle ? this.services.now() : undefined;
      this.catalog.define(queue);
    }
    this.sweeper.suspect(queue);
  }

  private create(address: Address, definition: Definition): Queue {
    const queue = new Queue(this.services.journal.nextId(), address, definition, this);
    this.register(queue);
    this.announce(queue);
    return queue;
  }

  private announce(queue: Queue): void {
    const { address } = queue;
    if (address.kind === 'topic') return;
    for (const { pattern, watcher } of this.watchers.find(address)) if (this.mayMatch(pattern, queue)) watcher(queue);
  }

  private register(queue: Queue): void {
    this.byShelf.set(queue.shelf, queue);
    if (queue.definition.isDeleted) return;
    this.byName.set(queue.name, queue);
    if (queue.address.kind === 'queue') this.names.add(queue.address, queue);
    this.feeds.connect(queue);
    this.attendanceChanged(queue);
  }

  private redefine(queue: Queue, changes: Partial<Definition>): void {
    Object.assign(queue.definition, changes);
    this.catalog.define(queue);
    this.feeds.connect(queue);
  }

  private async empty(queue: Queue): Promise<void> {
    await queue.scan((entry) => {
      queue.remove(entry);
      this.services.counters.drop('deleted');
    });
    this.forget(queue);
  }

  // Reading a leftover is enough to delete it.
  private async tidy(queue: Queue): Promise<void> {
    await queue.scan(() => {});
    this.catalog.withLeftovers.delete(queue.id);
    if (!queue.definition.isDeleted) this.counted(queue);
  }

  private forget(queue: Queue): void {
    this.byShelf.delete(queue.shelf);
    this.catalog.forget(queue);
  }
}
