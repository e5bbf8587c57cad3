import type { Alarm, Clock } from '../runtime/clock.ts';
import type { Memory } from '../runtime/memory.ts';

const PERIOD_BYTES = 400;
/** The share of limits.memoryBytes that those who have gone may still take. */
const MEMORY_SHARE = 1 / 16;

/** A user, as the quota `memoryBytes` counts them. */
export interface Holder {
  heldBytes: number;
}

export interface GracePeriod {
  readonly bytes: number;
  readonly holder: Holder;
  readonly alarm: Alarm;
  readonly onEnd: () => void;
}

/** The waits after which a user who has gone counts as gone. If they take too much memory, the oldest end early. */
export class GracePeriods {
  /** The oldest first. */
  private readonly running = new Set<GracePeriod>();
  private bytes = 0;
  private isStopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly memory: Memory,
  ) {}

  /** `keptBytes` is what the caller keeps until `onEnd`. Gives undefined if `onEnd` has been called already. */
  start(ms: number, keptBytes: number, holder: Holder, onEnd: () => void): GracePeriod | undefined {
    if (ms === 0 || this.isStopped) return void onEnd();
    const bytes = PERIOD_BYTES + keptBytes;
    for (const oldest of this.running) {
      if (this.bytes + bytes <= this.memory.limitBytes * MEMORY_SHARE) break;
      this.end(oldest);
    }
    const period: GracePeriod = { bytes, holder, onEnd, alarm: this.clock.after(ms, () => this.end(period)) };
    this.running.add(period);
    this.charge(period, 1);
    return period;
  }

  /** For a user who is back in time. */
  cancel(period: GracePeriod): void {
    if (!this.running.delete(period)) return;
    period.alarm.cancel();
    this.charge(period, -1);
  }

  /** Leaves no timer running. */
  stop(): void {
    this.isStopped = true;
    for (const period of this.running) this.cancel(period);
  }

  private end(period: GracePeriod): void {
    this.cancel(period);
    period.onEnd();
  }

  private charge({ bytes, holder }: GracePeriod, sign: 1 | -1): void {
    this.bytes += sign * bytes;
    holder.heldBytes += sign * bytes;
    this.memory.subscriptions.charge(sign * bytes);
  }
}
