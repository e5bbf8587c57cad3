import type { DestinationPolicy } from '../../config/settings.ts';
import { decodeNumber, KeyPrefix } from '../../journal/keys.ts';
import { type Address, parseSubscribed } from '../../names/address.ts';
import { SerialMap } from '../../runtime/serial-map.ts';
import type { Arrival } from '../commit/commit.ts';
import type { Uses } from '../context.ts';
import { Message } from '../messages/message.ts';
import type { Definition } from './definition.ts';
import { QueueCounts } from './queue-counts.ts';
import { positionOf, suffixOf } from './queue-order.ts';

/** The messages of one priority. */
export interface PriorityLevel {
  readonly priority: number;
  /** The number of the newest that consumers may see. */
  visibleThrough: number;
}

/** What all queues are given. */
export interface QueueContext {
  readonly core: Uses<
    | 'journal'
    | 'commit'
    | 'timers'
    | 'bodies'
    | 'failures'
    | 'rateLimits'
    | 'counters'
    | 'policies'
    | 'memory'
    | 'clock'
    | 'now'
    | 'taps'
  >;
  countsChanged(queue: Queue): void;
  /** For a dead letter that counts towards a user's quota. `key` is its own. */
  countDeadLetter(key: string, letter: Message, sign: 1 | -1): void;
  expire(entry: QueueEntry): void;
}

/** A queue's dispatcher, as the queue sees it. */
export interface Dispatch {
  readonly selectorCount: number;
  readonly messageGroups: {
    isNext(entry: QueueEntry): boolean;
    leave(entry: QueueEntry): void;
    rejoin(entry: QueueEntry): void;
    holdUp(entry: QueueEntry, sign: 1 | -1): void;
  };
  arrived(entry: QueueEntry, level: PriorityLevel): void;
  /** For an entry that the windows have already gone past, and that may be delivered now. */
  offer(entry: QueueEntry): void;
  wake(): void;
}

/**
 * - `returning`: back after a failure, and held until its new count is on disk.
 * - `taken`: with a subscription, which has yet to send it.
 * - `sent`: with a client.
 * - `acknowledged`: in a transaction that is open or prepared, or written under `ack:auto` and waiting for a pong.
 * - `gone`: removed, or replaced by a new entry when it returned.
 */
export type EntryState = 'waiting' | 'returning' | 'taken' | 'sent' | 'acknowledged' | 'gone';

/** A message in one queue. */
export class QueueEntry implements Arrival {
  state: EntryState = 'waiting';
  /** How many windows and consumers have it in memory. */
  pins = 0;
  /** What it took in memory when it was made, so that those who hold it give back what they charged. */
  readonly memoryBytes: number;
  /** How many windows have it, and what the first of them charged. */
  windows = 0;
  cachedBytes = 0;

  constructor(
    readonly queue: Queue,
    /** Rises with each message that the store takes. */
    readonly number: number,
    readonly suffix: string,
    public message: Message,
  ) {
    this.memoryBytes = message.memoryBytes;
  }

  /** The destination whose policy it falls under. In a durable subscription that is the message's own topic. */
  get source(): Address {
    const { definition, address } = this.queue;
    if (!definition.durable) return address;
    return parseSubscribed(this.message.header('destination') as string, definition.durable.user);
  }

  /** Identifies it within its queue, for `readPages`. */
  get position(): string {
    return positionOf(this.suffix);
  }

  get isWaiting(): boolean {
    return this.state === 'waiting' || this.state === 'returning';
  }

  get isInFlight(): boolean {
    return this.state === 'taken' || this.state === 'sent' || this.state === 'acknowledged';
  }

  countSubscribers(): number {
    return this.queue.dispatcher?.selectorCount ?? 0;
  }

  makeVisible(): void {
    this.queue.makeVisible(this);
  }
}

/** What prepared transactions have of a queue. */
export interface PreparedPart {
  transactions: number;
  readonly reserved: QueueCounts;
  /** What they have acknowledged. */
  readonly entries: Set<QueueEntry>;
}

