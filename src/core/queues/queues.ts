import { KeyPrefix, type SplitKey } from '../../journal/keys.ts';
import type { Address } from '../../names/address.ts';
import { parseAddress, virtualTopicOf } from '../../names/address.ts';
import { Mutex } from '../../runtime/concurrency.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { SavedQueue } from './catalog.ts';
import { Catalog } from './catalog.ts';
import type { ConsumerOptions, QueueConsumer, QueueSubscriber } from './consumers.ts';
import type { Definition, Durable } from './definition.ts';
import { durableName } from './definition.ts';
import { Dispatcher, dispatcherOf } from './dispatcher.ts';
import type { PackedQueues } from './packed-queues.ts';
import { readPage } from './paging.ts';
import type { QueueContext, QueueEntry } from './queue.ts';
import { Queue } from './queue.ts';
import { isBare, isUnused, QueueCollector } from './queue-collector.ts';
import { QueueMemory } from './queue-memory.ts';
import { TopicBindings } from './topic-bindings.ts';
import type { Usage } from './usage.ts';
import { Wildcards } from './wildcards.ts';

const MOST_PACKED_AT_ONCE = 4096;
const SCAN_PAGE = { count: 1024, bytes: 2 << 20 };

/** Makes, finds, packs and deletes queues. */
export class Queues {
  readonly bindings = new TopicBindings();
  readonly wildcards: Wildcards;
  /** Those that are not packed. */
  readonly byName = new Map<string, Queue>();
  /** Is told the name of each new queue, perhaps in the middle of a commit. */
  onMade: (name: string) => void = () => {};
  private readonly byPrefix = new Map<string, Queue>();
  private readonly catalog: Catalog;
  private readonly collector: QueueCollector;
  private readonly memory: QueueMemory;
  private readonly queueContext: QueueContext;
  /** A start or a disconnection may begin thousands of scans. They read one page at a time between them. */
  private readonly scans = new Mutex();

  constructor(
    private readonly context: QueueContext['core'],
    private readonly usage: Usage,
    expire: (entry: QueueEntry) => void,
  ) {
    const find = this.find.bind(this);
    this.catalog = new Catalog(context.journal, context.commit, context.memory.queues);
    this.memory = new QueueMemory(context.memory);
    this.wildcards = new Wildcards(context, this.catalog.packed, find);
    this.collector = new QueueCollector(context, this.catalog.packed, {
      remove: (queue) => this.delete(queue),
      unpack: find,
      pack: () => this.packUnused(),
    });
    this.queueContext = {
      core: context,
      countsChanged: (queue) => this.countsChanged(queue),
      countDeadLetter: usage.countDeadLetter.bind(usage),
      expire,
    };
  }

  get size(): number {
    return this.byName.size + this.packed.totals.queues;
  }

  get packed(): Pick<PackedQueues, 'totals' | 'startingWith' | 'countsFrom' | 'countsStartingWith'> {
    return this.catalog.packed;
  }

  async load(): Promise<void> {
    const { journal, commit } = this.context;
    for await (const some of this.catalog.load()) {
      for (const saved of some) commit.run(() => this.restore(saved));
      // A store of an older format has none packed, however many it has.
      if (this.packUnused()) await journal.room();
    }
    for (const queue of this.byPrefix.values()) this.finishLastStop(queue);
  }

  /** Begins to delete those that have no more use. Call this once the prepared transactions have claimed theirs. */
  start(): void {
    this.collector.start();
  }

  /** Call this before each write. */
  save(): void {
    this.packUnused();
    this.catalog.save();
  }

  stop(): void {
    this.collector.stop();
  }

  has(name: string): boolean {
    return this.byName.has(name) || this.catalog.packed.has(name);
  }

  /** The result may be packed at the next `await`, unless it is held or has a consumer. */
  find(name: string): Queue | undefined {
    return this.byName.get(name) ?? this.unpack(name);
  }

  /** Reads the entries at some keys, whichever queues they are in. */
  async lookUp(keys: readonly SplitKey[]): Promise<(key: SplitKey) => QueueEntry | undefined> {
    const nameKeyOf = (prefix: string): SplitKey => [KeyPrefix.packedNames, prefix.slice(1)];
    const packed = new Set(keys.map(([prefix]) => prefix).filter((prefix) => !this.byPrefix.has(prefix)));
    const find = await this.context.journal.reader.lookUp([...keys, ...Array.from(packed, nameKeyOf)]);
    return ([prefix, suffix]) => {
      const record = find(prefix, suffix);
      if (!record) return undefined;
      const queue = this.byPrefix.get(prefix);
      if (queue) return queue.entryAt(suffix, record);
      // A topic's history has no such name, and is left to its own trimmer.
      const name = find(...nameKeyOf(prefix));
      return name && this.unpack(name.toString())?.entryAt(suffix, record);
    };
  }

