import type { Alarm, Clock } from '../runtime/clock.ts';
import { coalesce } from '../runtime/concurrency.ts';

const ASK_AGAIN_MS = 50;

export interface Flushable {
  flush(uptime: number): void;
}

/**
 * Writes what each socket has gathered in one turn of the event loop, and only while this broker is sure that the store
 * is still its own.
 */
export class Output {
  private due: Flushable[] = [];
  private alarm: Alarm | undefined;
  private readonly flushSoon: () => void;

  constructor(
    private readonly clock: Clock,
    readonly isAllowed: () => boolean,
  ) {
    this.flushSoon = coalesce(clock.nextTurn.bind(clock), () => this.flush());
  }

  /** Has the outbox flushed once. It must not be scheduled again before that. */
  schedule(outbox: Flushable): void {
    this.due.push(outbox);
    this.flushSoon();
  }

  stop(): void {
    this.due = [];
    this.alarm?.cancel();
  }

  private flush(): void {
    const { due } = this;
    if (due.length === 0) return;
    if (!this.isAllowed()) {
      this.alarm?.cancel();
      this.alarm = this.clock.after(ASK_AGAIN_MS, this.flushSoon);
      return;
    }
    this.due = [];
    const uptime = this.clock.uptime();
    for (const outbox of due) outbox.flush(uptime);
  }
}
