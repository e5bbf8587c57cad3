import { NO_BYTES } from '../../frames/frame.ts';
import type { Keep } from '../../journal/journal.ts';
import {
  decodeNumber,
  END,
  encodeNumber,
  KeyPrefix,
  LARGEST_NUMBER,
  NUMBER_BYTES,
  PREFIX_BYTES,
  type SplitKey,
} from '../../journal/keys.ts';
import type { Entry } from '../../journal/store.ts';
import type { Alarm, Clock } from '../../runtime/clock.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import { derivedKind } from '../records/record-kind.ts';

const KINDS = {
  expiry: 'e',
  retry: 'r',
  schedule: 's',
  idempotencyKey: 'i',
  body: 'b',
  history: 'h',
  producer: 'o',
} as const;
export type TimerKind = keyof typeof KINDS;

const BATCH = { leastCount: 16, mostCount: 1024, bytes: 1 << 20 };
const BATCH_SUBJECT_BYTES = 8 << 20;
// The wall clock may jump, so no sleep is longer than this.
const LONGEST_SLEEP_MS = 1000;

/**
 * Reads what some timers are about, and resolves with what to do for each.
 * All that the result changes is atomic with the end of that timer.
 */
export type TimerHandler = (keys: SplitKey[]) => Promise<(key: SplitKey) => void>;

/** The one index of all that is due at some time. It is on disk, and memory holds only the time of the next. */
export class Timers {
  private readonly handlers = new Map<string, TimerHandler>();
  /** No timer sorts before this suffix. */
  private from = encodeNumber(0);
  /** Follows how many were due last time, so that a trickle does not read a whole batch for each timer. */
  private readCount = BATCH.leastCount;
  private alarm: Alarm | undefined;
  /** The first expiry that was passed over for lack of disk. */
  private postponedFrom = END;
  private resumeAlarm: Alarm | undefined;
  private state: 'stopped' | 'sleeping' | 'firing' = 'stopped';

  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly clock: Clock,
    private readonly isOverloaded: () => boolean,
    private readonly prefix = KeyPrefix.timers,
  ) {}

  on(kind: TimerKind, handler: TimerHandler): void {
    this.handlers.set(KINDS[kind], handler);
  }

  /** For timers whose subject is the value under their key. */
  onValue(kind: TimerKind, fire: (key: SplitKey, value: Buffer) => void): void {
    this.on(kind, async (keys) => {
      const find = await this.journal.reader.lookUp(keys);
      return (key) => {
        const value = find(...key);
        if (value) fire(key, value);
      };
    });
  }

  start(): void {
    this.sleep();
  }

  stop(): void {
    this.state = 'stopped';
    this.alarm?.cancel();
    this.resumeAlarm?.cancel();
  }

  /** For a timer that is not set yet. `subjectBytes` keeps many large values from being read at once. */
  add(dueAt: number, kind: TimerKind, key: string, keep: Keep, subjectBytes = 0): void {
    const suffix = timerSuffix(dueAt, kind, key);
    this.commit.add(this.prefix, suffix, timerValue(subjectBytes), keep);
    this.rewindTo(suffix);
  }

  /** For a timer that may be set already. */
  put(dueAt: number, kind: TimerKind, key: string): void {
    const suffix = timerSuffix(dueAt, kind, key);
    this.commit.put(this.prefix, suffix, NO_BYTES);
    this.rewindTo(suffix);
  }

  delete(dueAt: number, kind: TimerKind, key: string): void {
    this.commit.delete(this.prefix, timerSuffix(dueAt, kind, key));
  }

  private get nextDue(): number {
    return this.from === END ? Infinity : decodeNumber(this.from);
  }

  /** Makes sure that the next read of the index starts no later than this timer. */
  private rewindTo(suffix: string): void {
    if (suffix >= this.from) return;
    this.from = suffix;
    if (this.state === 'sleeping') this.sleep();
  }

  private sleep(): void {
    this.state = 'sleeping';
    this.alarm?.cancel();
    if (this.nextDue === Infinity) return;
    const ms = Math.max(0, Math.min(this.nextDue - this.clock.now(), LONGEST_SLEEP_MS));
    this.alarm = this.clock.after(ms, () => this.journal.background(this.fireAllDue()));
  }

  private async fireAllDue(): Promise<void> {
    this.state = 'firing';
    while (this.state === 'firing' && this.nextDue <= this.clock.now()) {
      const due = await this.takeDue();
      // What a timer is about is visible only once it is flushed, and a handler finds only what is visible.
      if (due.length > 0) await this.journal.roomToMove();
      for (const [kind, handler] of this.handlers) {
        const suffixes = due.filter((suffix) => suffix[NUMBER_BYTES] === kind);
        if (suffixes.length === 0) continue;
        if (kind === KINDS.expiry && this.journal.disk.isTooFullToMove) this.postpone(suffixes[0] as string);
        else await this.fire(suffixes, handler);
      }
    }
    if (this.state === 'firing') this.sleep();
  }

  /** An expiry may write a dead letter, so on a full disk it stays in the index while the other timers go on. */
  private postpone(suffix: string): void {
    if (this.postponedFrom === END) this.resumeWhenRoom();
    if (suffix < this.postponedFrom) this.postponedFrom = suffix;
  }

  private resumeWhenRoom(): void {
    if (this.state === 'stopped') return;
    this.resumeAlarm = this.clock.after(LONGEST_SLEEP_MS, () => {
      if (this.journal.disk.isTooFullToMove) return this.resumeWhenRoom();
      this.rewindTo(this.postponedFrom);
      this.postponedFrom = END;
    });
  }

  private async takeDue(): Promise<string[]> {
    const { from } = this;
    this.from = END;
    const limit = { count: this.readCount, bytes: BATCH.bytes };
    const { entries, next } = (await this.journal.reader.page(this.prefix, from, END, limit))();
    const due = dueAmong(entries, this.clock.now());
    const mayBeMore = next !== undefined && due.length === entries.length;
    this.readCount = mayBeMore ? BATCH.mostCount : Math.min(BATCH.mostCount, BATCH.leastCount + 2 * due.length);
    const following = entries[due.length]?.[0] ?? next;
    if (following !== undefined) this.rewindTo(following);
    return due;
  }

  private async fire(suffixes: string[], handler: TimerHandler): Promise<void> {
    const keys = suffixes.map(keyIn);
    const fire = await handler(keys);
    for (const [index, key] of keys.entries()) {
      // One timer may make thousands of copies, so a batch may take several writes.
      if (index > 0 && this.isOverloaded()) await this.journal.roomToMove();
      if (this.state === 'stopped') return;
      this.commit.run(() => {
        this.commit.delete(this.prefix, suffixes[index] as string);
        fire(key);
      });
    }
  }
}

