import type { Queue } from '../core/core.ts';

/** Either its consumers hold messages, or they hold none although some are ready. */
type Standstill = 'holding' | 'not-taking';

/** How long each queue's consumers have finished nothing. It compares samples, so it adds no work to a delivery. */
export class Stalls {
  private readonly samples = new WeakMap<Queue, { standstill: Standstill; dequeued: number; since: number }>();

  sample(queue: Queue, uptime: number): void {
    const standstill = standstillOf(queue);
    if (!standstill) this.samples.delete(queue);
    else if (this.since(queue) === undefined)
      this.samples.set(queue, { standstill, dequeued: queue.dequeued, since: uptime });
  }

  stalledMs(queue: Queue, uptime: number): number {
    return Math.round(uptime - (this.since(queue) ?? uptime));
  }

  private since(queue: Queue): number | undefined {
    const sample = this.samples.get(queue);
    return sample?.dequeued === queue.dequeued && sample.standstill === standstillOf(queue) ? sample.since : undefined;
  }
}

function standstillOf({
  dispatcher,
  definition,
  inFlight,
  prepared,
  ready,
  limitReached,
}: Queue): Standstill | undefined {
  if (!dispatcher) return undefined;
  // What a prepared transaction has acknowledged is with no consumer.
  if (inFlight > (prepared?.entries.size ?? 0)) return 'holding';
  return ready > 0 && !definition.isPaused && !limitReached ? 'not-taking' : undefined;
}
