import type { Message } from '../../core/messages/message.ts';
import type { QueueEntry } from '../../core/queues/queue-entry.ts';
import type { Alarm } from '../../runtime/clock.ts';
import type { Delivery } from './delivery.ts';
import type { Subscription } from './subscription.ts';

const FAILURES_IN_COMPANY = 2;
const LONGEST_HOLD_MS = 30_000;

export function mustGoAlone(message: Message): boolean {
  return message.batchFailures >= FAILURES_IN_COMPANY;
}

/** Has a suspect message delivered with no others around it, so that its neighbours do not share its failures. */
export class Solitude {
  /** The suspect that is out, before whose settling nothing else is sent. */
  lone: Delivery | undefined;
  private awaited: QueueEntry | undefined;
  private hasWaitedEnough = false;
  private alarm: Alarm | undefined;

  constructor(private readonly subscription: Subscription) {}

  /** Whether the suspect may be sent now. If not, the subscription is woken when it may. */
  isQuietFor(suspect: QueueEntry): boolean {
    // The one before may have expired while it waited.
    if (suspect !== this.awaited) this.end();
    this.awaited = suspect;
    if (this.hasWaitedEnough || this.subscription.unsettled.size === 0) return true;
    this.alarm ??= this.afterHold(() => {
      this.hasWaitedEnough = true;
    });
    return false;
  }

  begin(delivery: Delivery): void {
    this.end();
    this.lone = delivery;
    this.alarm = this.afterHold(() => this.end());
  }

  end(): void {
    this.alarm?.cancel();
    this.alarm = undefined;
    this.lone = undefined;
    this.awaited = undefined;
    this.hasWaitedEnough = false;
  }

  private afterHold(task: () => void): Alarm {
    return this.subscription.session.core.clock.after(LONGEST_HOLD_MS, () => {
      task();
      this.subscription.wake();
    });
  }
}
