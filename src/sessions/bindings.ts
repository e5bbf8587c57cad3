import { QuotaError } from '../access/quotas.ts';
import { refuseSubscription } from '../connections/errors.ts';
import type { Rights } from '../connections/rights.ts';
import type { Client } from '../connections/session-port.ts';
import type { ConsumerOptions, Core, Queue, QueueConsumer } from '../core/core.ts';
import type { Address } from '../names/address.ts';
import { append } from '../runtime/collections.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { DeliveryFlow } from './delivery-flow.ts';

// Once limits.memoryBytes is exceeded by this share, a wildcard is refused at once, without waiting for shedding.
const MOST_OVERDRAWN_SHARE = 1 / 16;

export interface BindingsContext {
  readonly client: Pick<Client, 'account' | 'refuse'>;
  readonly core: Pick<Core, 'queues' | 'memory'>;
  readonly rights: Pick<Rights, 'mayRead'>;
  /** How many consumers the connection has at queues, over all its subscriptions. */
  consumerCount: number;
}

/** The queues that one subscription takes from: by name, by wildcard, or as a durable subscription. */
export class Bindings {
  private readonly consumers = new Map<Queue, QueueConsumer>();
  private readonly byName: ConsumerOptions = {
    isByWildcard: false,
    queueDeleted: (consumer) => this.queueDeleted(consumer),
  };
  private byWildcard: ConsumerOptions | undefined = undefined;
  private patterns: { pattern: Address; stopWatching: () => void }[] | undefined = undefined;
  private wildcardCount = 0;
  private isOverLimit = false;

  /** `patternCount` is how many wildcards over queues the subscription has. */
  constructor(
    private readonly flow: DeliveryFlow,
    private readonly patternCount: number,
    private readonly context: BindingsContext,
  ) {}

  get queues(): Iterable<Queue> {
    return this.consumers.keys();
  }

  addQueue(queue: Queue): void {
    this.join(queue, this.byName);
  }

  addPattern(pattern: Address): void {
    const stopWatching = this.context.core.queues.wildcards.watch(pattern, (queue) => this.joinByWildcard(queue));
    this.patterns = append(this.patterns, { pattern, stopWatching });
  }

  /** Leaves the queues that a reload has put out of its wildcards' reach, by making them dead-letter queues. */
  leaveUnmatched(): void {
    const { wildcards } = this.context.core.queues;
    for (const [queue, consumer] of this.consumers) {
      const isMatched = this.patterns?.some(
        ({ pattern }) => pattern.covers(queue.address) && wildcards.mayMatch(pattern, queue),
      );
      if (consumer.options.isByWildcard && !isMatched) this.leave(consumer);
    }
  }

  leaveAll(): void {
    for (const consumer of this.consumers.values()) this.leave(consumer);
    for (const { stopWatching } of this.patterns ?? []) stopWatching();
  }

  /** Returns whether it can take more queues. */
  private joinByWildcard(queue: Queue): boolean {
    if (this.isOverLimit) return false;
    // A rule may cover the pattern and yet not the topic behind one of its queues.
    if (this.consumers.has(queue) || !this.context.rights.mayRead(queue.address)) return true;
    const refusal = this.whyOverLimit();
    if (refusal) {
      this.isOverLimit = true;
      // Not in the middle of the commit that made the queue.
      queueMicrotask(() => this.refuse(refusal));
      return false;
    }
    this.byWildcard ??= { ...this.byName, isByWildcard: true };
    this.join(queue, this.byWildcard);
    return true;
  }

  private whyOverLimit(): StompError | undefined {
    const { client, core } = this.context;
    const { user, quota } = client.account;
    const isMore = this.wildcardCount >= this.patternCount;
    if (isMore && user.subscriptions >= quota.subscriptions) return new QuotaError('subscriptions', quota);
    const { freeBytes, limitBytes } = core.memory;
    if (freeBytes >= -limitBytes * MOST_OVERDRAWN_SHARE) return undefined;
    const message = `A wildcard takes from more queues than fit in limits.memoryBytes, ${limitBytes}. Narrow it, or raise that.`;
    return new StompError('memory-full', message);
  }

  private join(queue: Queue, options: ConsumerOptions): void {
    if (queue.definition.isDeleted) {
      this.refuse(deleted(queue));
      return;
    }
    const existing = this.consumers.get(queue);
    if (existing && !existing.options.isByWildcard) return;
    // A consumer by name replaces one by wildcard, since only that keeps an empty queue from being deleted.
    if (existing) this.leave(existing);
    const consumer = this.context.core.queues.addConsumer(queue, this.flow, options);
    this.consumers.set(queue, consumer);
    this.count(consumer, 1);
  }

  /** A wildcard goes on without the queue. A subscription that names it ends its connection. */
  private queueDeleted(consumer: QueueConsumer): void {
    this.leave(consumer);
    if (!consumer.options.isByWildcard) this.refuse(deleted(consumer.queue));
  }

  private leave(consumer: QueueConsumer): void {
    if (this.consumers.delete(consumer.queue)) this.count(consumer, -1);
    this.flow.forget(consumer);
    this.context.core.queues.removeConsumer(consumer);
  }

  private count({ options }: QueueConsumer, sign: 1 | -1): void {
    this.context.consumerCount += sign;
    if (!options.isByWildcard) return;
    // In the quota each wildcard counts as one already, which stands for its first queue.
    const counted = (): number => Math.max(0, this.wildcardCount - this.patternCount);
    const before = counted();
    this.wildcardCount += sign;
    this.context.client.account.user.subscriptions += counted() - before;
  }

  private refuse(error: StompError): void {
    refuseSubscription(this.context.client, this.flow.id, error);
  }
}

export function isQueuePattern({ kind, isPattern }: Address): boolean {
  return kind === 'queue' && isPattern;
}

function deleted({ name }: Queue): StompError {
  return new StompError('destination-deleted', `${quote(name)} was deleted. Connect and subscribe again.`);
}
