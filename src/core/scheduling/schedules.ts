import { withChanges } from '../../frames/headers.ts';
import { decodeNumber, END, encodeNumber, KeyPrefix } from '../../journal/keys.ts';
import { PAGE, type ReadLimit } from '../../journal/store.ts';
import type { Address } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import { RefusalLog } from '../../runtime/refusal-log.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import type { Uses } from '../context.ts';
import { bytesOf, type Draft } from '../messages/draft.ts';
import type { Sender } from '../messages/sender.ts';
import type { Queue } from '../queues/queue.ts';
import type { Queues } from '../queues/queues.ts';
import type { Usage } from '../queues/usage.ts';
import { keySuffixStart, type ScheduleKey, scheduleKeySuffix } from './schedule-key.ts';
import {
  COUNT_SUFFIX,
  decodeSchedule,
  decodeSummary,
  encodeSchedule,
  encodeSummary,
  keySuffixOf,
  type Schedule,
  type ScheduleSummary,
  summaryOf,
} from './schedule-record.ts';
import { firstOccurrence, nextOccurrence, type Timing } from './timing.ts';

const NO_ROOM_WAIT_MS = 1000;

/** A refusal means that there is no room for it now. */
export type Released = 'sent' | 'nowhere-to-go' | StompError;

export interface SchedulePage {
  schedules: Schedule[];
  /** The id to read on from, or undefined at the end. */
  next: number | undefined;
}

/** Delayed, repeated and cron deliveries. They wait on disk. */
export class Schedules {
  count = 0;
  private savedCount = 0;
  private readonly journal: JournalView;
  private readonly commit: Commit;
  private readonly refusals: RefusalLog;

  constructor(
    private readonly context: Uses<'journal' | 'commit' | 'timers' | 'counters' | 'now' | 'clock' | 'log'>,
    private readonly queues: Pick<Queues, 'find'>,
    private readonly usage: Pick<Usage, 'countSchedule'>,
    private readonly sender: Sender,
    private readonly release: (draft: Draft, isRepeat: boolean) => Released,
  ) {
    this.journal = context.journal;
    this.commit = context.commit;
    this.refusals = new RefusalLog(context);
    context.timers.onValue('schedule', ([, suffix], value) => this.fire(decodeSchedule(suffix, value, sender)));
  }

  async load(): Promise<void> {
    const find = await this.journal.reader.lookUp([[KeyPrefix.state, COUNT_SUFFIX]]);
    this.count = Number(find(KeyPrefix.state, COUNT_SUFFIX)?.toString() ?? 0);
    this.savedCount = this.count;
  }

  /** Call this before each write. */
  saveCount(): void {
    if (this.count === this.savedCount) return;
    this.savedCount = this.count;
    if (this.count > 0) this.commit.put(KeyPrefix.state, COUNT_SUFFIX, Buffer.from(String(this.count)));
    else this.commit.delete(KeyPrefix.state, COUNT_SUFFIX);
  }

  /** Adds a schedule in the open commit. It takes over the next run of `continued`, even one that is overdue. */
  add(draft: Draft, countedIn: Queue[], bytes: number, continued: ScheduleSummary | undefined): void {
    const sentAt = this.context.now();
    const occurrence = continued?.occurrence ?? firstOccurrence(draft.timing as Timing, sentAt);
    if (!occurrence) return;
    const isRepeat = continued?.isRepeat ?? false;
    const counted = isRepeat ? undefined : { in: countedIn.map(({ name }) => name), bytes };
    const owner = draft.sender.account.quota.schedules === Infinity ? undefined : draft.sender.owner;
    const schedule = { id: this.journal.nextId(), draft, sentAt, occurrence, isRepeat, counted, owner };
    if (counted) for (const queue of countedIn) queue.countScheduled(bytes, 1);
    if (owner !== undefined) this.usage.countSchedule(owner, 1);
    this.commit.add(KeyPrefix.schedules, encodeNumber(schedule.id), encodeSchedule(schedule), 'log');
    this.setTimer(schedule, occurrence.dueAt);
    const keySuffix = keySuffixOf(schedule);
    // The key is free, since a schedule that had it has been removed in this commit.
    if (keySuffix !== undefined) this.commit.add(KeyPrefix.scheduleKeys, keySuffix, encodeSummary(schedule), 'log');
    this.count++;
    this.commit.waitForFlush();
  }

  /** Ends a schedule in the open commit. `keySuffix` is its place in the index of keys, if it has one. */
  remove(schedule: ScheduleSummary, keySuffix: string | undefined): void {
    const key = KeyPrefix.schedules + encodeNumber(schedule.id);
    this.context.timers.delete(schedule.occurrence.dueAt, 'schedule', key);
    this.delete(schedule, keySuffix);
    this.commit.waitForFlush();
  }

  /** The queues whose limits a schedule counts towards. */
  queuesCounting({ id, counted }: Pick<Schedule, 'id' | 'counted'>): Queue[] {
    const queues = counted?.in.flatMap((name) => this.queues.find(name) ?? []) ?? [];
    // A newer queue of that name never counted it.
    return queues.filter((queue) => queue.id < id);
  }

  /** In the order in which they were sent, from the id `from` on. */
  async page(from: number, limit: ReadLimit): Promise<SchedulePage> {
    const { entries, next } = (await this.journal.reader.page(KeyPrefix.schedules, encodeNumber(from), END, limit))();
    const schedules = entries.map(([suffix, value]) => decodeSchedule(suffix, value, this.sender));
    return { schedules, next: next === undefined ? undefined : (schedules.at(-1)?.id ?? decodeNumber(next)) + 1 };
  }