/** The one kind of queue, which is also a durable subscription, an inbox, a dead-letter queue and a topic's history. */
export class Queue {
  readonly prefix: string;
  /** Highest priority first. */
  readonly levels: PriorityLevel[] = [];
  counts = new QueueCounts();
  /** The part of the counts that is for messages which are not durable, and so end at a restart. */
  volatile = new QueueCounts();
  /** The scheduled messages that count towards its limits, if there are any. */
  scheduled: QueueCounts | undefined = undefined;
  /** There while a prepared transaction sends to it or has taken from it. It is then neither packed nor deleted. */
  prepared: PreparedPart | undefined = undefined;
  /** Whether it has changed since it was last considered for packing. */
  wasUsed = false;
  /** Is called with each change in its bytes, where those count towards a user's quota. */
  meter: ((bytes: number) => void) | undefined = undefined;
  /** The suffixes of aborted messages that no consumer has taken since, which their last one may still take back. */
  aborted: Set<string> | undefined = undefined;
  inFlight = 0;
  /** The part of `inFlight` that subscriptions have yet to send. */
  unsent = 0;
  enqueued = 0;
  dequeued = 0;
  policy: DestinationPolicy;
  /** There only while it has consumers. */
  dispatcher: Dispatch | undefined = undefined;
  /** The entries in memory, so that all who read a message get the same one. */
  private resident: SerialMap<number, QueueEntry> | undefined = undefined;
  /** How many readers, and messages not yet visible, need it to stay in memory. */
  private holds = 0;

  /** A durable subscription's `address` is that of its topic. */
  constructor(
    readonly id: number,
    public address: Address,
    readonly definition: Definition,
    readonly context: QueueContext,
  ) {
    this.prefix = KeyPrefix.messagesOf(id);
    this.policy = this.context.core.policies.for(address);
  }

  get name(): string {
    return this.definition.name;
  }

  get ready(): number {
    return this.counts.messages - this.inFlight - this.counts.delayed;
  }

  /** Whether its policy limits its deliveries. */
  get isLimited(): boolean {
    const { maxInFlight, rateLimit } = this.policy;
    return maxInFlight > 0 || rateLimit.messages > 0;
  }

  /** The limit that keeps it from delivering now, if one does. */
  get limitReached(): 'maxInFlight' | 'rateLimit' | undefined {
    const { maxInFlight } = this.policy;
    // What a prepared transaction has acknowledged is with no consumer.
    if (maxInFlight > 0 && this.inFlight - (this.prepared?.entries.size ?? 0) >= maxInFlight) return 'maxInFlight';
    return this.context.core.rateLimits.isReached(this) ? 'rateLimit' : undefined;
  }

  /** It is in use by no one, so it can be packed. */
  get isAtRest(): boolean {
    return !this.dispatcher && !this.prepared && this.holds === 0 && !this.resident?.size;
  }

  /** It may have messages that are not yet visible. */
  get isHeld(): boolean {
    return this.holds > 0;
  }

  isDurable(message: Message): boolean {
    return message.isPersistent && this.address.scope !== 'temporary';
  }

  /** Adds a message in the open commit, which then makes it visible. */
  add(message: Message, number = this.context.core.journal.nextId()): void {
    const { commit } = this.context.core;
    if (this.isDurable(message)) commit.waitForFlush();
    commit.addArrival(this.store(message, number));
    this.enqueued++;
  }

  /** For a message that skipped the queue and could not be sent after all. It goes in its place, as taken. */
  addHandedOver(message: Message, number: number): QueueEntry {
    const entry = this.context.core.commit.run(() => this.store(message, number));
    this.dequeued--;
    this.take(entry);
    // A reload may have made the whole queue one group since the hand-over.
    this.dispatcher?.messageGroups.rejoin(entry);
    this.advanceVisible(entry);
    return entry;
  }

  makeVisible(entry: QueueEntry): void {
    const { taps } = this.context.core;
    this.advanceVisible(entry);
    if (taps.size > 0 && this.address.kind === 'queue') for (const tap of taps) tap(this.address, entry.message);
  }

  /** Adds a scheduled message to its counts, or with a `sign` of -1 takes one away. */
  countScheduled(bytes: number, sign: 1 | -1): void {
    const scheduled = this.scheduled ?? new QueueCounts();
    scheduled.messages += sign;
    scheduled.bytes += sign * bytes;
    this.scheduled = scheduled.messages > 0 ? scheduled : undefined;
    this.context.countsChanged(this);
  }

