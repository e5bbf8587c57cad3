import type { Quota } from '../../access/quotas.ts';
import { QuotaError } from '../../access/quotas.ts';
import type { Address } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import { VISITORS_SHARE } from '../../runtime/memory.ts';
import type { Selection } from '../../selectors/selector.ts';
import type { Uses } from '../context.ts';
import type { DurableKey } from './definition.ts';
import { durableName } from './definition.ts';
import type { Queue } from './queue.ts';
import type { Queues } from './queues.ts';
import { bindingCost, NO_COST } from './topic-bindings.ts';
import type { Usage } from './usage.ts';

/** Whose quota a new destination counts towards. */
export interface Claimant {
  readonly quota: Quota;
  readonly isVisitor: boolean;
  checkMemory(bytes: number): void;
}

/** Refuses a client's new destination when there are too many, or they take too much memory. */
export class Capacity {
  /** What the commits of prepared transactions will write. */
  reservedDiskBytes = 0;

  constructor(
    private readonly context: Uses<'journal' | 'limits' | 'memory'>,
    private readonly queues: Pick<Queues, 'has' | 'size' | 'bindings'>,
    private readonly others: readonly ReadonlyMap<string, unknown>[],
    private readonly usage: Pick<Usage, 'of'>,
  ) {}

  /** Throws if the use of this name would make one destination too many. */
  checkRoomFor(name: string, isVisitor = false): void {
    const { queues, others } = this;
    if (others.some((byName) => byName.has(name)) || queues.has(name)) return;
    const max = Math.ceil(this.context.limits.maxDestinations * (isVisitor ? VISITORS_SHARE : 1));
    if (others.reduce((count, { size }) => count + size, queues.size) < max) return;
    const message = `The broker has all the destinations that limits.maxDestinations allows${isVisitor ? ' visitors' : ''}, ${max}. Use fewer or raise it.`;
    throw new StompError('too-many-destinations', message);
  }

  /** Throws unless the queues that stay when their clients have gone may take `bytes` more. */
  checkMemoryForQueue(isVisitor: boolean, bytes: number): void {
    const { memory } = this.context;
    if (memory.queues.bytes + bytes <= memory.mostQueuesBytes * (isVisitor ? VISITORS_SHARE : 1)) return;
    const message = `Queues and durable subscriptions take all their share of limits.memoryBytes, ${memory.limitBytes}. Delete some, or raise it.`;
    throw new StompError('memory-full', message);
  }

  /** Throws unless a durable subscription may be made, or the `existing` one changed, to have these topics and this selector. */
  checkDurable(
    key: DurableKey,
    existing: Queue | undefined,
    topics: Address[],
    selection: Selection,
    claimant: Claimant,
  ): void {
    const { quota, isVisitor } = claimant;
    const { durables, bindingBytes = 0, searches = 0 } = this.usage.of(key.user) ?? {};
    if (!existing && (durables?.size ?? 0) >= quota.durableSubscriptions)
      throw new QuotaError('durableSubscriptions', quota);
    const before = existing ? this.queues.bindings.costOf(existing) : NO_COST;
    const after = bindingCost(topics, selection);
    const moreBytes = after.memoryBytes - before.memoryBytes;
    if (moreBytes > 0) {
      claimant.checkMemory(bindingBytes + moreBytes);
      this.checkMemoryForQueue(isVisitor, moreBytes);
    }
    if (after.searches > 0 && searches - before.searches + after.searches > quota.searches)
      throw new QuotaError('searches', quota);
    if (existing) return;
    this.checkRoomFor(durableName(key), isVisitor);
    this.checkDisk(0);
  }

  /** Throws unless the disk has room for `bytes` more. */
  checkDisk(bytes: number): void {
    const least = this.context.limits.minFreeDiskBytes;
    if (this.context.journal.disk.freeBytes - this.reservedDiskBytes - bytes >= least) return;
    const message = `The disk has less free than limits.minFreeDiskBytes, which is ${least}. Free some, or send later.`;
    throw new StompError('disk-full', message);
  }
}
