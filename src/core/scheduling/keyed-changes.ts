import { bytesOf, type Draft } from '../messages/draft.ts';
import { scheduleKeySuffix } from './schedule-key.ts';
import type { ScheduleSummary } from './schedule-record.ts';
import { isSameCron } from './timing.ts';

type FindStored = (suffix: string) => ScheduleSummary | undefined;

/** Undefined if none of the drafts has a `schedule-key`. */
export function keyedChangesOf(
  drafts: readonly Draft[],
  stored: FindStored,
  now: () => number,
): KeyedChanges | undefined {
  return drafts.some(({ scheduleKey }) => scheduleKey) ? new KeyedChanges(drafts, stored, now()) : undefined;
}

/** What the `schedule-key` headers of one commit come to, as if its sends were applied one by one. It changes nothing. */
export class KeyedChanges {
  /** What is left to send or to schedule, in order. */
  readonly sends = new Set<Draft>();
  /** The stored schedules that are replaced or cancelled, by their place in the index of keys. */
  readonly ended = new Map<string, ScheduleSummary>();
  /** For each send that declares a stored cron again, the schedule whose next run it takes over. */
  readonly continued = new Map<Draft, ScheduleSummary>();
  /** A keyed schedule for a composite is stored once for each destination. These are the bytes of the further copies. */
  copiedBytes = 0;
  /** For each key so far, the send that now has it, or undefined once it is cancelled. */
  private readonly holders = new Map<string, Draft | undefined>();

  constructor(
    drafts: readonly Draft[],
    private readonly stored: FindStored,
    private readonly now: number,
  ) {
    for (const draft of drafts) this.add(draft);
  }

  private add(draft: Draft): void {
    const { scheduleKey, timing, addresses } = draft;
    if (!scheduleKey || !(timing || scheduleKey.isCancel)) this.sends.add(draft);
    if (!scheduleKey) return;
    for (const [index, address] of addresses.entries()) {
      const suffix = scheduleKeySuffix(scheduleKey, address);
      const running = this.end(suffix);
      if (!timing || scheduleKey.isCancel) continue;
      const part = addresses.length === 1 ? draft : { ...draft, addresses: [address] };
      if (index > 0) this.copiedBytes += bytesOf(part);
      if (running?.timing && isSameCron(running.timing, timing, this.now)) this.continued.set(part, running);
      this.holders.set(suffix, part);
      this.sends.add(part);
    }
  }

  /** Takes a key from whatever has it. Gives the stored schedule, if its runs were to go on until now. */
  private end(suffix: string): ScheduleSummary | undefined {
    const isFirstUse = !this.holders.has(suffix);
    const holder = this.holders.get(suffix);
    this.holders.set(suffix, undefined);
    if (holder) this.sends.delete(holder);
    if (!isFirstUse) return holder && this.continued.get(holder);
    const stored = this.stored(suffix);
    if (stored) this.ended.set(suffix, stored);
    return stored;
  }
}
