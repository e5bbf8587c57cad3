import { withChanges } from '../../frames/headers.ts';
import { decodeNumber, END, encodeNumber, KeyPrefix } from '../../journal/keys.ts';
import type { ReadLimit } from '../../journal/store.ts';
import { parseAddress } from '../../names/address.ts';
import { append } from '../../runtime/collections.ts';
import { StompError } from '../../runtime/errors.ts';
import { RefusalLog } from '../../runtime/refusal-log.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import type { Uses } from '../context.ts';
import { bytesOf, type Draft } from '../messages/draft.ts';
import type { Sender } from '../messages/sender.ts';
import type { Queue } from '../queues/queue.ts';
import type { Queues } from '../queues/queues.ts';
import { type Usage, userSuffix } from '../queues/usage.ts';
import { DERIVED_PLURAL, type RecordKind } from '../records/record-kind.ts';
import { timerEntry } from './timers.ts';
import { firstOccurrence, nextOccurrence, type Occurrence, type Timing } from './timing.ts';

const COUNT_SUFFIX = 'scheduled';
const LENGTH_BYTES = 4;
const NO_ROOM_WAIT_MS = 1000;

/** A refusal means that there is no room for it now. */
export type Released = 'sent' | 'nowhere-to-go' | StompError;

/** A draft that waits for its time. */
export interface Schedule {
  id: number;
  draft: Draft;
  sentAt: number;
  occurrence: Occurrence;
  /** It has been delivered before. */
  isRepeat: boolean;
  /** The queues whose limits it counts towards until its first delivery, and the size that it counts as. */
  counted?: { in: string[]; bytes: number } | undefined;
  /** The user whose quota it counts towards. */
  owner?: string | undefined;
}

/** The stored JSON, in which the occurrence has the key `turn`. */
type Saved = Omit<Schedule, 'id' | 'draft' | 'occurrence'> &
  Pick<Draft, 'lines' | 'priority' | 'expires' | 'isPersistent' | 'isGrouped' | 'timing'> & {
    to: string[];
    turn: Occurrence;
  };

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
    context.timers.onValue('schedule', ([, suffix], value) => this.fire(this.decode(suffix, value)));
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

  add(draft: Draft, countedIn: Queue[], bytes: number): void {
    const sentAt = this.context.now();
    const occurrence = firstOccurrence(draft.timing as Timing, sentAt);
    if (!occurrence) return;
    const counted = { in: countedIn.map(({ name }) => name), bytes };
    const owner = draft.sender.account.quota.schedules === Infinity ? undefined : draft.sender.owner;
    const schedule = { id: this.journal.nextId(), draft, sentAt, occurrence, isRepeat: false, counted, owner };
    for (const queue of countedIn) queue.countScheduled(bytes, 1);
    if (owner !== undefined) this.usage.countSchedule(owner, 1);
    this.commit.add(KeyPrefix.schedules, encodeNumber(schedule.id), encode(schedule), 'log');
    this.setTimer(schedule);
    this.count++;
    this.commit.waitForFlush();
  }

  /** In the order in which they were sent, from the id `from` on. */
  async page(from: number, limit: ReadLimit): Promise<{ schedules: Schedule[]; next: number | undefined }> {
    const { entries, next } = (await this.journal.reader.page(KeyPrefix.schedules, encodeNumber(from), END, limit))();
    const schedules = entries.map(([suffix, value]) => this.decode(suffix, value));
    return { schedules, next: next === undefined ? undefined : (schedules.at(-1)?.id ?? decodeNumber(next)) + 1 };
  }

  /** Resolves with whether there was one to cancel. */
  async cancel(id: number): Promise<boolean> {
    const suffix = encodeNumber(id);
    const value = (await this.journal.reader.lookUp([[KeyPrefix.schedules, suffix]]))(KeyPrefix.schedules, suffix);
    if (!value) return false;
    const schedule = this.decode(suffix, value);
    this.commit.run(() => {
      this.context.timers.delete(schedule.occurrence.dueAt, 'schedule', KeyPrefix.schedules + suffix);
      this.delete(schedule);
    });
    return true;
  }

  private fire(schedule: Schedule): void {
    const { id, draft, sentAt, isRepeat } = schedule;
    if (!draft.isPersistent && id <= this.journal.startId) {
      this.context.counters.drop('restart');
      this.delete(schedule);
      return;
    }
    const now = this.context.now();
    const timing = draft.timing as Timing;
    // Each repeat gets the time to live that the first had, or all but the first few would have
    // expired before they were due.
    const isRenewed = draft.expires > 0 && (isRepeat || timing.cron);
    const expires = isRenewed ? draft.expires + Math.max(0, now - sentAt) : draft.expires;
    const due = { ...draft, expires, lines: withJobId(draft.lines, id) };
    const released = this.release(due, isRepeat);
    if (released instanceof StompError) {
      this.refusals.note(`A scheduled message is due, and must wait. ${released.message}`, undefined);
      this.replace({ ...schedule, occurrence: { ...schedule.occurrence, dueAt: now + NO_ROOM_WAIT_MS } });
      return;
    }
    const occurrence = released === 'sent' && nextOccurrence(timing, schedule.occurrence, now);
    if (!occurrence) {
      this.delete(schedule);
      return;
    }
    this.uncount(schedule);
    this.replace({ ...schedule, occurrence, isRepeat: true, counted: undefined });
  }

  private replace(schedule: Schedule): void {
    this.commit.put(KeyPrefix.schedules, encodeNumber(schedule.id), encode(schedule));
    this.setTimer(schedule);
  }

  private uncount({ id, counted }: Schedule): void {
    for (const name of counted?.in ?? []) {
      const queue = this.queues.find(name);
      // A newer queue of that name never counted it.
      if (queue && queue.id < id) queue.countScheduled(counted?.bytes ?? 0, -1);
    }
  }

  private setTimer({ id, draft, occurrence, counted }: Schedule): void {
    const key = KeyPrefix.schedules + encodeNumber(id);
    const bytes = bytesOf(draft) + (counted?.in.reduce((sum, name) => sum + name.length, 0) ?? 0);
    this.context.timers.add(occurrence.dueAt, 'schedule', key, 'log', bytes);
  }

  private delete(schedule: Schedule): void {
    const { id, draft, owner } = schedule;
    this.uncount(schedule);
    if (owner !== undefined) this.usage.countSchedule(owner, -1);
    this.commit.delete(KeyPrefix.schedules, encodeNumber(id), draft.body.length + draft.lines.length);
    this.count--;
  }

  private decode(suffix: string, value: Buffer): Schedule {
    // Field by field, since a spread makes objects of other shapes, which slow all that reads a draft.
    const {
      to,
      sentAt,
      turn: occurrence,
      isRepeat,
      counted,
      owner,
      lines,
      body,
      priority,
      expires,
      isPersistent,
      isGrouped,
      timing,
    } = readSaved(value);
    const draft: Draft = {
      addresses: to.map(parseAddress),
      lines,
      body,
      priority,
      expires,
      isPersistent,
      isGrouped,
      idempotencyKey: undefined,
      timing,
      sender: this.sender,
      deadLetter: undefined,
    };
    return { id: decodeNumber(suffix), draft, sentAt, occurrence, isRepeat, counted, owner };
  }
}

