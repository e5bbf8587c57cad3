import { KeyPrefix } from '../../journal/keys.ts';
import { type Address, parseAddress, virtualTopicOf } from '../../names/address.ts';
import { PatternTree } from '../../names/pattern-tree.ts';
import type { Pool } from '../../runtime/memory.ts';
import type { CoreContext } from '../context.ts';
import type { SavedQueue } from './catalog.ts';
import { Catalog } from './catalog.ts';
import { type Definition, type Durable, durableName } from './definition.ts';
import { Queue, type QueueOwner } from './queue.ts';
import { isUnused, QueueCollector } from './queue-collector.ts';
import type { QueueEntry } from './queue-entry.ts';
import { TopicBindings } from './topic-bindings.ts';

const QUEUE_BYTES = 900;
// Queues that no one is using stay unpacked while they take less than this share of limits.memoryBytes.
const UNPACKED_SHARE = 1 / 16;
const MOST_PACKED_AT_ONCE = 4096;

/** Hears of each queue that a wildcard matches, and returns whether it wants to hear of more. */
export type Watcher = (queue: Queue) => boolean;

export type EntryKey = readonly [prefix: string, suffix: string];

interface Watch {
  pattern: Address;
  watcher: Watcher;
}

/** Every queue, from when it comes into being until it is forgotten. */
export class Queues implements QueueOwner {
  readonly bindings = new TopicBindings();
  readonly catalog: Catalog;
  /** Those that are not packed. */
  readonly byName = new Map<string, Queue>();
  private readonly byPrefix = new Map<string, Queue>();
  private readonly names = new PatternTree<Queue>();
  private readonly watches = new Set<Watch>();
  private readonly watchesByPattern = new PatternTree<Watch>();
  private readonly collector: QueueCollector;
  /** Those that could be packed, the one unused for longest first. */
  private readonly packable = new Set<Queue>();
  private packableBytes = 0;
  private readonly charges = new Map<Queue, { pool: Pool; bytes: number }>();

  constructor(
    readonly context: CoreContext,
    readonly expire: (entry: QueueEntry) => void,
  ) {
    this.catalog = new Catalog(context.journal, context.memory.queues);
    this.collector = new QueueCollector(context, this.catalog, {
      remove: (queue) => this.delete(queue),
      unpack: (name) => this.find(name),
      pack: () => this.packUnused(),
    });
  }

  get size(): number {
    return this.byName.size + this.catalog.packed.totals.queues;
  }