export const TIMER_RECORDS = derivedKind(KeyPrefix.timers);

/** What `Timers.add` would store, for a salvage. */
export function timerEntry(dueAt: number, kind: TimerKind, key: string, subjectBytes = 0): Entry {
  return [KeyPrefix.timers + timerSuffix(dueAt, kind, key), timerValue(subjectBytes)];
}

function timerValue(subjectBytes: number): Buffer {
  return subjectBytes > 0 ? Buffer.from(String(subjectBytes)) : NO_BYTES;
}

function timerSuffix(dueAt: number, kind: TimerKind, key: string): string {
  return encodeNumber(Math.min(dueAt, LARGEST_NUMBER)) + KINDS[kind] + key;
}

function keyIn(suffix: string): SplitKey {
  const keyAt = NUMBER_BYTES + 1;
  return [suffix.slice(keyAt, keyAt + PREFIX_BYTES), suffix.slice(keyAt + PREFIX_BYTES)];
}

function dueAmong(timers: Entry[], now: number): string[] {
  const due: string[] = [];
  let subjectBytes = 0;
  for (const [suffix, value] of timers) {
    if (decodeNumber(suffix) > now || subjectBytes > BATCH_SUBJECT_BYTES) break;
    due.push(suffix);
    if (value.length > 0) subjectBytes += Number(value.toString());
  }
  return due;
}
