import { lowerBound } from '../../runtime/collections.ts';
import type { Selection } from '../../selectors/selector.ts';
import type { Uses } from '../context.ts';
import type { GroupOwner, MessageGroups } from './message-groups.ts';
import type { PriorityLevel, Queue, QueueEntry } from './queue.ts';

const MOST_BYTES = 6 << 20;
const WINDOW_BYTES = 200;

/** What all the windows of a queue share. */
export interface WindowSource {
  readonly messageGroups: MessageGroups<GroupOwner>;
  readonly reader: { request(window: Window): void; cancel(window: Window): void };
}

/**
 * The oldest messages of one priority that one selector wants, in memory. It follows arrivals, or else has the store
 * read for it.
 */
export class Window {
  /** It has seen every message up to this number. */
  through = 0;
  /** It waits for a page, so even if it is empty, lower priorities must wait. */
  isSearching = false;
  private entries: QueueEntry[] = [];
  private start = 0;
  private bytes = 0;
  private readonly context: Uses<'journal' | 'memory' | 'now'>;

  constructor(
    private readonly queue: Queue,
    readonly level: PriorityLevel,
    private readonly selection: Selection,
    private readonly dispatcher: WindowSource,
  ) {
    const context = queue.context.core;
    this.context = context;
    context.memory.subscriptions.charge(WINDOW_BYTES);
    context.memory.cacheCount++;
  }

  get mostBytes(): number {
    return Math.min(MOST_BYTES, this.context.memory.cacheShareBytes);
  }

  first(): QueueEntry | undefined {
    let entry = this.entries[this.start];
    while (entry && !(entry.isWaiting && this.dispatcher.messageGroups.isNext(entry))) {
      this.drop(entry);
      if (++this.start * 2 >= this.entries.length) {
        this.entries = this.entries.slice(this.start);
        this.start = 0;
      }
      entry = this.entries[this.start];
    }
    if (this.through < this.level.visibleThrough && !this.isSearching) this.readOnIfLow();
    return entry;
  }

  /**
   * Call this before the level's `visibleThrough` is raised to the entry. Without `mayMatch`, the selector need not be
   * asked.
   */
  arrived(entry: QueueEntry, mayMatch: boolean): void {
    if (this.through < this.level.visibleThrough || !this.dispatcher.messageGroups.join(entry)) return;
    if (!mayMatch || this.admit(entry)) this.through = entry.number;
  }

  /** Takes in the next message of the level, if it wants it. Returns false if there is no room for that. */
  admit(entry: QueueEntry): boolean {
    if (!this.wants(entry)) return true;
    if (this.bytes > this.mostBytes) return false;
    this.entries.push(entry);
    this.keep(entry);
    return true;
  }

  /** Takes in an entry that it skipped or gave out before, and that may now be delivered. */
  offer(entry: QueueEntry): void {
    if (entry.number > this.through || !this.wants(entry)) return;
    const at = this.placeFor(entry.number);
    if (this.entries[at] === entry) return;
    this.entries.splice(at, 0, entry);
    this.keep(entry);
    if (this.bytes > 2 * this.mostBytes) this.shrink();
  }

  close(): void {
    if (this.isSearching) this.dispatcher.reader.cancel(this);
    this.context.memory.subscriptions.charge(-WINDOW_BYTES);
    this.context.memory.cacheCount--;
    for (const entry of this.entries.splice(0).slice(this.start)) this.drop(entry);
  }

  private wants(entry: QueueEntry): boolean {
    const { message } = entry;
    return (
      entry.isWaiting &&
      message.retryAt === 0 &&
      // When disk space is short, an expired message is left to its timer, which waits for room to
      // write its dead letter.
      !(message.hasExpired(this.context.now) && this.context.journal.disk.isShort) &&
      this.dispatcher.messageGroups.isNext(entry) &&
      this.selection.selects(message)
    );
  }

  private readOnIfLow(): void {
    const { queue, level, through } = this;
    if (queue.counts.messages === 0) this.through = level.visibleThrough;
    else if (this.bytes <= this.mostBytes / 2 && this.dispatcher.messageGroups.mayReadPast(level.priority, through)) {
      this.dispatcher.reader.request(this);
    }
  }

  private placeFor(number: number): number {
    const { entries } = this;
    return lowerBound(this.start, entries.length, (at) => (entries[at] as QueueEntry).number < number);
  }

  private shrink(): void {
    while (this.bytes > this.mostBytes && this.entries.length > this.start + 1) {
      const last = this.entries.pop() as QueueEntry;
      this.drop(last);
      this.through = last.number - 1;
    }
  }

  private keep(entry: QueueEntry): void {
    // A window keeps one message however little room there is. That one is copied out, so as not to keep a whole slab.
    if (entry.pins === 0 && this.mostBytes < entry.message.ownBytes + entry.message.slab.size)
      entry.message = entry.message.alone();
    this.queue.pin(entry);
    this.bytes += entry.memoryBytes;
    if (entry.windows++ > 0) return;
    entry.cachedBytes = entry.message.ownBytes;
    this.context.memory.caches.hold(entry.message.slab, entry.cachedBytes, 1);
  }

  private drop(entry: QueueEntry): void {
    this.queue.unpin(entry);
    this.bytes -= entry.memoryBytes;
    if (--entry.windows === 0) this.context.memory.caches.hold(entry.message.slab, entry.cachedBytes, -1);
  }
}