  async load(): Promise<void> {
    const { journal } = this.context;
    for await (const some of this.catalog.load()) {
      for (const saved of some) this.restore(saved);
      // A store of an older format has none packed, however many it has.
      if (this.packUnused()) await journal.room();
    }
    for (const queue of this.byPrefix.values()) this.finishLastStop(queue);
    if (this.catalog.packed.totals.queues > 0) this.collector.start();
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

  /** The result is good until the next wait, unless it is held or has a consumer. */
  find(name: string): Queue | undefined {
    return this.byName.get(name) ?? this.unpack(name);
  }

  /** Reads the entries at some keys, whichever queues they are in. */
  async lookUp(keys: readonly EntryKey[]): Promise<(key: EntryKey) => QueueEntry | undefined> {
    const nameKeyOf = (prefix: string): EntryKey => [KeyPrefix.packedNames, prefix.slice(1)];
    const packed = new Set(keys.map(([prefix]) => prefix).filter((prefix) => !this.byPrefix.has(prefix)));
    const find = await this.context.journal.reader.lookUp([...keys, ...Array.from(packed, nameKeyOf)]);
    return ([prefix, suffix]) => {
      const record = find(prefix, suffix);
      if (!record) return undefined;
      const queue = this.byPrefix.get(prefix) ?? this.unpack(String(find(...nameKeyOf(prefix))));
      return queue?.entryAt(suffix, record);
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

  /** The queues that `pattern` matches now. Each is unpacked only when its turn comes. */
  *matching(pattern: Address): Generator<Queue> {
    const given = new Set<string>();
    for (const name of this.namesWithin(pattern)) {
      const queue = given.has(name) ? undefined : this.find(name);
      given.add(name);
      if (queue && this.mayMatch(pattern, queue)) yield queue;
    }
  }

  /** Whether a pattern that covers the queue's name may also take from it. */
  mayMatch({ segments: [first] }: Address, { address }: Queue): boolean {
    return (first !== '*' && first !== '>') || !this.context.policies.holdsDeadLetters(address);
  }

  /** Tells `watcher` of the queues that match, now and to come. Returns the way to stop that. */
  watch(pattern: Address, watcher: Watcher): () => void {
    const watch = { pattern, watcher };
    this.watches.add(watch);
    this.watchesByPattern.add(pattern, watch);
    this.tellOfAll(watch);
    return () => {
      this.watches.delete(watch);
      this.watchesByPattern.delete(pattern, watch);
    };
  }

  /** Tells the watchers of every queue again, since a reload may have brought some within their reach. */
  announceAll(): void {
    for (const watch of this.watches) this.tellOfAll(watch);
  }

  setGap(queue: Queue, hasGap: boolean): void {
    if (hasGap === Boolean(queue.definition.hasGap) || queue.definition.isDeleted) return;
    queue.definition.hasGap = hasGap || undefined;
    this.catalog.define(queue);
  }

  setPaused(queue: Queue, isPaused: boolean): void {
    this.redefine(queue, { isPaused });
    this.collector.suspect(queue);
    queue.dispatcher?.wake();
  }

  /** The name is free at once, and the messages go in the background. */
  delete(queue: Queue): void {
    if (queue.definition.isDeleted) return;
    this.unlist(queue);
    queue.definition.isDeleted = true;
    this.account(queue);
    for (const seat of [...(queue.dispatcher?.seats ?? [])]) seat.consumer.queueDeleted(seat);
    if (queue.counts.messages === 0 && !this.catalog.withLeftovers.has(queue.id)) {
      this.forget(queue);
    } else {
      this.catalog.define(queue);
      this.context.journal.background(this.empty(queue));
    }
  }

  applyPolicy(queue: Queue): void {
    const before = queue.policy.redelivery.nonBlockingRedelivery;
    queue.policy = this.context.policies.for(queue.address);
    if (queue.policy.redelivery.nonBlockingRedelivery !== before) queue.dispatcher?.regroup();
    this.consumersChanged(queue);
  }

  counted(queue: Queue): void {
    queue.wasUsed = true;
    this.catalog.counted(queue);
    if (queue.counts.messages === 0) this.collector.suspect(queue);
  }

  consumersChanged(queue: Queue): void {
    const { definition, dispatcher, policy } = queue;
    if (definition.isDeleted) return;
    this.account(queue);
    const isIdle = !dispatcher && policy.idleExpiry > 0;
    if (isIdle !== (definition.idleSince !== undefined)) {
      definition.idleSince = isIdle ? this.context.now() : undefined;
      this.catalog.define(queue);
    }
    this.collector.suspect(queue);
  }

  private create(address: Address, definition: Definition): Queue {
    const queue = new Queue(this.context.journal.nextId(), address, definition, this);
    this.register(queue);
    this.announce(queue);
    return queue;
  }

  private restore({ id, definition, counts, volatile, scheduled, priorities }: SavedQueue): Queue {
    const queue = new Queue(id, parseAddress(definition.durable?.topics[0] ?? definition.name), definition, this);
    Object.assign(queue, { counts, volatile, scheduled });
    const newestId = this.context.journal.nextId();
    for (const priority of priorities) queue.levelOf(priority).visibleThrough = newestId;
    if (queue.address.scope === 'temporary') definition.isDeleted = true;
    this.register(queue);
    return queue;
  }

  private unpack(name: string): Queue | undefined {
    const saved = this.catalog.unpack(name);
    if (!saved) return undefined;
    const queue = this.restore(saved);
    this.counted(queue);
    this.finishLastStop(queue);
    return queue;
  }

  private finishLastStop(queue: Queue): void {
    const { journal } = this.context;
    if (queue.definition.isDeleted) journal.background(this.empty(queue));
    else if (this.catalog.withLeftovers.has(queue.id)) journal.background(this.tidy(queue));
  }

  /** Packs queues until the rest fit their share, and returns whether it packed any. */
  private packUnused(): boolean {
    const mostBytes = this.context.memory.limitBytes * UNPACKED_SHARE;
    let packed = 0;
    let left = this.packable.size;
    for (const queue of this.packable) {
      if (this.packableBytes <= mostBytes || left-- === 0 || packed === MOST_PACKED_AT_ONCE) break;
      if (queue.wasUsed || !queue.isAtRest) {
        queue.wasUsed = false;
        this.packable.delete(queue);
        this.packable.add(queue);
      } else if (isUnused(queue) && !this.catalog.withLeftovers.has(queue.id)) {
        this.delete(queue);
      } else {
        this.catalog.pack(queue);
        this.unlist(queue);
        this.forget(queue);
        packed++;
      }
    }
    return packed > 0;
  }

  private *namesWithin(pattern: Address): Generator<string> {
    for (const { name } of this.names.within(pattern)) yield name;
    if (!pattern.isPattern) return void (yield pattern.full);
    for (const [name] of this.catalog.packed.startingWith(pattern.fixedStart)) {
      if (pattern.covers(parseAddress(name))) yield name;
    }
  }

  private tellOfAll({ pattern, watcher }: Watch): void {
    for (const queue of this.matching(pattern)) if (!watcher(queue)) return;
  }

  private announce(queue: Queue): void {
    const { address } = queue;
    if (address.kind === 'topic') return;
    for (const { pattern, watcher } of this.watchesByPattern.find(address))
      if (this.mayMatch(pattern, queue)) watcher(queue);
  }

  private register(queue: Queue): void {
    this.byPrefix.set(queue.prefix, queue);
    if (queue.definition.isDeleted) return;
    this.byName.set(queue.name, queue);
    if (queue.address.kind === 'queue') this.names.add(queue.address, queue);
    this.bindings.connect(queue);
    this.context.usage.addDurable(queue);
    this.consumersChanged(queue);
  }

  private unlist(queue: Queue): void {
    this.byName.delete(queue.name);
    this.names.delete(queue.address, queue);
    this.bindings.disconnect(queue);
    this.context.usage.removeDurable(queue);
  }

  /** Charges a queue as it is now. One that only its consumers keep in memory counts among their subscriptions. */
  private account(queue: Queue): void {
    const { memory } = this.context;
    const { durable, isVirtual, isPaused, isDeleted } = queue.definition;
    const isPlain = !durable && !isVirtual && !isPaused && !isDeleted && queue.address.scope !== 'temporary';
    const pool = isPlain && queue.dispatcher ? memory.subscriptions : memory.queues;
    const bytes = QUEUE_BYTES + queue.address.memoryBytes + 2 * queue.name.length + this.bindings.memoryBytesOf(queue);
    this.giveBack(queue);
    this.charges.set(queue, { pool, bytes });
    pool.charge(bytes);
    if (!isPlain || queue.dispatcher) return;
    this.packable.add(queue);
    this.packableBytes += bytes;
  }

  private giveBack(queue: Queue): void {
    const charge = this.charges.get(queue);
    if (!charge) return;
    this.charges.delete(queue);
    charge.pool.charge(-charge.bytes);
    if (this.packable.delete(queue)) this.packableBytes -= charge.bytes;
  }

  private redefine(queue: Queue, changes: Partial<Definition>): void {
    const { usage } = this.context;
    usage.removeDurable(queue);
    Object.assign(queue.definition, changes);
    usage.addDurable(queue);
    this.catalog.define(queue);
    this.bindings.connect(queue);
    this.account(queue);
  }

  private async empty(queue: Queue): Promise<void> {
    await queue.scan((entry) => {
      queue.remove(entry);
      this.context.counters.drop('deleted');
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
    this.byPrefix.delete(queue.prefix);
    this.giveBack(queue);
    this.collector.forget(queue);
    this.catalog.forget(queue);
  }
}
