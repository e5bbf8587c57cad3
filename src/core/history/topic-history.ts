import { LARGEST_NUMBER } from '../../journal/keys.ts';
import type { Lookup } from '../../journal/reader.ts';
import type { ReadLimit } from '../../journal/store.ts';
import type { Address } from '../../names/address.ts';
import type { Message } from '../messages/message.ts';
import { readPage } from '../queues/paging.ts';
import type { QueueContext, QueueEntry } from '../queues/queue.ts';
import { Queue } from '../queues/queue.ts';
import { QueueCounts } from '../queues/queue-counts.ts';
import { numberBefore, suffixOf } from '../queues/queue-order.ts';
import type { MemoryHistory } from './memory-history.ts';

// History goes by age alone, so all its records have one priority. Their headers keep the sender's.
const PRIORITY = 4;

/** All that is kept in memory of a topic's history while no one uses it. Zeros at the end are left out. */
export type HistoryLine = [
  topic: string,
  id: number,
  messages: number,
  bytes: number,
  newestLessId: number,
  oldestAt: number,
  trimmedThrough?: number,
  lostThrough?: number,
  newestInMemory?: number,
];

/** A message in history. Only one that is stored has an entry. */
export interface Kept {
  readonly number: number;
  readonly message: Message;
  readonly entry?: QueueEntry;
}

export interface HistoryPage {
  kept: Kept[];
  /** The page has every message up to this number. */
  through: number;
}

export interface TopicHistoryParts {
  readonly inMemory: MemoryHistory;
  /** The keys that are asked for together are read together. */
  lookUp(prefix: string, suffix: string): Promise<Lookup>;
}

/** One topic's history: a queue that no one consumes, the messages that are only in memory, and what it has lost. */
export class TopicHistory {
  readonly queue: Queue;
  /** The number of its newest message, whether or not that is still kept. */
  newest: number;
  /** No message is older than this epoch time. For an empty history it is when the last one went. */
  oldestAt: number;
  /** The newest message that its limits have pushed out. All before that one are gone too. */
  trimmedThrough: number;
  /** Messages up to this number may be missing for another reason, such as a restart or damage. */
  lostThrough: number;
  /** The newest message that was not stored. */
  newestInMemory: number;

  constructor(
    readonly address: Address,
    line: HistoryLine,
    private readonly context: QueueContext,
    private readonly parts: TopicHistoryParts,
  ) {
    const [name, id, messages, bytes, newestLessId, oldestAt, trimmedThrough, lostThrough, newestInMemory] = line;
    this.queue = new Queue(id, address, { name }, context);
    this.queue.counts = new QueueCounts(messages, bytes);
    // Its readers know how far they may read.
    this.queue.levelOf(PRIORITY).visibleThrough = LARGEST_NUMBER;
    this.newest = id + newestLessId;
    this.oldestAt = oldestAt;
    this.trimmedThrough = trimmedThrough ?? 0;
    this.lostThrough = lostThrough ?? 0;
    this.newestInMemory = newestInMemory ?? 0;
  }

  get line(): HistoryLine {
    const { name, id, counts } = this.queue;
    const marks = [this.trimmedThrough, this.lostThrough, this.newestInMemory];
    while (marks.at(-1) === 0) marks.pop();
    return [name, id, counts.messages, counts.bytes, this.newest - id, this.oldestAt, ...(marks as [])];
  }

  get messages(): number {
    return this.queue.counts.messages + (this.parts.inMemory.of(this.address.full)?.kept.length ?? 0);
  }

  get bytes(): number {
    return this.queue.counts.bytes + (this.parts.inMemory.of(this.address.full)?.bytes ?? 0);
  }

  /** No message has a lower number. A history's id is the number of its first message. */
  get oldestNumber(): number {
    const isOnlyNewest = this.messages === 1 && this.lostThrough < this.newest && this.newestInMemory === 0;
    return isOnlyNewest ? this.newest : Math.max(this.queue.id, this.trimmedThrough + 1);
  }

  get isOverLimit(): boolean {
    const { messages, maxBytes } = this.queue.policy.history;
    return this.messages > messages || (maxBytes > 0 && this.bytes > maxBytes);
  }

  isTooOld(storedAt: number, now: number): boolean {
    const { maxAge } = this.queue.policy.history;
    return maxAge > 0 && storedAt <= now - maxAge;
  }

  /** In the open commit. */
  add(message: Message, number: number): void {
    this.newest = number;
    if (message.isPersistent) {
      this.queue.add(message.withPriority(PRIORITY), number);
      return;
    }
    this.newestInMemory = number;
    this.parts.inMemory.add(this.address, message, number);
    this.changed();
    // With nothing stored, the oldest are known without a read.
    while (this.queue.counts.messages === 0 && this.isOverLimit && this.messages > 1) {
      this.trimmedThrough = this.parts.inMemory.dropOldest(this.address);
    }
  }

  /** In the open commit, for its oldest message. */
  drop({ number, entry }: Kept): void {
    if (entry) this.queue.remove(entry);
    else this.parts.inMemory.dropOldest(this.address);
    this.trimmedThrough = number;
    this.changed();
  }

  lose(through: number): void {
    this.lostThrough = Math.max(this.lostThrough, through);
    this.changed();
  }

  changed(): void {
    this.context.countsChanged(this.queue);
  }

  /** Reads the messages numbered `from` to `through`. As with `readPage`, act on the page before any `await`. */
  async read(from: number, through: number, limit: ReadLimit): Promise<() => HistoryPage> {
    const { queue } = this;
    const { journal } = this.context.core;
    const { newest } = this;
    const isNewestStored = this.newestInMemory < newest && this.lostThrough < newest && this.trimmedThrough < newest;
    if (isNewestStored && Math.max(from, this.oldestNumber) === newest && newest <= through)
      return this.readOne(newest, through);
    const isAnyStored = queue.counts.messages > 0 && from <= newest;
    const take =
      isAnyStored && (await readPage(queue, suffixOf(PRIORITY, from), limit, suffixOf(PRIORITY, through + 1)));
    return () => {
      const { damagedRecords } = journal;
      const { entries = [], next = undefined } = take ? take() : {};
      if (journal.damagedRecords > damagedRecords && this.lostThrough < from) this.lose(this.newest);
      const readThrough = next && numberBefore(next) < newest ? numberBefore(next) : through;
      const unstored = this.parts.inMemory.read(this.address, from, readThrough, limit);
      const stored = entries
        .filter(({ number }) => number <= unstored.through)
        .map((entry): Kept => ({ number: entry.number, message: entry.message, entry }));
      const kept = unstored.kept.length > 0 ? stored.concat(unstored.kept).sort(byNumber) : stored;
      return { kept, through: unstored.through };
    };
  }

  /** A last value, or a user's one notice, is found by its key, which costs far less than reading a range. */
  private async readOne(number: number, through: number): Promise<() => HistoryPage> {
    const suffix = suffixOf(PRIORITY, number);
    const find = await this.parts.lookUp(this.queue.prefix, suffix);
    return () => {
      const record = find(this.queue.prefix, suffix);
      const entry = record && this.queue.entryAt(suffix, record);
      const kept = entry ? [{ number, message: entry.message, entry }] : [];
      // It is damaged.
      if (kept.length === 0 && this.trimmedThrough < number) this.lose(number);
      return { kept, through };
    };
  }
}

export function byNumber(one: { number: number }, other: { number: number }): number {
  return one.number - other.number;
}

export function storedAt({ message }: Kept): number {
  return Number(message.header('timestamp'));
}
