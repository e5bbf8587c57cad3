import type { Clock } from '../runtime/clock.ts';

const REST_MS = 1;
// It tries resting once the disk has been this busy with writes that each serve so few.
const WASTEFUL = { overMs: 40, writesPerMs: 1.5, busyShare: 0.2, tasksPerWrite: 4 };
// A try lasts this long, and the next comes no sooner, even if this one is given up at once.
const TRY_MS = 1000;
const LEAST_RATE_SHARE = 0.9;

/**
 * When a write starts. A steady stream of single messages costs a flush each, where a short rest before each write
 * would halve the work. But a rest slows senders who wait for their receipts, so it goes on only while no fewer come.
 */
export class Pace {
  /** Tasks a millisecond before the resting began, or undefined while there is none. */
  private rateBefore: number | undefined;
  private nextTryAt = 0;
  private seen = { since: 0, writes: 0, tasks: 0, busyMs: 0 };

  constructor(private readonly clock: Clock) {}

  schedule(write: () => void): void {
    if (this.rateBefore === undefined) this.clock.nextTurn(write);
    else this.clock.after(REST_MS, write);
  }

  /** `tasks` had waited for the write. */
  written(tookMs: number, tasks: number): void {
    const { seen, rateBefore } = this;
    const now = this.clock.uptime();
    const ms = now - seen.since;
    seen.writes++;
    seen.tasks += tasks;
    seen.busyMs += tookMs;
    if (rateBefore === undefined) {
      if (ms < WASTEFUL.overMs) return;
      if (now >= this.nextTryAt && this.wasWasteful(ms)) {
        this.rateBefore = seen.tasks / ms;
        this.nextTryAt = now + TRY_MS;
      }
    } else {
      const expected = LEAST_RATE_SHARE * rateBefore * ms;
      // A count of independent arrivals strays by about its square root.
      if (ms < TRY_MS && seen.tasks >= expected - 4 * Math.sqrt(expected)) return;
      this.rateBefore = undefined;
    }
    this.seen = { since: now, writes: 0, tasks: 0, busyMs: 0 };
  }

  private wasWasteful(ms: number): boolean {
    const { writes, tasks, busyMs } = this.seen;
    const { writesPerMs, busyShare, tasksPerWrite } = WASTEFUL;
    return writes >= writesPerMs * ms && busyMs >= busyShare * ms && tasks <= tasksPerWrite * writes;
  }
}
