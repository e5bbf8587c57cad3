import type { DestinationPolicy } from '../../config/settings.ts';
import { DEFAULT_POLICY } from '../../config/settings.ts';
import { parseAddress } from '../../names/address.ts';
import type { Alarm } from '../../runtime/clock.ts';
import type { Uses } from '../context.ts';
import { dispatcherOf } from './dispatcher.ts';
import { definitionOf, hasStaleVolatile, type PackedQueue, type PackedQueues } from './packed-queues.ts';
import type { Queue } from './queue.ts';

const SWEEP_EVERY_MS = 500;
const MOST_AT_ONCE = 5000;
const PACKED_A_SWEEP = 2000;

interface QueueActions {
  /** Deletes a queue that has no more use. */
  remove(queue: Queue): void;
  unpack(name: string): void;
  /** Packs what is due, in case no write comes to do so. */
  pack(): void;
}

/**
 * Finds the queues that have no more use: the empty ones that no one subscribes to by name, and those past their
 * `idleExpiry`.
 */
export class QueueCollector {
  private readonly candidates = new Set<Queue>();
  /** How far it has got through the packed queues, which it goes through a few at a time. */
  private packedScan: Iterator<PackedQueue> | undefined;
  private alarm: Alarm | undefined;
  private isStopped = true;

  constructor(
    private readonly context: Uses<'clock' | 'now' | 'policies' | 'journal'>,
    private readonly packed: Pick<PackedQueues, 'totals' | 'startingWith'>,
    private readonly queues: QueueActions,
  ) {}

  /** Has the next sweep look at this queue. */
  consider(queue: Queue): void {
    this.candidates.add(queue);
    this.sweepIn(SWEEP_EVERY_MS);
  }

  forget(queue: Queue): void {
    this.candidates.delete(queue);
  }

  start(): void {
    this.isStopped = false;
    this.sweepIn(SWEEP_EVERY_MS);
  }

  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  private sweepIn(ms: number): void {
    if (!this.isStopped) this.alarm ??= this.context.clock.after(ms, () => this.sweep());
  }

  private sweep(): void {
    const now = this.context.now();
    let removed = 0;
    this.unpackOverdue(now);
    for (const queue of this.candidates) {
      const { idleSince, isDeleted } = queue.definition;
      const isOver = !isDeleted && !queue.prepared && (hasExpired(idleSince, queue.policy, now) || isUnused(queue));
      if (isOver) this.queues.remove(queue);
      if (isOver || isDeleted || idleSince === undefined) this.candidates.delete(queue);
      if (isOver && ++removed === MOST_AT_ONCE) break;
    }
    this.queues.pack();
    this.alarm = undefined;
    const hasMore = this.candidates.size > 0 || this.packed.totals.queues > 0;
    if (hasMore) this.sweepIn(removed === MOST_AT_ONCE ? 0 : SWEEP_EVERY_MS);
  }

  /**
   * Unpacks those that hold volatile messages of an earlier start, have expired, or have had their `idleExpiry` set or
   * removed.
   */
  private unpackOverdue(now: number): void {
    const { policies, journal } = this.context;
    this.packedScan ??= this.packed.startingWith('');
    for (let count = 0; count < PACKED_A_SWEEP && this.packedScan; count++) {
      const packed: PackedQueue | undefined = this.packedScan.next().value;
      if (!packed) {
        this.packedScan = undefined;
        return;
      }
      const { name, idleSince } = definitionOf(packed);
      const policy = policies.hasIdleExpiry ? policies.for(parseAddress(name)) : DEFAULT_POLICY;
      const isOutdated = policy.idleExpiry > 0 !== (idleSince !== undefined);
      if (isOutdated || hasExpired(idleSince, policy, now) || hasStaleVolatile(packed, journal.startId))
        this.queues.unpack(name);
    }
  }
}

function hasExpired(idleSince: number | undefined, { idleExpiry }: DestinationPolicy, now: number): boolean {
  return idleSince !== undefined && now - idleSince >= idleExpiry;
}

/** Whether it has nothing that a new queue of its name would lack, apart from consumers. */
export function isBare({ counts, scheduled, prepared, definition }: Queue): boolean {
  const { durable, isVirtual, isPaused } = definition;
  return counts.messages === 0 && !scheduled && !prepared && !durable && !isVirtual && !isPaused;
}

export function isUnused(queue: Queue): boolean {
  if (!isBare(queue)) return false;
  for (const { options } of dispatcherOf(queue)?.consumers ?? []) if (!options.isByWildcard) return false;
  return true;
}
