import type { Alarm } from '../../runtime/clock.ts';
import type { Services } from '../services.ts';
import type { Queue } from './queue.ts';

const SWEEP_EVERY_MS = 500;
const MOST_AT_ONCE = 5000;

/** Finds the queues that have no more use: the empty ones that no one names, and those past their `idleExpiry`. */
export class Sweeper {
  private readonly suspects = new Set<Queue>();
  private alarm: Alarm | undefined;
  private isStopped = false;

  constructor(
    private readonly services: Services,
    private readonly remove: (queue: Queue) => void,
  ) {}

  suspect(queue: Queue): void {
    this.suspects.add(queue);
    this.sweepIn(SWEEP_EVERY_MS);
  }

  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  private sweepIn(ms: number): void {
    if (!this.isStopped) this.alarm ??= this.services.clock.after(ms, () => this.sweep());
  }

  private sweep(): void {
    const now = this.services.now();
    let removed = 0;
    for (const queue of this.suspects) {
      const { idleSince, isDeleted } = queue.definition;
      const hasExpired = idleSince !== undefined && now - idleSince >= queue.policy.idleExpiry;
      const isOver = !isDeleted && (hasExpired || isUnused(queue));
      if (isOver) this.remove(queue);
      if (isOver || isDeleted || idleSince === undefined) this.suspects.delete(queue);
      if (isOver && ++removed === MOST_AT_ONCE) break;
    }
    this.alarm = undefined;
    if (this.suspects.size > 0) this.sweepIn(removed === MOST_AT_ONCE ? 0 : SWEEP_EVERY_MS);
  }
}

function isUnused({ tally, definition, dispatcher }: Queue): boolean {
  if (tally.messages > 0 || definition.durable || definition.isVirtual || definition.isPaused) return false;
  for (const seat of dispatcher?.seats ?? []) if (!seat.isByWildcard) return false;
  return true;
}
