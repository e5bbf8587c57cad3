import type { DestinationPolicy } from '../../config/settings.ts';
import { decodeNumber, END, KeyPrefix } from '../../journal/keys.ts';
import type { ReadLimit } from '../../journal/store.ts';
import type { Address } from '../../names/address.ts';
import { BusyMap } from '../../runtime/busy-map.ts';
import type { CoreContext } from '../context.ts';
import { Message } from '../messages/message.ts';
import type { Definition } from './definition.ts';
import { Dispatcher } from './dispatcher.ts';
import type { Consumer, Seat } from './queue-consumer.ts';
import { QueueCounts } from './queue-counts.ts';
import { QueueEntry, suffixOf } from './queue-entry.ts';

const SCAN_PAGE = { count: 1024, bytes: 2 << 20 };

/** The messages of one priority. */
export interface PriorityLevel {
  readonly priority: number;
  /** The number of the newest that consumers may see. */
  visibleThrough: number;
}

export interface QueueOwner {
  readonly context: CoreContext;
  /** Its counts has changed. */
  counted(queue: Queue): void;
  /** A consumer has joined or left. */
  consumersChanged(queue: Queue): void;
  expire(entry: QueueEntry): void;
}

export interface QueuePage {
  entries: QueueEntry[];
  /** The suffix to read on from, or undefined at the end. */
  next: string | undefined;
}

/** The one kind of queue, which is also a durable subscription, an inbox and a dead-letter queue. It lives on disk. */
export class Queue {
  readonly prefix: string;
  /** Highest priority first. */
  readonly levels: PriorityLevel[] = [];
  counts = new QueueCounts();
  /** The part of the counts that a restart forgets. */
  volatile = new QueueCounts();
  /** The scheduled messages that count towards its limits, if there are any. */
  scheduled: QueueCounts | undefined = undefined;
  /** Whether it has changed since it was last considered for packing. */
  wasUsed = false;
  /** Hears of each change in its bytes, where those count towards a user's quota. */
  meter: ((bytes: number) => void) | undefined = undefined;
  inFlight = 0;
  enqueued = 0;
  dequeued = 0;
  policy: DestinationPolicy;
  dispatcher: Dispatcher | undefined = undefined;
  /** The entries in memory, so that all who read a message get the same one. */
  private resident: BusyMap<number, QueueEntry> | undefined = undefined;
  /** How many readers, and messages not yet shown, need it to stay in memory. */
  private holds = 0;
  private readonly context: CoreContext;

  /** A durable subscription's `address` is that of its topic. */
  constructor(
    readonly id: number,
    public address: Address,
    readonly definition: Definition,
    readonly owner: QueueOwner,
  ) {
    this.prefix = KeyPrefix.messagesOf(id);
    this.context = owner.context;
    this.policy = this.context.policies.for(address);
  }

  get name(): string {
    return this.definition.name;
  }

  get ready(): number {
    return this.counts.messages - this.inFlight - this.counts.delayed;
  }

  /** It is in use by no one, so it can be packed. */
  get isAtRest(): boolean {
    return !this.dispatcher && this.holds === 0 && !this.resident?.entries.size;
  }

  isDurable(message: Message): boolean {
    return message.isPersistent && this.address.scope !== 'temporary';
  }

  join(consumer: Consumer, isByWildcard: boolean): Seat {
    this.dispatcher ??= new Dispatcher(this, this.context);
    this.owner.consumersChanged(this);
    return this.dispatcher.seat(consumer, isByWildcard);
  }

  leave(seat: Seat): void {
    if (!this.dispatcher?.unseat(seat)) return;
    if (this.dispatcher.seats.size === 0) {
      this.dispatcher.close();
      this.dispatcher = undefined;
    }
    this.owner.consumersChanged(this);
  }

  /** Stores a message. Consumers see it after `show`, which must wait for the flush if it `isDurable`. */
  add(message: Message, number = this.context.journal.nextId()): QueueEntry {
    const { journal, timers, bodies } = this.context;
    const level = this.levelOf(message.priority);
    const entry = new QueueEntry(this, number, suffixOf(level.priority, number), message);
    const isDurable = this.isDurable(message);
    const keep = isDurable ? 'log' : 'memory';
    journal.add(this.prefix, entry.suffix, message.record, keep);
    bodies.hold(message, number, isDurable);
    if (message.expires > 0) timers.add(message.expires, 'expiry', this.prefix + entry.suffix, keep);
    if (message.isInUsersQuota) this.context.usage.countDeadLetter(this.prefix + entry.suffix, message, 1);
    this.count(message, 1);
    this.enqueued++;
    this.holds++;
    return entry;
  }

  show(entry: QueueEntry): void {
    const level = this.levelOf(entry.message.priority);
    this.holds--;
    // A hand-over that comes back may be older than what has been shown.
    if (entry.number < level.visibleThrough) return;
    this.dispatcher?.arrived(entry, level);
    level.visibleThrough = entry.number;
  }

  hasShown({ number, message }: QueueEntry): boolean {
    return number <= this.levelOf(message.priority).visibleThrough;
  }

  /** Counts a scheduled message more or fewer. */
  countScheduled(bytes: number, sign: 1 | -1): void {
    const scheduled = this.scheduled ?? new QueueCounts();
    scheduled.messages += sign;
    scheduled.bytes += sign * bytes;
    this.scheduled = scheduled.messages > 0 ? scheduled : undefined;
    this.owner.counted(this);
  }

  /** Keeps it from being packed until the function that this gives is called. Whoever reads across a wait needs that. */
  hold(): () => void {
    this.holds++;
    return () => void this.holds--;
  }

