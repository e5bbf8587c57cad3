import type { Clock } from './clock.ts';
import type { Log } from './log.ts';
import { LogLimit } from './log-limit.ts';

/** Logs each distinct refusal once a minute, and at most twenty, so that clients cannot fill the log. */
export class RefusalLog {
  private readonly limit = new LogLimit();

  constructor(private readonly broker: { log: Log; clock: Clock }) {}

  note(reason: string, remoteAddress: string | undefined, details?: object): void {
    const admitted = this.limit.admit(reason, this.broker.clock);
    if (admitted) this.broker.log.warn({ reason, remoteAddress, ...details, ...admitted }, 'refused');
  }
}