  open(address: Address): Queue {
    return this.find(address.full) ?? this.create(address, { name: address.full });
  }

  /** Opens a queue for a subscriber, which makes a virtual topic's queue take copies from now on. */
  openToSubscribe(address: Address): Queue {
    const queue = this.open(address);
    if (!queue.definition.isVirtual && virtualTopicOf(address)) this.redefine(queue, { isVirtual: true });
    return queue;
  }

  /** Makes a durable subscription, or gives it these topics and this selector from now on. */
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

  addConsumer(queue: Queue, subscriber: QueueSubscriber, options: ConsumerOptions): QueueConsumer {
    const dispatcher = dispatcherOf(queue) ?? new Dispatcher(queue);
    queue.dispatcher = dispatcher;
    this.consumersChanged(queue);
    return dispatcher.add(subscriber, options);
  }

  removeConsumer(consumer: QueueConsumer): void {
    const { queue } = consumer;
    const dispatcher = dispatcherOf(queue);
    if (!dispatcher || consumer.hasLeft) return;
    dispatcher.remove(consumer);
    if (dispatcher.consumers.size === 0) {
      dispatcher.close();
      queue.dispatcher = undefined;
    }
    this.consumersChanged(queue);
  }

  consumersOf(queue: Queue): ReadonlySet<QueueConsumer> {
    return dispatcherOf(queue)?.consumers ?? new Set();
  }

  /** Whether its one consumer is all that keeps it from being deleted as unused, with nothing lost by that. */
  isKeptOnlyByConsumer(queue: Queue): boolean {
    return isBare(queue) && !queue.isLimited && this.consumersOf(queue).size === 1;
  }

  setGap(queue: Queue, hasGap: boolean): void {
    if (hasGap === Boolean(queue.definition.hasGap) || queue.definition.isDeleted) return;
    queue.definition.hasGap = hasGap || undefined;
    this.saveDefinition(queue);
  }

  setPaused(queue: Queue, isPaused: boolean): void {
    this.redefine(queue, { isPaused });
    this.collector.consider(queue);
    queue.dispatcher?.wake();
  }

  checkCanDelete(queue: Queue): void {
    if (!queue.prepared) return;
    const message = `A prepared transaction sends to ${quote(queue.name)} or has taken from it, so it cannot be deleted. Decide that first.`;
    throw new StompError('destination-prepared', message);
  }

  /** The name is free at once, and the messages go in the background. */
  delete(queue: Queue): void {
    if (queue.definition.isDeleted) return;
    this.checkCanDelete(queue);
    this.unlist(queue);
    queue.definition.isDeleted = true;
    this.charge(queue);
    for (const consumer of [...this.consumersOf(queue)]) consumer.options.queueDeleted(consumer);
    if (queue.counts.messages === 0 && !this.catalog.withStaleVolatile.has(queue.id)) {
      this.forget(queue);
    } else {
      this.saveDefinition(queue);
      this.context.journal.background(this.empty(queue));
    }
  }

  /** For a reload. */
  applyPolicies(): void {
    for (const queue of this.byName.values()) this.applyPolicy(queue);
  }

  private applyPolicy(queue: Queue): void {
    const before = queue.policy.redelivery.nonBlockingRedelivery;
    if (queue.isLimited) queue.dispatcher?.wake();
    queue.policy = this.context.policies.for(queue.address);
    if (queue.policy.redelivery.nonBlockingRedelivery !== before) dispatcherOf(queue)?.regroup();
    this.consumersChanged(queue);
  }

  private countsChanged(queue: Queue): void {
    queue.wasUsed = true;
    this.catalog.countsChanged(queue);
    if (queue.counts.messages === 0) this.collector.consider(queue);
  }

  private consumersChanged(queue: Queue): void {
    const { definition, dispatcher, policy } = queue;
    if (definition.isDeleted) return;
    this.charge(queue);
    const isIdle = !dispatcher && policy.idleExpiry > 0;
    if (isIdle !== (definition.idleSince !== undefined)) {
      definition.idleSince = isIdle ? this.context.now() : undefined;
      this.saveDefinition(queue);
    }
    this.collector.consider(queue);
  }