  take(entry: QueueEntry): void {
    entry.state = 'taken';
    this.pin(entry);
    this.inFlight++;
  }

  /** Whether an entry that was taken a while ago may still be sent. */
  maySend(entry: QueueEntry): boolean {
    return entry.state === 'taken' && !this.definition.isDeleted && this.dispatcher?.groups.isNext(entry) !== false;
  }

  /** Until it is settled or returns, its large body need not be in memory. */
  markSent(entry: QueueEntry): void {
    entry.state = 'sent';
    entry.message = entry.message.withBody(undefined);
  }

  /** An open transaction has acknowledged it, which lets its group go on. */
  acknowledgeForNow(entry: QueueEntry): void {
    if (entry.state !== 'sent') return;
    this.dispatcher?.groups.leave(entry);
    entry.state = 'acknowledged';
  }

  /** `isHandedOn` says that the message lives on in another queue. */
  remove(entry: QueueEntry, isHandedOn = false): void {
    if (entry.state === 'gone') return;
    const { message, suffix } = entry;
    const { journal, timers, bodies } = this.context;
    journal.delete(this.prefix, suffix, message.record.length);
    bodies.release(message, entry.number, isHandedOn);
    if (message.expires > 0) timers.delete(message.expires, 'expiry', this.prefix + suffix);
    if (message.retryAt > 0) timers.delete(message.retryAt, 'retry', this.prefix + suffix);
    if (message.isInUsersQuota) this.context.usage.countDeadLetter(this.prefix + suffix, message, -1);
    if (entry.state !== 'acknowledged' && !this.isLeftover(entry)) this.dispatcher?.groups.leave(entry);
    this.retire(entry);
    this.count(message, -1);
    this.dequeued++;
  }

  /** Makes an entry wait again in its old place, as `message`. */
  requeue(old: QueueEntry, message = old.message): void {
    if (old.state === 'gone') return;
    const { journal, timers } = this.context;
    const entry = new QueueEntry(this, old.number, old.suffix, message);
    if (old.state === 'acknowledged') this.dispatcher?.groups.rejoin(entry);
    this.retire(old);
    if (message.record !== old.message.record) {
      journal.put(this.prefix, entry.suffix, message.record);
      this.count(old.message, -1);
      this.count(message, 1);
    }
    if (message.retryAt > 0) {
      timers.put(message.retryAt, 'retry', this.prefix + entry.suffix);
      return;
    }
    if (message.failures > old.message.failures) this.holdUntilFlushed(entry);
    this.dispatcher?.offer(entry);
  }

  /** What has been shown, in the order of delivery, whatever its state. Act on a page as soon as it is taken. */
  async page(from: string, limit: ReadLimit, to = END): Promise<() => QueuePage> {
    const take = await this.context.journal.reader.page(this.prefix, from, to, limit).finally(this.hold());
    return () => {
      const { entries, next } = take();
      const shown: QueueEntry[] = [];
      for (const [suffix, record] of entries) {
        const entry = this.entryAt(suffix, record);
        if (entry && this.hasShown(entry)) shown.push(entry);
      }
      return { entries: shown, next };
    };
  }

  /** Visits each message, a page to a turn, at a pace that the disk can follow. */
  async scan(visit: (entry: QueueEntry) => void): Promise<void> {
    const { journal } = this.context;
    const release = this.hold();
    for (let from: string | undefined = ''; from !== undefined; ) {
      await journal.room();
      const { entries, next }: QueuePage = (await this.page(from, SCAN_PAGE))();
      for (const entry of entries) visit(entry);
      from = next;
    }
    release();
  }

  /** The entry for a record just read. If it should not have survived the last stop, it is deleted instead. */
  entryAt(suffix: string, record: Buffer): QueueEntry | undefined {
    const number = decodeNumber(suffix, 1);
    const known = this.resident?.get(number);
    if (known) return known;
    const entry = new QueueEntry(this, number, suffix, Message.read(record));
    if (!this.isLeftover(entry)) return entry;
    // The counts was restored without it.
    this.count(entry.message, 1);
    this.remove(entry);
    this.dequeued--;
    this.context.counters.drop('restart');
    return undefined;
  }

  /** Whether it may have been sent before. A crash forgets which were. */
  isRedelivery({ message, number }: QueueEntry): boolean {
    return message.isRedelivered || number <= this.context.journal.crashedAtId;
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
    this.resident ??= new BusyMap();
    this.resident.set(entry.number, entry);
  }

  unpin(entry: QueueEntry): void {
    if (--entry.pins === 0 && entry.state !== 'gone') this.resident?.delete(entry.number);
  }

  /** It should not have survived the last stop. It is deleted when first read, so it never joins a group. */
  private isLeftover({ number, message }: QueueEntry): boolean {
    return number <= this.context.journal.startId && !this.isDurable(message);
  }

  private retire(entry: QueueEntry): void {
    if (entry.isInFlight) this.inFlight--;
    if (entry.pins > 0) this.resident?.delete(entry.number);
    entry.state = 'gone';
  }

  // Or a crash could make a consumer see the same JMSXDeliveryCount twice.
  private holdUntilFlushed(entry: QueueEntry): void {
    entry.state = 'returning';
    this.pin(entry);
    this.context.journal.afterFlush(() => {
      if (entry.state === 'returning') entry.state = 'waiting';
      this.unpin(entry);
      this.dispatcher?.wake();
    });
  }

  private count(message: Message, sign: 1 | -1): void {
    this.counts.count(message, sign);
    if (!this.isDurable(message)) this.volatile.count(message, sign);
    this.meter?.(sign * message.size);
    this.owner.counted(this);
  }
}