  /** As `page`, for those that have this key, whatever their destination and whoever sent them. */
  async pageWithKey(key: string, from: number, limit: ReadLimit): Promise<SchedulePage> {
    const start = keySuffixStart(key);
    let oldest: ScheduleSummary[] = [];
    for await (const take of this.journal.reader.pages(KeyPrefix.scheduleKeys, PAGE, start, start + END)) {
      const found = take().entries.map(([, value]) => decodeSummary(value));
      oldest = [...oldest, ...found.filter(({ id }) => id >= from)].sort((one, other) => one.id - other.id);
      oldest.splice(limit.count + 1);
    }
    const ids: number[] = [];
    let bytes = 0;
    for (const summary of oldest) {
      if (ids.length === limit.count || bytes > limit.bytes) break;
      ids.push(summary.id);
      bytes += summary.bytes;
    }
    return { schedules: (await this.read(ids))(), next: oldest[ids.length]?.id };
  }

  /** Resolves with whether there was one to cancel. */
  async cancel(id: number): Promise<boolean> {
    const [schedule] = (await this.read([id]))();
    if (schedule) this.commit.run(() => this.remove(summaryOf(schedule), keySuffixOf(schedule)));
    return schedule !== undefined;
  }

  /** Resolves with whether there was one to cancel. */
  async cancelByKey(key: Pick<ScheduleKey, 'key' | 'visitor'>, destination: Address): Promise<boolean> {
    const suffix = scheduleKeySuffix(key, destination);
    const find = await this.journal.reader.lookUp([[KeyPrefix.scheduleKeys, suffix]]);
    const value = find(KeyPrefix.scheduleKeys, suffix);
    if (value) this.commit.run(() => this.remove(decodeSummary(value), suffix));
    return value !== undefined;
  }

  /** Calling the result gives those that exist at that moment. */
  private async read(ids: number[]): Promise<() => Schedule[]> {
    const keys = ids.map((id) => [KeyPrefix.schedules, encodeNumber(id)] as const);
    const find = await this.journal.reader.lookUp(keys);
    return () =>
      keys.flatMap(([prefix, suffix]) => {
        const value = find(prefix, suffix);
        return value ? decodeSchedule(suffix, value, this.sender) : [];
      });
  }

  private fire(schedule: Schedule): void {
    const { id, draft, isRepeat } = schedule;
    if (!draft.isPersistent && id <= this.journal.startId) {
      this.context.counters.drop('restart');
      this.delete(summaryOf(schedule), keySuffixOf(schedule));
      return;
    }
    const now = this.context.now();
    const due = { ...draft, expires: expiryOnRelease(schedule, now), lines: withJobId(draft.lines, id) };
    const released = this.release(due, isRepeat);
    if (released instanceof StompError) {
      this.refusals.note(`A scheduled message is due, and must wait. ${released.message}`, undefined);
      // Its record is not written again, since the disk may be what is full. If it is removed, this timer finds nothing.
      this.setTimer(schedule, now + NO_ROOM_WAIT_MS);
      return;
    }
    const occurrence = released === 'sent' && nextOccurrence(draft.timing as Timing, schedule.occurrence, now);
    if (!occurrence) {
      this.delete(summaryOf(schedule), keySuffixOf(schedule));
      return;
    }
    this.uncount(schedule);
    this.update({ ...schedule, occurrence, isRepeat: true, counted: undefined });
  }

  private update(schedule: Schedule): void {
    this.commit.put(KeyPrefix.schedules, encodeNumber(schedule.id), encodeSchedule(schedule));
    this.setTimer(schedule, schedule.occurrence.dueAt);
    const keySuffix = keySuffixOf(schedule);
    if (keySuffix !== undefined) this.commit.put(KeyPrefix.scheduleKeys, keySuffix, encodeSummary(schedule));
  }

  private setTimer({ id, draft, counted }: Schedule, dueAt: number): void {
    const bytes = bytesOf(draft) + (counted?.in.reduce((sum, name) => sum + name.length, 0) ?? 0);
    this.context.timers.add(dueAt, 'schedule', KeyPrefix.schedules + encodeNumber(id), 'log', bytes);
  }

  private uncount(schedule: Pick<Schedule, 'id' | 'counted'>): void {
    for (const queue of this.queuesCounting(schedule)) queue.countScheduled(schedule.counted?.bytes ?? 0, -1);
  }

  /** Deletes all of it but its timer. */
  private delete(schedule: ScheduleSummary, keySuffix: string | undefined): void {
    const { id, owner, bytes } = schedule;
    this.uncount(schedule);
    if (owner !== undefined) this.usage.countSchedule(owner, -1);
    this.commit.delete(KeyPrefix.schedules, encodeNumber(id), bytes);
    if (keySuffix !== undefined) this.commit.delete(KeyPrefix.scheduleKeys, keySuffix);
    this.count--;
  }
}

/** The `expires` of the message that a schedule delivers now. */
function expiryOnRelease({ draft: { expires, timing }, sentAt, isRepeat }: Schedule, now: number): number {
  if (expires === 0) return 0;
  // Each repeat gets the time to live that the first had, or all but the first few would have expired before they were due.
  if (isRepeat || timing?.cron) return expires + Math.max(0, now - sentAt);
  const dueAt = firstOccurrence(timing as Timing, sentAt)?.dueAt ?? sentAt;
  // As in ActiveMQ, a message does not spend its whole life waiting to be due.
  return expires <= dueAt ? expires + (dueAt - sentAt) : expires;
}

/** As in ActiveMQ, each delivery names its schedule. A sender may have copied the header of another. */
function withJobId(lines: string, id: number): string {
  if (!lines.includes('scheduledJobId:')) return `${lines}scheduledJobId:${id}\n`;
  return withChanges(`${lines}\n`, { scheduledJobId: String(id) }).slice(0, -1);
}