  private create(address: Address, definition: Definition): Queue {
    const queue = new Queue(this.context.journal.nextId(), address, definition, this.queueContext);
    this.register(queue);
    this.wildcards.announce(queue);
    this.onMade(queue.name);
    return queue;
  }

  private restore({ id, definition, counts, volatile, scheduled, priorities }: SavedQueue): Queue {
    const address = parseAddress(definition.durable?.topics[0] ?? definition.name);
    const queue = Object.assign(new Queue(id, address, definition, this.queueContext), { counts, volatile, scheduled });
    const newestId = this.context.journal.nextId();
    for (const priority of priorities) queue.levelOf(priority).visibleThrough = newestId;
    if (address.scope === 'temporary') definition.isDeleted = true;
    this.register(queue);
    return queue;
  }

  private unpack(name: string): Queue | undefined {
    const saved = this.context.commit.run(() => this.catalog.unpack(name));
    if (!saved) return undefined;
    const queue = this.restore(saved);
    this.countsChanged(queue);
    this.finishLastStop(queue);
    return queue;
  }

  /** Returns whether it packed any. */
  private packUnused(): boolean {
    let packed = 0;
    for (const queue of this.memory.excess()) {
      if (isUnused(queue) && !this.catalog.withStaleVolatile.has(queue.id)) {
        this.delete(queue);
        continue;
      }
      this.context.commit.run(() => this.catalog.pack(queue));
      this.unlist(queue);
      this.forget(queue);
      if (++packed === MOST_PACKED_AT_ONCE) break;
    }
    return packed > 0;
  }

  private register(queue: Queue): void {
    this.byPrefix.set(queue.prefix, queue);
    if (queue.definition.isDeleted) return;
    this.byName.set(queue.name, queue);
    this.wildcards.add(queue);
    this.bind(queue);
    this.consumersChanged(queue);
  }

  private unlist(queue: Queue): void {
    this.byName.delete(queue.name);
    this.wildcards.delete(queue);
    this.usage.removeDurable(queue, this.bindings.costOf(queue));
    this.bindings.disconnect(queue);
  }

  /** Has it take copies from the topics that its definition names, which counts towards its user's quotas. */
  private bind(queue: Queue): void {
    this.bindings.connect(queue);
    this.usage.addDurable(queue, this.bindings.costOf(queue));
  }

  private forget(queue: Queue): void {
    this.byPrefix.delete(queue.prefix);
    this.memory.release(queue);
    this.collector.forget(queue);
    this.context.commit.run(() => this.catalog.forget(queue));
  }

  private charge(queue: Queue): void {
    this.memory.charge(queue, this.bindings.costOf(queue).memoryBytes);
  }

  private redefine(queue: Queue, changes: Partial<Definition>): void {
    this.usage.removeDurable(queue, this.bindings.costOf(queue));
    Object.assign(queue.definition, changes);
    this.bind(queue);
    this.saveDefinition(queue);
    this.charge(queue);
  }

  private saveDefinition(queue: Queue): void {
    this.context.commit.run(() => this.catalog.define(queue));
  }

  /** Goes on with a deletion that a stop cut short, or deletes the messages from before it that were not durable. */
  private finishLastStop(queue: Queue): void {
    const { journal } = this.context;
    if (queue.definition.isDeleted) journal.background(this.empty(queue));
    else if (this.catalog.withStaleVolatile.has(queue.id)) journal.background(this.deleteStaleVolatile(queue));
  }

  private async empty(queue: Queue): Promise<void> {
    await this.scan(queue, (entry) => {
      queue.remove(entry);
      this.context.counters.drop('deleted');
    });
    this.forget(queue);
  }

  // `Queue.entryAt` deletes each of them as it is read, so reading them all is enough.
  private async deleteStaleVolatile(queue: Queue): Promise<void> {
    await this.scan(queue, () => {});
    this.catalog.withStaleVolatile.delete(queue.id);
    if (!queue.definition.isDeleted) this.countsChanged(queue);
  }

  /** Visits each message, with a commit for each page, at a pace that the disk can follow. */
  private async scan(queue: Queue, visit: (entry: QueueEntry) => void): Promise<void> {
    const { journal, commit } = this.context;
    const visitPage = async (from: string): Promise<string | undefined> => {
      if (journal.load > 1) await journal.room();
      const { entries, next } = (await readPage(queue, from, SCAN_PAGE))();
      commit.run(() => entries.forEach(visit));
      return next;
    };
    const release = queue.hold();
    for (let next: string | undefined = ''; next !== undefined; ) {
      const from: string = next;
      await journal.room();
      next = await this.scans.run(() => visitPage(from));
    }
    release();
  }
}
