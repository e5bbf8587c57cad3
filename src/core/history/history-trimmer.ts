import { encodeNumber, KeyPrefix, type SplitKey } from '../../journal/keys.ts';
import type { ReadLimit } from '../../journal/store.ts';
import { parseAddress } from '../../names/address.ts';
import { nextTurn } from '../../runtime/clock.ts';
import type { Uses } from '../context.ts';
import type { HistoryIndex } from './history-index.ts';
import type { Positions } from './positions.ts';
import type { TopicHistory } from './topic-history.ts';
import { storedAt } from './topic-history.ts';

const SECOND_MS = 1000;
// An empty history still knows what it has dropped, which spares a page that had it all a report of a gap.
const REMEMBER_EMPTY_MS = 24 * 3600_000;
// A history is trimmed within two seconds of passing a limit, or at once when it is this far past.
const SLACK = { messages: 1024, bytes: 1 << 20 };
const PAGE = { count: 2048, bytes: 2 << 20 };
const LEAST_PAGE = { count: 16, bytes: 4 << 10 };
const TOPICS_A_STEP = 512;

/** Keeps each history within its limits. It works in batches, so whoever reads one first waits for `trim`. */
export class HistoryTrimmer {
  private readonly busy = new Set<TopicHistory>();
  /** Counts the configs, so that a walk which a reload has outdated can stop. */
  private configNumber = 0;

  constructor(
    private readonly context: Uses<'journal' | 'commit' | 'timers' | 'now' | 'clock' | 'memory'>,
    private readonly index: HistoryIndex,
    private readonly positions: Pick<Positions, 'current' | 'markConfigApplied'>,
  ) {
    context.timers.on('history', (keys) => this.prepareTimers(keys));
  }

  /** In the commit that adds a message. */
  added(history: TopicHistory, wasEmpty: boolean, wasOverLimit: boolean): void {
    if (wasEmpty) this.setOldest(history, this.context.now(), true);
    if (!history.isOverLimit) return;
    if (!wasOverLimit) this.trimSoon(history);
    if (isFarOverLimit(history) && !this.busy.has(history)) this.context.journal.background(this.keepUp(history));
  }

  isDue(history: TopicHistory): boolean {
    return history.isOverLimit || (history.messages > 0 && history.isTooOld(history.oldestAt, this.context.now()));
  }

  /** Drops all that is past the limits, among the messages that are visible now. The caller holds its queue. */
  async trim(history: TopicHistory): Promise<void> {
    const { journal, commit } = this.context;
    const through = this.positions.current();
    for (let from: number | undefined = 0; from !== undefined && this.isDue(history); ) {
      const step = await this.prepareStep(history, from, through, PAGE);
      from = commit.run(step);
      if (from !== undefined && journal.load > 1) await journal.room();
    }
  }

  async purge(history: TopicHistory, before: number): Promise<void> {
    const { journal, commit, now } = this.context;
    const release = history.queue.hold();
    const through = Math.min(this.positions.current(), before - 1);
    for (let from = 0; from <= through; await journal.room()) {
      const take = await history.read(from, through, PAGE);
      commit.run(() => {
        const page = take();
        for (const kept of page.kept) history.drop(kept);
        if (page.kept.length > 0 && history.messages === 0) this.setOldest(history, now(), false);
        from = page.through + 1;
      });
    }
    release();
  }

  /** Looks at every history, since its limits may have changed. */
  async applyConfig(): Promise<void> {
    const { journal, commit, clock } = this.context;
    const configNumber = ++this.configNumber;
    let count = 0;
    for (const topic of this.index.topicsStartingWith('')) {
      const history = this.index.find(topic);
      if (history) commit.run(() => this.setTimers(history));
      if (++count % TOPICS_A_STEP > 0) continue;
      await journal.room();
      await nextTurn(clock);
      if (configNumber !== this.configNumber) return;
    }
    this.positions.markConfigApplied();
  }

  private async keepUp(history: TopicHistory): Promise<void> {
    const release = history.queue.hold();
    this.busy.add(history);
    // The commit that is adding to it must end, and its messages become visible.
    await undefined;
    await this.context.journal.flushed();
    await this.trim(history);
    this.busy.delete(history);
    release();
  }

  private async prepareTimers(keys: readonly SplitKey[]): Promise<(key: SplitKey) => void> {
    const find = await this.context.journal.reader.lookUp(keys);
    const through = this.positions.current();
    const limit = {
      count: Math.max(LEAST_PAGE.count, Math.ceil(PAGE.count / keys.length)),
      bytes: Math.max(LEAST_PAGE.bytes, Math.ceil(PAGE.bytes / keys.length)),
    };
    const tasks = new Map<string, () => void>();
    const prepare = async (suffix: string): Promise<void> => {
      const name = find(KeyPrefix.historyNames, suffix)?.toString();
      const history = name && this.index.find(parseAddress(name));
      if (!history) return;
      const release = history.queue.hold();
      const step = this.isDue(history) ? await this.prepareStep(history, 0, through, limit) : undefined;
      tasks.set(suffix, () => {
        const isUnfinished = step?.() !== undefined;
        release();
        if (history.messages === 0 && this.mayForget(history)) this.forget(history);
        else this.setTimers(history, isUnfinished);
      });
    };
    await Promise.all(Array.from(new Set(keys.map(([, suffix]) => suffix)), prepare));
    // A history may have two timers in one batch, and the end of the second must not undo what the first has set.
    const lastKeys = new Map(keys.map((key) => [key[1], key]));
    return (key) => {
      if (lastKeys.get(key[1]) === key) tasks.get(key[1])?.();
    };
  }