export const SCHEDULE_RECORDS: RecordKind = {
  prefix: KeyPrefix.schedules,
  plural: 'scheduled messages',
  startCheck: (inventory) => ({
    read(key, value) {
      const id = inventory.claimId(key);
      const { turn: occurrence, counted = { in: [], bytes: 0 }, owner } = readSaved(value);
      const { totals, scheduledFor } = inventory;
      totals.scheduled++;
      for (const name of counted.in)
        scheduledFor.set(name, append(scheduledFor.get(name), { id, bytes: counted.bytes }));
      if (owner !== undefined) inventory.usageOf(userSuffix(owner)).schedules++;
      return [[key, value], timerEntry(occurrence.dueAt, 'schedule', key, value.length)];
    },
  }),
};

/** How many schedules there are, as digits. A store with none has no such record. */
export const SCHEDULE_COUNT_RECORD: RecordKind = {
  prefix: KeyPrefix.state + COUNT_SUFFIX,
  plural: DERIVED_PLURAL,
  startCheck(inventory) {
    let recorded = 0;
    return {
      read(_key, value) {
        recorded = Number(value.toString());
        return [];
      },
      *finish() {
        const { scheduled } = inventory.totals;
        inventory.compareCount('the schedule', scheduled, recorded);
        if (scheduled > 0) yield [[KeyPrefix.state + COUNT_SUFFIX, Buffer.from(String(scheduled))]];
      },
    };
  },
};

function readSaved(value: Buffer): Saved & { body: Buffer } {
  const bodyAt = LENGTH_BYTES + value.readUInt32LE(0);
  const saved = JSON.parse(value.toString(undefined, LENGTH_BYTES, bodyAt)) as Saved;
  return Object.assign(saved, { body: value.subarray(bodyAt) });
}

/** As in ActiveMQ, each delivery names its schedule. A sender may have copied the header of another. */
function withJobId(lines: string, id: number): string {
  if (!lines.includes('scheduledJobId:')) return `${lines}scheduledJobId:${id}\n`;
  return withChanges(`${lines}\n`, { scheduledJobId: String(id) }).slice(0, -1);
}

function encode({ draft, sentAt, occurrence, isRepeat, counted, owner }: Schedule): Buffer {
  const { addresses, lines, priority, expires, isPersistent, isGrouped, timing, body } = draft;
  const to = addresses.map(({ full }) => full);
  const saved: Saved = {
    to,
    sentAt,
    turn: occurrence,
    isRepeat,
    counted,
    owner,
    lines,
    priority,
    expires,
    isPersistent,
    isGrouped,
    timing,
  };
  const text = JSON.stringify(saved);
  const value = Buffer.allocUnsafe(LENGTH_BYTES + Buffer.byteLength(text) + body.length);
  value.writeUInt32LE(value.write(text, LENGTH_BYTES), 0);
  value.set(body, value.length - body.length);
  return value;
}