  /** Keeps it from being packed until the function that this gives is called. Whoever reads across a wait needs that. */
  hold(): () => void {
    this.holds++;
    return () => void this.holds--;
  }

  take(entry: QueueEntry): void {
    this.aborted?.delete(entry.suffix);
    entry.state = 'taken';
    this.pin(entry);
    this.inFlight++;
    this.unsent++;
  }

  /** Puts in flight a message that a client has had already, which is no new delivery. */
  takeAsSent(entry: QueueEntry): void {
    this.take(entry);
    this.setSent(entry);
  }

  /** Gives a waiting entry back to the client that had it last, as sent, even if it was waiting for a retry. */
  takeBack(waiting: QueueEntry): QueueEntry {
    const { commit, timers } = this.context.core;
    const { message } = waiting;
    const entry = commit.run(() => {
      if (message.retryAt === 0) return waiting;
      timers.delete(message.retryAt, 'retry', this.prefix + waiting.suffix);
      return this.replace(waiting, message.redelivered(message.failures, message.batchFailures, 0));
    });
    this.takeAsSent(entry);
    return entry;
  }

  /** Whether an entry that was taken a while ago may still be sent. */
  maySend(entry: QueueEntry): boolean {
    return (
      entry.state === 'taken' && !this.definition.isDeleted && this.dispatcher?.messageGroups.isNext(entry) !== false
    );
  }

  markSent(entry: QueueEntry): void {
    this.setSent(entry);
    if (this.policy.rateLimit.messages === 0) return;
    this.context.core.rateLimits.countDelivery(this);
    // A dispatcher that was held up only by unsent messages has no alarm yet.
    this.dispatcher?.wake();
  }

  /** For an entry whose acknowledgement is not final, as in an open transaction. Its message group may go on. */
  acknowledgeForNow(entry: QueueEntry): void {
    if (entry.state !== 'sent') return;
    this.dispatcher?.messageGroups.leave(entry);
    entry.state = 'acknowledged';
  }

  /** `isMoved` says that the message lives on elsewhere, so its body and its failures are left to the caller. */
  remove(entry: QueueEntry, isMoved = false): void {
    if (entry.state === 'gone') return;
    const { message, suffix } = entry;
    const { commit, timers, bodies, failures } = this.context.core;
    const { failureLog } = message;
    if (this.isDurable(message)) commit.waitForFlush();
    commit.delete(this.prefix, suffix, message.record.length);
    bodies.release(message, entry.number, isMoved);
    if (failureLog && !isMoved) failures.delete(failureLog);
    if (message.expires > 0) timers.delete(message.expires, 'expiry', this.prefix + suffix);
    if (message.retryAt > 0) timers.delete(message.retryAt, 'retry', this.prefix + suffix);
    if (message.isInUsersQuota) this.context.countDeadLetter(this.prefix + suffix, message, -1);
    if (entry.state !== 'acknowledged' && !this.isStaleVolatile(entry)) this.dispatcher?.messageGroups.leave(entry);
    this.retire(entry);
    this.count(message, -1);
    this.dequeued++;
  }

  /** Makes an entry wait again in its old place, as `message`. */
  requeue(old: QueueEntry, message = old.message): void {
    if (old.state === 'gone') return;
    const { timers } = this.context.core;
    const entry = this.replace(old, message);
    if (message.retryAt > 0) {
      timers.put(message.retryAt, 'retry', this.prefix + entry.suffix);
      return;
    }
    if (message.failures > old.message.failures) this.holdUntilFlushed(entry);
    this.dispatcher?.offer(entry);
  }

  /** The entry for a record just read. One that `isStaleVolatile` is deleted instead. */
  entryAt(suffix: string, record: Buffer): QueueEntry | undefined {
    const number = decodeNumber(suffix, 1);
    const known = this.resident?.get(number);
    if (known) return known;
    const entry = new QueueEntry(this, number, suffix, Message.read(record));
    if (!this.isStaleVolatile(entry)) return entry;
    // The saved counts do not include it, and `remove` will subtract it.
    this.count(entry.message, 1);
    this.context.core.commit.run(() => this.remove(entry));
    this.dequeued--;
    this.context.core.counters.drop('restart');
    return undefined;
  }

