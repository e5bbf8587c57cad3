import type { QueueEntry } from '../core/core.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import type { Delivery } from './in-flight.ts';

const SUSPECT_AFTER_BATCH_FAILURES = 2;
const LONGEST_HOLD_MS = 30_000;

/** Whether it has failed so often together with others that it may be what makes them fail. */
export function isSuspect({ message }: QueueEntry): boolean {
  return message.batchFailures >= SUSPECT_AFTER_BATCH_FAILURES;
}

/** Has a suspect message delivered with no others around it, so that its neighbours do not share its failures. */
export class PoisonIsolation {
  /** The suspect that is in flight. Nothing else is sent until it is settled. */
  isolated: Delivery | undefined;
  private awaited: QueueEntry | undefined;
  private hasWaitedEnough = false;
  private alarm: Alarm | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly flow: { readonly inFlightCount: number; wake(): void },
  ) {}

  /** Whether the suspect may be sent now. If not, the subscription is woken when it may. */
  maySend(suspect: QueueEntry): boolean {
    // The one before may have expired while it waited.
    if (suspect !== this.awaited) this.end();
    this.awaited = suspect;
    if (this.hasWaitedEnough || this.flow.inFlightCount === 0) return true;
    this.alarm ??= this.afterHold(() => {
      this.hasWaitedEnough = true;
    });
    return false;
  }

  begin(delivery: Delivery): void {
    this.end();
    this.isolated = delivery;
    this.alarm = this.afterHold(() => this.end());
  }

  end(): void {
    this.alarm?.cancel();
    this.alarm = undefined;
    this.isolated = undefined;
    this.awaited = undefined;
    this.hasWaitedEnough = false;
  }

  private afterHold(task: () => void): Alarm {
    return this.clock.after(LONGEST_HOLD_MS, () => {
      task();
      this.flow.wake();
    });
  }
}
