import Denque from 'denque';
import type { Clock } from './clock.ts';

/** Spreads a flood of small tasks over turns of the event loop, so that other clients are served in between. */
export class TurnLimit {
  private readonly waiting = new Denque<() => void>();
  private left: number;

  constructor(
    private readonly clock: Pick<Clock, 'nextTurn'>,
    private readonly mostInARow: number,
  ) {
    this.left = mostInARow;
  }

  private get hasRoom(): boolean {
    return this.left > 0 && this.waiting.isEmpty();
  }

  /** Runs `task` after those given before it, which is usually at once. */
  run(task: () => void): void {
    if (this.hasRoom) {
      this.left--;
      task();
    } else if (this.waiting.push(task) === 1) {
      this.clock.nextTurn(() => this.runWaiting());
    }
  }

  /** As `run`, for a caller that does the task itself. It gives nothing to wait for if that may be at once. */
  wait(): Promise<void> | undefined {
    if (!this.hasRoom) return new Promise((resolve) => this.run(resolve));
    this.left--;
    return undefined;
  }

  private runWaiting(): void {
    for (this.left = this.mostInARow; this.left > 0 && !this.waiting.isEmpty(); this.left--) {
      // It stays in the list while it runs, so that a task which it gives waits behind it.
      this.waiting.peekFront()?.();
      this.waiting.shift();
    }
    if (!this.waiting.isEmpty()) this.clock.nextTurn(() => this.runWaiting());
  }
}
