// How a schedule is stored: its own record, its entry in the index of keys, and the count of all schedules.
import { decodeNumber, KeyPrefix, PREFIX_BYTES } from '../../journal/keys.ts';
import type { Entry } from '../../journal/store.ts';
import { type Address, parseAddress } from '../../names/address.ts';
import { append } from '../../runtime/collections.ts';
import type { Draft } from '../messages/draft.ts';
import { Sender } from '../messages/sender.ts';
import { userSuffix } from '../queues/usage.ts';
import { DERIVED_PLURAL, derivedKind, type RecordKind } from '../records/record-kind.ts';
import { scheduleKeySuffix } from './schedule-key.ts';
import { timerEntry } from './timers.ts';
import type { Occurrence, Timing } from './timing.ts';

export const COUNT_SUFFIX = 'scheduled';
const LENGTH_BYTES = 4;

/** A draft that waits for its time. One that has a key has a single destination. */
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

/** A schedule without its message. The index of keys holds this, so that replacing one never reads its body. */
export interface ScheduleSummary extends Omit<Schedule, 'draft' | 'sentAt'> {
  /** Only that of a cron, whose next run a replacement may take over. */
  timing: Timing | undefined;
  /** About the size of its record. */
  bytes: number;
}

/** The stored JSON, in which the occurrence has the key `turn`. */
type Saved = Omit<Schedule, 'id' | 'draft' | 'occurrence'> &
  Pick<Draft, 'lines' | 'priority' | 'expires' | 'isPersistent' | 'isGrouped' | 'timing' | 'scheduleKey'> & {
    to: string[];
    turn: Occurrence;
  };

/** An entry in the index of keys. Those are written in no order, so LevelDB copies each many times, and it is kept short. */
type SavedSummary = [
  id: number,
  dueAt: number,
  repeatsLeft: number,
  isRepeat: boolean,
  bytes: number,
  counted: Schedule['counted'] | null,
  owner: string | null,
  timing: Timing | null,
];

export function encodeSchedule({ draft, sentAt, occurrence, isRepeat, counted, owner }: Schedule): Buffer {
  const { addresses, lines, priority, expires, isPersistent, isGrouped, timing, scheduleKey, body } = draft;
  const saved: Saved = {
    to: addresses.map(({ full }) => full),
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
    scheduleKey,
  };
  const text = JSON.stringify(saved);
  const value = Buffer.allocUnsafe(LENGTH_BYTES + Buffer.byteLength(text) + body.length);
  value.writeUInt32LE(value.write(text, LENGTH_BYTES), 0);
  value.set(body, value.length - body.length);
  return value;
}

/** `sender` is who will send it when it is due. */
export function decodeSchedule(suffix: string, value: Buffer, sender: Sender): Schedule {
  const bodyAt = LENGTH_BYTES + value.readUInt32LE(0);
  const saved = JSON.parse(value.toString(undefined, LENGTH_BYTES, bodyAt)) as Saved;
  const { sentAt, turn: occurrence, isRepeat, counted, owner } = saved;
  // Field by field, since a spread makes objects of other shapes, which slow all that reads a draft.
  const draft: Draft = {
    addresses: saved.to.map(parseAddress),
    lines: saved.lines,
    body: value.subarray(bodyAt),
    priority: saved.priority,
    expires: saved.expires,
    isPersistent: saved.isPersistent,
    isGrouped: saved.isGrouped,
    idempotencyKey: undefined,
    timing: saved.timing,
    scheduleKey: saved.scheduleKey,
    sender,
    deadLetter: undefined,
  };
  return { id: decodeNumber(suffix), draft, sentAt, occurrence, isRepeat, counted, owner };
}

export function summaryOf({ id, draft, occurrence, isRepeat, counted, owner }: Schedule): ScheduleSummary {
  const bytes = draft.body.length + draft.lines.length;
  return { id, occurrence, isRepeat, counted, owner, timing: draft.timing?.cron ? draft.timing : undefined, bytes };
}

export function encodeSummary(schedule: Schedule): Buffer {
  const { id, occurrence, isRepeat, bytes, counted = null, owner = null, timing = null } = summaryOf(schedule);
  const saved: SavedSummary = [id, occurrence.dueAt, occurrence.repeatsLeft, isRepeat, bytes, counted, owner, timing];
  return Buffer.from(JSON.stringify(saved));
}

export function decodeSummary(value: Buffer): ScheduleSummary {
  const [id, dueAt, repeatsLeft, isRepeat, bytes, counted, owner, timing] = JSON.parse(
    value.toString(),
  ) as SavedSummary;
  return {
    id,
    occurrence: { dueAt, repeatsLeft },
    isRepeat,
    counted: counted ?? undefined,
    owner: owner ?? undefined,
    timing: timing ?? undefined,
    bytes,
  };
}

/** Its place in the index of keys, if it has a key. */
export function keySuffixOf({ draft: { scheduleKey, addresses } }: Schedule): string | undefined {
  return scheduleKey && scheduleKeySuffix(scheduleKey, addresses[0] as Address);
}

export const SCHEDULE_RECORDS: RecordKind = {
  prefix: KeyPrefix.schedules,
  plural: 'scheduled messages',
  startCheck(inventory) {
    const sender = new Sender('');
    return {
      read(key, value) {
        const id = inventory.claimId(key);
        const schedule = decodeSchedule(key.slice(PREFIX_BYTES), value, sender);
        const { occurrence, counted = { in: [], bytes: 0 }, owner } = schedule;
        const { totals, scheduledFor } = inventory;
        totals.scheduled++;
        for (const name of counted.in)
          scheduledFor.set(name, append(scheduledFor.get(name), { id, bytes: counted.bytes }));
        if (owner !== undefined) inventory.usageOf(userSuffix(owner)).schedules++;
        const entries: Entry[] = [[key, value], timerEntry(occurrence.dueAt, 'schedule', key, value.length)];
        const indexed = keySuffixOf(schedule);
        if (indexed !== undefined) entries.push([KeyPrefix.scheduleKeys + indexed, encodeSummary(schedule)]);
        return entries;
      },
    };
  },
};

export const SCHEDULE_KEY_RECORDS = derivedKind(KeyPrefix.scheduleKeys);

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
