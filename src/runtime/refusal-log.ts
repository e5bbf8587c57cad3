import type { Clock } from './clock.ts';
import type { Log } from './log.ts';

const PERIOD_MS = 60_000;
const MAX_LINES_A_PERIOD = 20;

/** Logs each distinct refusal once a minute, and at most twenty, so that clients cannot fill the log. */
export class RefusalLog {
  private readonly said = new Set<string>();
  private periodEndsAt = 0;
  private unlogged = 0;

  constructor(private readonly broker: { log: Log; clock: Clock }) {}

  note(reason: string, remoteAddress: string | undefined, details?: object): void {
    const now = this.broker.clock.uptime();
    if (now >= this.periodEndsAt) {
      this.said.clear();
      this.periodEndsAt = now + PERIOD_MS;
    }
    if (this.said.has(reason) || this.said.size >= MAX_LINES_A_PERIOD) {
      this.unlogged++;
      return;
    }
    this.said.add(reason);
    this.broker.log.warn({ reason, remoteAddress, ...details, unlogged: this.unlogged || undefined }, 'refused');
    this.unlogged = 0;
  }
}
