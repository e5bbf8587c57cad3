import { hash } from 'node:crypto';
import type { RateLimit } from '../../config/settings.ts';
import { KeyPrefix, NUMBER_BYTES } from '../../journal/keys.ts';
import type { Alarm, Clock } from '../../runtime/clock.ts';
import { coalesce } from '../../runtime/concurrency.ts';
import type { Log } from '../../runtime/log.ts';
import type { Memory } from '../../runtime/memory.ts';
import { RefusalLog } from '../../runtime/refusal-log.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import type { RecordKind } from '../records/record-kind.ts';

// Deliveries that are closer than this share of the period are counted together, as if all were as late as the last.
// That bounds a queue's memory whatever its rate, and errs only towards waiting.
const GROUP_SHARE = 1 / 100;
const BYTES_PER = { queue: 500, group: 24 };
const MEMORY_SHARE = 0.25;
// A record is the period, and then the epoch time and the count of each group.
const STORED_GROUP_BYTES = 2 * NUMBER_BYTES;
const SUFFIX_BYTES = 16;
const PAGE = { count: 4096, bytes: 1 << 20 };

/** A queue, as its rate limit sees it. */
export interface RateLimited {
  readonly name: string;
  readonly policy: { readonly rateLimit: RateLimit };
  /** How many of its messages subscriptions have taken and have yet to send. Each has a place reserved. */
  readonly unsent: number;
}

/** One queue's deliveries of the last period, in groups, the oldest first. Times are the clock's `uptime`. */
class RecentDeliveries {
  /** When each group's last delivery was, and how many it has. Arrays of numbers take a quarter of what objects would. */
  readonly times: number[] = [];
  readonly counts: number[] = [];
  newestGroupBeganAt = 0;
  count = 0;
  alarm: Alarm | undefined = undefined;
  /** Is called when the oldest group leaves the period. */
  onRoom: (() => void) | undefined = undefined;

  constructor(
    readonly suffix: string,
    public per: number,
  ) {}
}

/**
 * Keeps each queue's `rateLimit`: no stretch of `per` milliseconds has more than `messages` deliveries. The counts go by
 * the queue's name and are stored, so they outlast its consumers, its packing, its being empty, and a restart. A queue
 * that has delivered nothing for a period has nothing here.
 */
