import type { Clock } from './clock.ts';

const PERIOD_MS = 60_000;
const MAX_LINES_A_PERIOD = 20;

/** Allows one line a minute on each subject, and twenty in all, so that clients cannot fill the log. */
export class LogLimit {
  private readonly said = new Set<string>();
  private periodEndsAt = 0;
  private unlogged = 0;

  /** Undefined if the line must be left out. Otherwise the field that says how many were, since the last line. */
  admit(subject: string, clock: Pick<Clock, 'uptime'>): { unlogged: number | undefined } | undefined {
    const now = clock.uptime();
    if (now >= this.periodEndsAt) {
      this.said.clear();
      this.periodEndsAt = now + PERIOD_MS;
    }
    if (this.said.has(subject) || this.said.size >= MAX_LINES_A_PERIOD) {
      this.unlogged++;
      return undefined;
    }
    const unlogged = this.unlogged || undefined;
    this.said.add(subject);
    this.unlogged = 0;
    return { unlogged };
  }
}