  /** Reads the oldest messages. The result drops those that are due, and gives the number to go on from, if any. */
  private async prepareStep(
    history: TopicHistory,
    from: number,
    through: number,
    limit: ReadLimit,
  ): Promise<() => number | undefined> {
    const { messages, newest, oldestNumber, queue } = history;
    const isByAge = history.isTooOld(history.oldestAt, this.context.now());
    const count = Math.min(limit.count, isByAge ? Infinity : Math.ceil(excessOf(history)) + 1);
    const start = Math.max(from, oldestNumber);
    // A read takes in every unsaved change in its range, so the range is kept to about what is needed.
    const end = Math.min(through, start + Math.ceil((newest - start) * ((count + LEAST_PAGE.count) / messages)));
    const take = await history.read(start, end, { count, bytes: limit.bytes });
    return () => {
      const page = take();
      const now = this.context.now();
      const wasEmpty = history.messages === 0;
      for (const kept of page.kept) {
        if (!history.isOverLimit && !history.isTooOld(storedAt(kept), now)) {
          this.setOldest(history, storedAt(kept), wasEmpty);
          return undefined;
        }
        history.drop(kept);
      }
      if (page.through >= history.newest && queue.counts.messages > 0) {
        // The rest of what it counts is damaged.
        queue.counts.messages = queue.counts.bytes = 0;
        history.lose(history.newest);
      }
      if (history.messages === 0 && !wasEmpty) this.setOldest(history, now, false);
      return history.messages > 0 && page.through < through ? page.through + 1 : undefined;
    };
  }

  /** Moves the timer that goes by the age of its oldest message. */
  private setOldest(history: TopicHistory, oldestAt: number, wasEmpty: boolean): void {
    const before = ageDueAt(history, wasEmpty);
    history.oldestAt = oldestAt;
    history.changed();
    const after = ageDueAt(history, history.messages === 0);
    const isNew = history.newest === history.queue.id && wasEmpty;
    if (before && before !== after && !isNew) this.context.timers.delete(before, 'history', keyOf(history));
    if (after && (before !== after || isNew)) this.context.timers.put(after, 'history', keyOf(history));
    if (history.messages === 0 && this.isMemoryShort) this.trimSoon(history);
  }

  private setTimers(history: TopicHistory, isUnfinished = false): void {
    const { timers, now } = this.context;
    const dueAt = ageDueAt(history, history.messages === 0);
    if (isUnfinished && this.isDue(history)) timers.put(now(), 'history', keyOf(history));
    else if (this.isDue(history) || (dueAt && dueAt <= now())) this.trimSoon(history);
    else if (dueAt) timers.put(dueAt, 'history', keyOf(history));
  }

  /** In the open commit. */
  trimSoon(history: TopicHistory): void {
    this.context.timers.put(wholeSecond(this.context.now() + SECOND_MS), 'history', keyOf(history));
  }

  private get isMemoryShort(): boolean {
    return this.index.memoryBytes > this.context.memory.mostHistoryBytes / 2;
  }

  private mayForget({ queue, oldestAt }: TopicHistory): boolean {
    return queue.isAtRest && (this.isMemoryShort || oldestAt + REMEMBER_EMPTY_MS <= this.context.now());
  }

  private forget(history: TopicHistory): void {
    this.context.timers.delete(ageDueAt(history, true), 'history', keyOf(history));
    this.index.forget(history);
  }
}

/** When its oldest message grows too old, or an empty one is forgotten. 0 is never. */
function ageDueAt({ oldestAt, queue }: TopicHistory, isEmpty: boolean): number {
  const ms = isEmpty ? REMEMBER_EMPTY_MS : queue.policy.history.maxAge;
  return ms > 0 ? wholeSecond(oldestAt + ms) : 0;
}

/** About how many messages are past its limits. */
function excessOf({ messages, bytes, queue }: TopicHistory): number {
  const limits = queue.policy.history;
  const byBytes = limits.maxBytes > 0 && bytes > 0 ? (messages * (bytes - limits.maxBytes)) / bytes : 0;
  return Math.max(0, messages - limits.messages, byBytes);
}

function isFarOverLimit(history: TopicHistory): boolean {
  const excess = excessOf(history);
  return excess >= SLACK.messages || (excess * history.bytes) / history.messages >= SLACK.bytes;
}

function wholeSecond(time: number): number {
  return Math.ceil(time / SECOND_MS) * SECOND_MS;
}

function keyOf({ queue }: TopicHistory): string {
  return KeyPrefix.historyNames + encodeNumber(queue.id);
}