  isVisible(entry: QueueEntry | undefined): entry is QueueEntry {
    return entry !== undefined && entry.number <= this.levelOf(entry.message.priority).visibleThrough;
  }

  /** Whether it may have been sent before. Sending is not recorded, so after a crash any older one may have been. */
  isRedelivery({ message, number }: QueueEntry): boolean {
    return message.isRedelivered || number <= this.context.core.journal.crashedAtId;
  }

  levelOf(priority: number): PriorityLevel {
    for (const level of this.levels) if (level.priority === priority) return level;
    const level = { priority, visibleThrough: 0 };
    this.levels.push(level);
    this.levels.sort((a, b) => b.priority - a.priority);
    return level;
  }

  pin(entry: QueueEntry): void {
    if (entry.pins++ > 0) return;
    this.resident ??= new SerialMap();
    this.resident.set(entry.number, entry);
  }

  unpin(entry: QueueEntry): void {
    if (--entry.pins === 0 && entry.state !== 'gone') this.resident?.delete(entry.number);
  }

  /** Until it is settled or returns, its large body need not be in memory. */
  private setSent(entry: QueueEntry): void {
    entry.state = 'sent';
    entry.message = entry.message.withBody(undefined);
    this.unsent--;
  }

  private replace(old: QueueEntry, message: Message): QueueEntry {
    const entry = new QueueEntry(this, old.number, old.suffix, message);
    if (old.state === 'acknowledged') this.dispatcher?.messageGroups.rejoin(entry);
    this.retire(old);
    if (message.record !== old.message.record) {
      this.context.core.commit.put(this.prefix, entry.suffix, message.record);
      this.count(old.message, -1);
      this.count(message, 1);
      if (message.isInUsersQuota) {
        // A further failure changes its size.
        this.context.countDeadLetter(this.prefix + entry.suffix, old.message, -1);
        this.context.countDeadLetter(this.prefix + entry.suffix, message, 1);
      }
    }
    return entry;
  }

  private store(message: Message, number: number): QueueEntry {
    const { commit, timers, bodies } = this.context.core;
    const level = this.levelOf(message.priority);
    const entry = new QueueEntry(this, number, suffixOf(level.priority, number), message);
    const isDurable = this.isDurable(message);
    const keep = isDurable ? 'log' : 'memory';
    commit.add(this.prefix, entry.suffix, message.record, keep);
    bodies.hold(message, number, isDurable);
    if (message.expires > 0) timers.add(message.expires, 'expiry', this.prefix + entry.suffix, keep);
    if (message.isInUsersQuota) this.context.countDeadLetter(this.prefix + entry.suffix, message, 1);
    this.count(message, 1);
    this.holds++;
    return entry;
  }

  private advanceVisible(entry: QueueEntry): void {
    const level = this.levelOf(entry.message.priority);
    this.holds--;
    // A hand-over that comes back may be older than what is visible.
    if (entry.number < level.visibleThrough) return;
    this.dispatcher?.arrived(entry, level);
    level.visibleThrough = entry.number;
  }

  /** It is not durable, and is from before this start. It is deleted when first read, so it never joins a group. */
  private isStaleVolatile({ number, message }: QueueEntry): boolean {
    return number <= this.context.core.journal.startId && !this.isDurable(message);
  }

  private retire(entry: QueueEntry): void {
    if (entry.isInFlight) {
      this.inFlight--;
      if (entry.state === 'taken') this.unsent--;
      if (this.isLimited) this.dispatcher?.wake();
    }
    if (entry.pins > 0) this.resident?.delete(entry.number);
    entry.state = 'gone';
  }

  // If it were sent before its new count is on disk, a crash could make a consumer see one JMSXDeliveryCount twice.
  private holdUntilFlushed(entry: QueueEntry): void {
    entry.state = 'returning';
    this.pin(entry);
    this.context.core.journal.afterFlush(() => {
      if (entry.state === 'returning') entry.state = 'waiting';
      this.unpin(entry);
      this.dispatcher?.wake();
    });
  }

  private count(message: Message, sign: 1 | -1): void {
    this.counts.count(message, sign);
    if (!this.isDurable(message)) this.volatile.count(message, sign);
    this.meter?.(sign * message.storedBytes);
    this.context.countsChanged(this);
  }
}
