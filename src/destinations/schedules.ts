import type { Journal } from '../journal/journal.ts';
import { END, numberAt, numberSlot, Shelf } from '../journal/keys.ts';
import type { ReadLimit } from '../journal/store.ts';
import { parseAddress } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { Change } from './change.ts';
import type { Draft } from './draft.ts';
import { bytesOf } from './draft.ts';
import type { Queue } from './queue/queue.ts';
import type { Queues } from './queues.ts';
import type { Sender } from './sender.ts';
import type { Services } from './services.ts';
import { firstTurn, nextTurn, type Timing, type Turn } from './timing.ts';

export const COUNT_SLOT = 'scheduled';
const LENGTH_BYTES = 4;
const NO_ROOM_WAIT_MS = 1000;

/** A refusal means that there is no room for it now. */
export type Released = 'sent' | 'nowhere-to-go' | StompError;

/** A draft that waits for its time. */
export interface Schedule {
  id: number;
  draft: Draft;
  sentAt: number;
  turn: Turn;
  /** It has been delivered before. */
  isRepeat: boolean;
  /** The queues whose limits it counts towards until its first delivery, and the size that it counts as. */
  counted?: { in: string[]; bytes: number } | undefined;
  /** The user whose quota it counts towards. */
  owner?: string | undefined;
}

type Saved = Omit<Schedule, 'id' | 'draft'> &
  Pick<Draft, 'lines' | 'priority' | 'expires' | 'isPersistent' | 'isGrouped' | 'timing'> & { to: string[] };

/** Delayed, repeated and cron deliveries. They wait on disk. */
export class Schedules {
  count = 0;
  private savedCount = 0;
  private readonly journal: Journal;
  private readonly refusals: RefusalLog;

  constructor(
    private readonly services: Services,
    private readonly queues: Queues,
    private readonly sender: Sender,
    private readonly release: (draft: Draft, isRepeat: boolean) => Released,
  ) {
    this.journal = services.journal;
    this.refusals = new RefusalLog(services);
    services.timers.onValue('schedule', ([, slot], value) => this.fire(this.decode(slot, value)));
  }

  async load(): Promise<void> {
    const find = await this.journal.reader.lookUp([[Shelf.state, COUNT_SLOT]]);
    this.count = Number(find(Shelf.state, COUNT_SLOT)?.toString() ?? 0);
    this.savedCount = this.count;
  }

  /** Call this before each write. */
  saveCount(): void {
    if (this.count === this.savedCount) return;
    this.savedCount = this.count;
    if (this.count > 0) this.journal.put(Shelf.state, COUNT_SLOT, Buffer.from(String(this.count)));
    else this.journal.delete(Shelf.state, COUNT_SLOT);
  }

  add(draft: Draft, countedIn: Queue[], bytes: number, change: Change): void {
    const sentAt = this.services.now();
    const turn = firstTurn(draft.timing as Timing, sentAt);
    if (!turn) return;
    const counted = { in: countedIn.map(({ name }) => name), bytes };
    const owner = draft.sender.account.quota.schedules === Infinity ? undefined : draft.sender.owner;
    const schedule = { id: this.journal.nextId(), draft, sentAt, turn, isRepeat: false, counted, owner };
    for (const queue of countedIn) queue.countScheduled(bytes, 1);
    if (owner !== undefined) this.services.usage.countSchedule(owner, 1);
    this.journal.add(Shelf.schedules, numberSlot(schedule.id), encode(schedule), 'log');
    this.setTimer(schedule);
    this.count++;
    change.showOnlyAfterFlush();
  }

  /** In the order in which they were sent, from the id `from` on. */
  async page(from: number, limit: ReadLimit): Promise<{ schedules: Schedule[]; next: number | undefined }> {
    const { entries, next } = (await this.journal.reader.page(Shelf.schedules, numberSlot(from), END, limit))();
    const schedules = entries.map(([slot, value]) => this.decode(slot, value));
    return { schedules, next: next === undefined ? undefined : (schedules.at(-1)?.id ?? numberAt(next)) + 1 };
  }

