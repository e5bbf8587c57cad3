import { LARGEST_NUMBER } from '../../journal/keys.ts';
import type { SelectorIndex } from '../../selectors/selector-index.ts';
import type { SelectorGroup } from './consumers.ts';
import { type QueuePage, readPage } from './paging.ts';
import type { PriorityLevel, Queue, QueueEntry } from './queue.ts';
import { numberBefore, suffixOf } from './queue-order.ts';
import type { Window, WindowSource } from './window.ts';

const PAGE = { leastCount: 16, mostCount: 1024, leastBytes: 64 << 10, mostBytes: 1 << 20 };
// How long the selectors may take over one page. What they have not reached by then is read again.
const TIME_SLICE_MS = 2;

/**
 * Reads the store for all of a queue's windows, a page at a time. A page serves every window whose place is in it, and
 * a message meets only the selectors that may match it, so many selectors cost about one pass over a backlog.
 */
export class WindowReader {
  /** The one that asked first comes first. */
  private readonly waiting = new Set<Window>();
  private isReading = false;
  private servesFurthestBehind = false;
  private pageCount = PAGE.mostCount;

  constructor(
    private readonly queue: Queue,
    private readonly groups: SelectorIndex<SelectorGroup>,
    private readonly dispatcher: Pick<WindowSource, 'messageGroups'> & { dispatch(): void },
  ) {}

  request(window: Window): void {
    this.waiting.add(window);
    window.isSearching = true;
    if (!this.isReading) this.queue.context.core.journal.background(this.read());
  }

  cancel(window: Window): void {
    this.waiting.delete(window);
    window.isSearching = false;
  }

  private async read(): Promise<void> {
    this.isReading = true;
    while (this.waiting.size > 0) await this.readFor(this.nextToServe());
    this.isReading = false;
  }

  /**
   * Every other page is for the window that is furthest behind, so that it catches up with the others and shares their
   * pages. The rest go in turn, so that new selectors cannot hold up the old for ever.
   */
  private nextToServe(): Window {
    let next = this.waiting.values().next().value as Window;
    this.servesFurthestBehind = !this.servesFurthestBehind;
    if (this.servesFurthestBehind) for (const window of this.waiting) if (window.through < next.through) next = window;
    return next;
  }

  private async readFor(window: Window): Promise<void> {
    const { level, through } = window;
    const wantedBytes = (this.waiting.size * window.mostBytes) / 2;
    const limit = { count: this.pageCount, bytes: Math.max(PAGE.leastBytes, Math.min(PAGE.mostBytes, wantedBytes)) };
    const [from, to] = [suffixOf(level.priority, through + 1), suffixOf(level.priority, LARGEST_NUMBER)];
    const take = await readPage(this.queue, from, limit, to);
    this.cancel(window);
    if (this.groups.size === 0) return;
    this.share(take(), level, through);
    this.dispatcher.dispatch();
  }

  /** Moves each window that is within a page, which begins just after `start`, as far through it as there is room. */
  private share({ entries, next }: QueuePage, level: PriorityLevel, start: number): void {
    const { clock } = this.queue.context.core;
    const stopAt = clock.uptime() + TIME_SLICE_MS;
    let end = Math.min(next === undefined ? Infinity : numberBefore(next), level.visibleThrough);
    const moving = new Set<Window>();
    for (const group of this.groups) {
      const window = group.windowOn(level);
      if (window.through >= start && window.through < end) moving.add(window);
    }

    let seen = 0;
    for (const entry of entries) {
      const isOutOfTime = seen > 0 && clock.uptime() > stopAt;
      if (moving.size === 0 || isOutOfTime || !this.dispatcher.messageGroups.join(entry)) {
        end = entry.number - 1;
        break;
      }
      this.showTo(moving, entry, level);
      seen++;
    }
    for (const window of moving) if (window.through < end) this.moveTo(window, end);
    const count = seen < entries.length ? seen : this.pageCount;
    this.pageCount = Math.max(PAGE.leastCount, Math.min(PAGE.mostCount, 2 * count));
  }

  /** A window that has no room for the entry stops just before it. */
  private showTo(moving: Set<Window>, entry: QueueEntry, level: PriorityLevel): void {
    this.groups.forEachCandidate(entry.message, (group) => {
      const window = group.windowOn(level);
      if (window.through >= entry.number || !moving.has(window) || window.admit(entry)) return;
      moving.delete(window);
      this.moveTo(window, entry.number - 1);
    });
  }

  private moveTo(window: Window, through: number): void {
    window.through = through;
    this.cancel(window);
  }
}
