import { hash } from 'node:crypto';
import type { RateLimit } from '../../config/settings.ts';
import { KeyPrefix, NUMBER_BYTES } from '../../journal/keys.ts';
import type { Alarm, Clock } from '../../runtime/clock.ts';
import { coalesce } from '../../runtime/concurrency.ts';
import type { Pool } from '../../runtime/memory.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import type { RecordKind } from '../records/record-kind.ts';

// Deliveries that are closer than this share of the period are counted together, as if all were as late as the last.
// That bounds a queue's memory whatever its rate, and errs only towards waiting.
const GROUP_SHARE = 1 / 100;
const BYTES_PER = { queue: 500, group: 100 };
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

/** Deliveries that were made at about one time, by the clock's `uptime`. */
interface Group {
  firstAt: number;
  lastAt: number;
  count: number;
}

/** One queue's deliveries of the last period, oldest first. */
class RecentDeliveries {
  readonly groups: Group[] = [];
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
  private readonly bySuffix = new Map<string, RecentDeliveries>();
  private readonly suffixes = new WeakMap<RateLimited, string>();
  private readonly changed = new Set<RecentDeliveries>();
  private readonly saveSoon: () => void;
  private isStopped = false;

  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly clock: Clock,
    private readonly memory: Pool,
  ) {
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

  countDelivery(queue: RateLimited): void {
    const recent = this.recentOf(queue) ?? this.open(this.suffixOf(queue), queue.policy.rateLimit.per);
    this.add(recent, this.clock.uptime(), 1);
    if (!recent.alarm) this.setAlarm(recent);
    this.changed.add(recent);
    this.saveSoon();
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
    this.memory.charge(BYTES_PER.queue);
    return recent;
  }

  private add(recent: RecentDeliveries, at: number, count: number): void {
    const newest = recent.groups.at(-1);
    recent.count += count;
    if (newest && at - newest.firstAt < recent.per * GROUP_SHARE) {
      newest.lastAt = at;
      newest.count += count;
    } else {
      recent.groups.push({ firstAt: at, lastAt: at, count });
      this.memory.charge(BYTES_PER.group);
    }
  }

  private dropOld(recent: RecentDeliveries): void {
    const { groups } = recent;
    const periodStart = this.clock.uptime() - recent.per;
    for (let oldest = groups[0]; oldest && oldest.lastAt <= periodStart; oldest = groups[0]) {
      groups.shift();
      recent.count -= oldest.count;
      this.memory.charge(-BYTES_PER.group);
    }
  }

  /** The one alarm of a queue is for the dispatcher that waits, or else for when there is nothing left to remember. */
  private setAlarm(recent: RecentDeliveries): void {
    if (this.isStopped) return;
    const { clock } = this;
    const group = recent.groups.at(recent.onRoom ? 0 : -1);
    recent.alarm?.cancel();
    recent.alarm = clock.after(group ? group.lastAt + recent.per - clock.uptime() : 0, () => this.ring(recent));
  }

  private ring(recent: RecentDeliveries): void {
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
    this.memory.charge(-BYTES_PER.queue);
    this.commit.run(() => this.commit.delete(KeyPrefix.recentDeliveries, recent.suffix));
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

function encode({ per, groups }: RecentDeliveries, epochOfUptime: number): Buffer {
  const value = Buffer.allocUnsafe(NUMBER_BYTES + groups.length * STORED_GROUP_BYTES);
  let at = value.writeUIntLE(per, 0, NUMBER_BYTES);
  for (const { lastAt, count } of groups) {
    at = value.writeUIntLE(Math.ceil(epochOfUptime + lastAt), at, NUMBER_BYTES);
    at = value.writeUIntLE(count, at, NUMBER_BYTES);
  }
  return value;
}

export const RECENT_DELIVERY_RECORDS: RecordKind = {
  prefix: KeyPrefix.recentDeliveries,
  plural: 'counts for rate limits',
  startCheck: () => ({ read: (key, value) => [[key, value]] }),
};
