import { END, KeyPrefix, LARGEST_NUMBER } from '../../journal/keys.ts';
import { RefusalLog } from '../../runtime/refusal-log.ts';
import type { Uses } from '../context.ts';
import { readPage } from './paging.ts';
import type { Queue, QueueEntry } from './queue.ts';
import { numberBefore, suffixOf } from './queue-order.ts';
import type { Queues } from './queues.ts';
import type { UserUsage } from './usage.ts';
import { deadLetterKey } from './usage.ts';

// A little more than is needed is dropped, so that a full subscription is not read again for each message that comes.
const TARGET_SHARE = 31 / 32;
const PAGE = { count: 256, bytes: 256 << 10 };
const MOST_QUEUES_AT_ONCE = 16;

/** Keeps each user within `storedBytes`, by dropping their oldest dead letters and then their oldest messages. */
export class QuotaTrimmer {
  private readonly overQuota = new Set<UserUsage>();
  private isRunning = false;
  private readonly refusals: RefusalLog;

  constructor(
    private readonly context: Uses<'journal' | 'clock' | 'log'>,
    private readonly queues: Pick<Queues, 'lookUp' | 'setGap'>,
    private readonly drop: (entry: QueueEntry) => void,
  ) {
    this.refusals = new RefusalLog(context);
  }

  add(usage: UserUsage): void {
    this.overQuota.add(usage);
    if (this.isRunning) return;
    this.isRunning = true;
    this.context.journal.background(this.run());
  }

  private async run(): Promise<void> {
    const { journal } = this.context;
    while (this.overQuota.size > 0) {
      // `add` is called in the middle of a commit, which must end first. Its messages are visible only after its flush.
      await undefined;
      const users = [...this.overQuota];
      this.overQuota.clear();
      await journal.room();
      for (const usage of users.filter(({ storedBytes, mostBytes }) => storedBytes > mostBytes)) {
        await this.dropDeadLetters(usage);
        while (isAboveTarget(usage) && (await this.dropMessages(usage)));
        if (journal.load > 1) await journal.room();
      }
    }
    this.isRunning = false;
  }

  private async dropDeadLetters(usage: UserUsage): Promise<void> {
    if (usage.deadLetterBytes === 0) return;
    const { reader } = this.context.journal;
    for await (const take of reader.pages(KeyPrefix.usersDeadLetters, PAGE, usage.suffix, usage.suffix + END)) {
      const keys = take().entries.map(([suffix]) => deadLetterKey(suffix));
      const find = await this.queues.lookUp(keys);
      for (const key of keys) {
        if (!isAboveTarget(usage)) return;
        const letter = find(key);
        // One that is still being written would become visible after it was dropped.
        if (letter?.isWaiting && letter.queue.isVisible(letter)) this.drop(letter);
      }
    }
  }

  /** Goes through the user's largest subscriptions together, by age. Resolves with whether it dropped any. */
  private async dropMessages(usage: UserUsage): Promise<boolean> {
    const queues = [...usage.durables]
      .filter(
        ({ definition, counts, inFlight }) =>
          definition.durable?.storedBytes !== undefined && counts.messages > inFlight,
      )
      .sort((one, other) => other.counts.bytes - one.counts.bytes)
      .slice(0, MOST_QUEUES_AT_ONCE);
    let hasDropped = false;
    for (let through = 0; through < LARGEST_NUMBER && isAboveTarget(usage); ) {
      const reads = queues.flatMap((queue) =>
        queue.levels.map(({ priority }) =>
          readPage(queue, suffixOf(priority, through + 1), PAGE, suffixOf(priority, LARGEST_NUMBER)),
        ),
      );
      const pages = (await Promise.all(reads)).map((take) => take());
      through = Math.min(
        LARGEST_NUMBER,
        ...pages.flatMap(({ next }) => (next === undefined ? [] : numberBefore(next))),
      );
      for (const entry of pages.flatMap(({ entries }) => entries).sort((one, other) => one.number - other.number)) {
        if (entry.number > through || !isAboveTarget(usage)) break;
        if (!entry.isWaiting) continue;
        this.markGap(entry.queue, usage);
        this.drop(entry);
        hasDropped = true;
      }
    }
    return hasDropped;
  }

  private markGap(queue: Queue, { mostBytes }: UserUsage): void {
    if (queue.definition.hasGap) return;
    this.queues.setGap(queue, true);
    const reason = `A user's durable subscriptions hold more than the quota storedBytes, ${mostBytes}, so their oldest messages are dropped. Read them sooner, or raise it in auth.quotas.`;
    this.refusals.note(reason, undefined, { subscription: queue.name });
  }
}

function isAboveTarget({ storedBytes, mostBytes }: UserUsage): boolean {
  return storedBytes > mostBytes * TARGET_SHARE;
}