  /** Resolves with whether there was one to cancel. */
  async cancel(id: number): Promise<boolean> {
    const slot = numberSlot(id);
    const value = (await this.journal.reader.lookUp([[Shelf.schedules, slot]]))(Shelf.schedules, slot);
    if (!value) return false;
    const schedule = this.decode(slot, value);
    this.services.timers.delete(schedule.turn.dueAt, 'schedule', Shelf.schedules + slot);
    this.delete(schedule);
    return true;
  }

  private fire(schedule: Schedule): void {
    const { id, draft, sentAt, isRepeat } = schedule;
    if (!draft.isPersistent && id <= this.journal.startId) {
      this.services.counters.drop('restart');
      this.delete(schedule);
      return;
    }
    const now = this.services.now();
    const timing = draft.timing as Timing;
    // Each repeat gets the time to live that the first had, or all but the first few would be born expired.
    const isRenewed = draft.expires > 0 && (isRepeat || timing.cron);
    const due = isRenewed ? { ...draft, expires: draft.expires + Math.max(0, now - sentAt) } : draft;
    const released = this.release(due, isRepeat);
    if (released instanceof StompError) {
      this.refusals.note(`A scheduled message is due, and must wait. ${released.message}`, undefined);
      this.replace({ ...schedule, turn: { ...schedule.turn, dueAt: now + NO_ROOM_WAIT_MS } });
      return;
    }
    const turn = released === 'sent' && nextTurn(timing, schedule.turn, now);
    if (!turn) {
      this.delete(schedule);
      return;
    }
    this.uncount(schedule);
    this.replace({ ...schedule, turn, isRepeat: true, counted: undefined });
  }

  private replace(schedule: Schedule): void {
    this.journal.put(Shelf.schedules, numberSlot(schedule.id), encode(schedule));
    this.setTimer(schedule);
  }

  private uncount({ id, counted }: Schedule): void {
    for (const name of counted?.in ?? []) {
      const queue = this.queues.find(name);
      // A newer queue of that name never counted it.
      if (queue && queue.id < id) queue.countScheduled(counted?.bytes ?? 0, -1);
    }
  }

  private setTimer({ id, draft, turn, counted }: Schedule): void {
    const key = Shelf.schedules + numberSlot(id);
    const bytes = bytesOf(draft) + (counted?.in.reduce((sum, name) => sum + name.length, 0) ?? 0);
    this.services.timers.add(turn.dueAt, 'schedule', key, 'log', bytes);
  }

  private delete(schedule: Schedule): void {
    const { id, draft, owner } = schedule;
    this.uncount(schedule);
    if (owner !== undefined) this.services.usage.countSchedule(owner, -1);
    this.journal.delete(Shelf.schedules, numberSlot(id), draft.body.length + draft.lines.length);
    this.count--;
  }

  private decode(slot: string, value: Buffer): Schedule {
    // Field by field, since a spread makes objects of other shapes, which slow all that reads a draft.
    const {
      to,
      sentAt,
      turn,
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
    };
    return { id: numberAt(slot), draft, sentAt, turn, isRepeat, counted, owner };
  }
}

export function readSaved(value: Buffer): Saved & { body: Buffer } {
  const bodyAt = LENGTH_BYTES + value.readUInt32LE(0);
  const saved = JSON.parse(value.toString(undefined, LENGTH_BYTES, bodyAt)) as Saved;
  return Object.assign(saved, { body: value.subarray(bodyAt) });
}

function encode({ draft, sentAt, turn, isRepeat, counted, owner }: Schedule): Buffer {
  const { addresses, lines, priority, expires, isPersistent, isGrouped, timing, body } = draft;
  const to = addresses.map(({ full }) => full);
  const saved: Saved = {
    to,
    sentAt,
    turn,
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