export class RateLimits {
  /** The one whose last delivery is longest ago first. */
  private readonly bySuffix = new Map<string, RecentDeliveries>();
  private readonly suffixes = new WeakMap<RateLimited, string>();
  private readonly changed = new Set<RecentDeliveries>();
  private readonly saveSoon: () => void;
  private readonly refusals: RefusalLog;
  private bytes = 0;
  private isStopped = false;

  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly clock: Clock,
    private readonly memory: Pick<Memory, 'queues' | 'limitBytes'>,
    log: Log,
  ) {
    this.refusals = new RefusalLog({ log, clock });
    this.saveSoon = coalesce(
      (run) => clock.nextTurn(run),
      () => this.save(),
    );
  }

  async load(): Promise<void> {
    for await (const take of this.journal.reader.pages(KeyPrefix.recentDeliveries, PAGE)) {
      const [now, uptime] = [this.clock.now(), this.clock.uptime()];
      for (const [suffix, value] of take().entries) {
        const recent = this.open(suffix, value.readUIntLE(0, NUMBER_BYTES));
        for (let at = NUMBER_BYTES; at < value.length; at += STORED_GROUP_BYTES) {
          const age = Math.max(0, now - value.readUIntLE(at, NUMBER_BYTES));
          this.add(recent, uptime - age, value.readUIntLE(at + NUMBER_BYTES, NUMBER_BYTES));
        }
        this.setAlarm(recent);
      }
    }
  }

  stop(): void {
    this.save();
    this.isStopped = true;
    for (const { alarm } of this.bySuffix.values()) alarm?.cancel();
  }

  /** How many deliveries count against the queue's limit now. */
  used(queue: RateLimited): number {
    return (this.recentOf(queue)?.count ?? 0) + queue.unsent;
  }

  isReached(queue: RateLimited): boolean {
    const { messages } = queue.policy.rateLimit;
    return messages > 0 && this.used(queue) >= messages;
  }

  /** Calls `task` when one of the queue's deliveries next leaves the period. It replaces the task before it. */
  whenRoom(queue: RateLimited, task: () => void): void {
    const recent = this.recentOf(queue);
    if (!recent) return;
    const wasAwaited = recent.onRoom !== undefined;
    recent.onRoom = task;
    if (!wasAwaited) this.setAlarm(recent);
  }

  /** Undoes `whenRoom`, or the task would keep all that it refers to in memory for up to a period. */
  stopWaiting(queue: RateLimited, task: () => void): void {
    const suffix = this.suffixes.get(queue);
    const recent = suffix === undefined ? undefined : this.bySuffix.get(suffix);
    if (recent?.onRoom === task) recent.onRoom = undefined;
  }

  countDelivery(queue: RateLimited): void {
    const recent = this.recentOf(queue) ?? this.open(this.suffixOf(queue), queue.policy.rateLimit.per);
    this.add(recent, this.clock.uptime(), 1);
    if (!recent.alarm) this.setAlarm(recent);
    this.changed.add(recent);
    this.saveSoon();
    this.forgetExcess();
  }

  private recentOf(queue: RateLimited): RecentDeliveries | undefined {
    const recent = this.bySuffix.get(this.suffixOf(queue));
    if (!recent) return undefined;
    const { per } = queue.policy.rateLimit;
    // A reload, or a restart with another config, may have changed the period.
    if (per !== recent.per) {
      recent.per = per;
      this.setAlarm(recent);
    }
    this.dropOld(recent);
    return recent;
  }

  // A name is hashed, since it may be too long for a key.
  private suffixOf(queue: RateLimited): string {
    let suffix = this.suffixes.get(queue);
    if (suffix === undefined) {
      suffix = hash('sha256', queue.name, 'binary').slice(0, SUFFIX_BYTES);
      this.suffixes.set(queue, suffix);
    }
    return suffix;
  }

  private open(suffix: string, per: number): RecentDeliveries {
    const recent = new RecentDeliveries(suffix, per);
    this.bySuffix.set(suffix, recent);
    this.charge(BYTES_PER.queue);
    return recent;
  }

  private add(recent: RecentDeliveries, at: number, count: number): void {
    const { times, counts, suffix } = recent;
    const newest = times.length - 1;
    recent.count += count;
    if (newest >= 0 && at - recent.newestGroupBeganAt < recent.per * GROUP_SHARE) {
      times[newest] = at;
      counts[newest] = (counts[newest] as number) + count;
      return;
    }
    times.push(at);
    counts.push(count);
    recent.newestGroupBeganAt = at;
    this.charge(BYTES_PER.group);
    this.bySuffix.delete(suffix);
    this.bySuffix.set(suffix, recent);
  }

  private dropOld(recent: RecentDeliveries): void {
    const { times, counts } = recent;
    const periodStart = this.clock.uptime() - recent.per;
    while ((times[0] ?? Infinity) <= periodStart) {
      times.shift();
      recent.count -= counts.shift() as number;
      this.charge(-BYTES_PER.group);
    }
  }

  /** The one alarm of a queue is for the dispatcher that waits, or else for when there is nothing left to remember. */
  private setAlarm(recent: RecentDeliveries): void {
    if (this.isStopped) return;
    const { clock } = this;
    const time = recent.times.at(recent.onRoom ? 0 : -1);
    recent.alarm?.cancel();
    recent.alarm = clock.after(time === undefined ? 0 : time + recent.per - clock.uptime(), () => this.onAlarm(recent));
  }

  private onAlarm(recent: RecentDeliveries): void {
    const { onRoom } = recent;
    recent.onRoom = undefined;
    this.dropOld(recent);
    if (recent.count > 0) this.setAlarm(recent);
    else this.forget(recent);
    onRoom?.();
  }

  private forget(recent: RecentDeliveries): void {
    this.bySuffix.delete(recent.suffix);
    this.changed.delete(recent);
    this.charge(-BYTES_PER.queue - BYTES_PER.group * recent.times.length);
    recent.alarm?.cancel();
    this.commit.run(() => this.commit.delete(KeyPrefix.recentDeliveries, recent.suffix));
  }

  /** Clients may be able to name any number of limited queues, and the counts must not fill the memory. */
  private forgetExcess(): void {
    const { limitBytes } = this.memory;
    if (this.bytes <= limitBytes * MEMORY_SHARE) return;
    const reason = `The counts for rateLimit take over a quarter of limits.memoryBytes, ${limitBytes}, so the queues that delivered longest ago start a new period early. Raise it, or shorten the period.`;
    this.refusals.note(reason, undefined);
    for (const recent of this.bySuffix.values()) {
      if (this.bytes <= limitBytes * MEMORY_SHARE) return;
      this.forget(recent);
      recent.onRoom?.();
    }
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.memory.queues.charge(bytes);
  }

  /** No delivery waits for this, so a crash may forget those of its last few milliseconds. */
  private save(): void {
    if (this.isStopped) return;
    const epochOfUptime = this.clock.now() - this.clock.uptime();
    this.commit.run(() => {
      for (const recent of this.changed)
        this.commit.put(KeyPrefix.recentDeliveries, recent.suffix, encode(recent, epochOfUptime));
    });
    this.changed.clear();
  }
}

function encode({ per, times, counts }: RecentDeliveries, epochOfUptime: number): Buffer {
  const value = Buffer.allocUnsafe(NUMBER_BYTES + times.length * STORED_GROUP_BYTES);
  let at = value.writeUIntLE(per, 0, NUMBER_BYTES);
  for (const [group, time] of times.entries()) {
    at = value.writeUIntLE(Math.ceil(epochOfUptime + time), at, NUMBER_BYTES);
    at = value.writeUIntLE(counts[group] as number, at, NUMBER_BYTES);
  }
  return value;
}

export const RECENT_DELIVERY_RECORDS: RecordKind = {
  prefix: KeyPrefix.recentDeliveries,
  plural: 'counts for rate limits',
  startCheck: () => ({ read: (key, value) => [[key, value]] }),
};
