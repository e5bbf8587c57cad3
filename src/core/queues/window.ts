import { LARGEST_NUMBER } from '../../journal/keys.ts';
import type { Selection } from '../../selectors/selector.ts';
import type { Uses } from '../context.ts';
import type { GroupOwner, MessageGroups } from './message-groups.ts';
import type { PriorityLevel, Queue, QueueEntry, QueuePage } from './queue.ts';
import { numberBefore, suffixOf } from './queue-order.ts';

const MOST_BYTES = 6 << 20;
const PAGE = { count: 1024, leastBytes: 64 << 10, mostBytes: 1 << 20 };
const SCAN_BUDGET_MS = 10;
const WINDOW_BYTES = 200;

/**
 * The oldest messages of one priority that one selector wants, in memory. It follows arrivals, or else reads the store.
 */
export class Window {
  private entries: QueueEntry[] = [];
  private start = 0;
  private bytes = 0;
  /** It has seen every message up to this number. */
  private through = 0;
  private isReading = false;
  private hasJustReadToEnd = false;
  private isClosed = false;
  private readonly context: Uses<'journal' | 'memory' | 'clock' | 'now'>;

  constructor(
    private readonly queue: Queue,
    private readonly level: PriorityLevel,
    private readonly selection: Selection,
    private readonly dispatcher: { readonly messageGroups: MessageGroups<GroupOwner>; dispatch(): void },
  ) {
    const context = queue.context.core;
    this.context = context;
    context.memory.subscriptions.charge(WINDOW_BYTES);
    context.memory.cacheCount++;
  }

  /** Whether an empty window may yet find something, so that lower priorities must wait. */
  get isSearching(): boolean {
    return this.isReading && !this.hasJustReadToEnd;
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
    if (this.through < this.level.visibleThrough && !this.isReading) this.readOnIfLow();
    return entry;
  }

  /**
   * Call this before the level's `visibleThrough` is raised to the entry. Without `mayMatch`, the selector need not be
   * asked.
   */
  arrived(entry: QueueEntry, mayMatch: boolean): void {
    if (this.through >= this.level.visibleThrough) this.advancePast(entry, mayMatch);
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
    this.isClosed = true;
    this.context.memory.subscriptions.charge(-WINDOW_BYTES);
    this.context.memory.cacheCount--;
    for (const entry of this.entries.splice(0).slice(this.start)) this.drop(entry);
  }

  private get mostBytes(): number {
    return Math.min(MOST_BYTES, this.context.memory.cacheShareBytes);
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

  /** Moves on past the next message of the level, unless there is no room for it. */
  private advancePast(entry: QueueEntry, mayMatch = true): boolean {
    if (!this.dispatcher.messageGroups.join(entry)) return false;
    if (mayMatch && this.wants(entry)) {
      if (this.bytes > this.mostBytes) return false;
      this.entries.push(entry);
      this.keep(entry);
    }
    this.through = entry.number;
    return true;
  }

  private readOnIfLow(): void {
    const { queue, level, through } = this;
    if (queue.counts.messages === 0) this.through = level.visibleThrough;
    else if (this.bytes <= this.mostBytes / 2 && this.dispatcher.messageGroups.mayReadPast(level.priority, through)) {
      this.context.journal.background(this.read());
    }
  }

  private async read(): Promise<void> {
    const { level, through } = this;
    const bytes = Math.max(PAGE.leastBytes, Math.min(PAGE.mostBytes, this.mostBytes / 2));
    const to = suffixOf(level.priority, LARGEST_NUMBER);
    this.isReading = true;
    const take = await this.queue.page(suffixOf(level.priority, through + 1), { count: PAGE.count, bytes }, to);
    this.isReading = false;
    if (this.isClosed) return;
    // If it shrank meanwhile, the page starts in the wrong place.
    if (this.through === through) this.advancePastPage(take());
    this.dispatcher.dispatch();
    this.hasJustReadToEnd = false;
  }

  private advancePastPage({ entries, next }: QueuePage): void {
    const { clock } = this.context;
    const stopAt = clock.uptime() + SCAN_BUDGET_MS;
    for (const [index, entry] of entries.entries()) {
      if (!this.advancePast(entry) || (index % 64 === 63 && clock.uptime() > stopAt)) return;
    }
    const readThrough = next === undefined ? Infinity : numberBefore(next);
    this.through = Math.min(readThrough, this.level.visibleThrough);
    this.hasJustReadToEnd = readThrough >= this.level.visibleThrough;
  }

  private placeFor(number: number): number {
    let [low, high] = [this.start, this.entries.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.entries[middle] as QueueEntry).number < number) low = middle + 1;
      else high = middle;
    }
    return low;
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
