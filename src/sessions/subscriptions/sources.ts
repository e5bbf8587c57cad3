import { QuotaError } from '../../access/quota-error.ts';
import type { Queue } from '../../core/queues/queue.ts';
import type { Seat } from '../../core/queues/queue-consumer.ts';
import type { Address } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Login } from '../login.ts';
import type { Subscription } from './subscription.ts';

// So far past limits.memoryBytes, a wildcard does not wait for connections to be closed.
const MOST_OVERDRAWN_SHARE = 1 / 16;

/** The queues and topics that one subscription is attached to. */
export class Sources {
  /** The queue that stands in for its topics, if it is a durable subscription. */
  durable: Queue | undefined = undefined;
  private seats: Map<Queue, Seat> | undefined = undefined;
  private wildcardSeats = 0;
  private isOutgrown = false;
  private undo: (() => void)[] | undefined = undefined;

  constructor(private readonly subscription: Subscription) {}

  mayRead(address: Address): boolean {
    const { addressing, login } = this.subscription.session;
    return addressing.mayRead(address, (login as Login).identity);
  }

  /** A name that the user may no longer read, if there is one. */
  findBarred(): Address | undefined {
    const queues = Array.from(this.seats?.keys() ?? [], ({ address }) => address);
    return [...this.subscription.addresses, ...queues].find((address) => !this.mayRead(address));
  }

  joinAll(): void {
    if (this.subscription.hasEnded) return;
    if (this.durable) this.join(this.durable, false);
    else for (const address of this.subscription.addresses) this.attach(address);
  }

  /** Leaves the queues that a reload has put out of its wildcards' reach, by making them dead-letter queues. */
  leaveUnmatched(): void {
    const { addresses, session } = this.subscription;
    const { queues } = session.core.destinations;
    for (const [queue, seat] of this.seats ?? []) {
      const takes = (pattern: Address): boolean => pattern.covers(queue.address) && queues.mayMatch(pattern, queue);
      if (seat.isByWildcard && !addresses.some(takes)) this.lose(seat);
    }
  }

  /** Only a wildcard goes on without one of its queues. */
  lose(seat: Seat): void {
    this.leave(seat);
    if (!seat.isByWildcard) this.refuseFor(seat.queue);
  }

  onEnd(undo: () => void): void {
    this.undo ??= [];
    this.undo.push(undo);
  }

  leaveAll(): void {
    const { subscription } = this;
    for (const address of subscription.addresses)
      subscription.session.core.destinations.topics.leave(address, subscription);
    for (const seat of this.seats?.values() ?? []) this.leave(seat);
    for (const undo of this.undo ?? []) undo();
    this.seats = undefined;
  }

  private attach(address: Address): void {
    const { queues, topics } = this.subscription.session.core.destinations;
    if (address.kind === 'topic') topics.listen(address, this.subscription);
    else if (!address.isPattern) this.join(queues.openToSubscribe(address), false);
    else this.onEnd(queues.watch(address, (queue) => this.joinByWildcard(queue)));
  }

  /** Returns whether it can take more queues. */
  private joinByWildcard(queue: Queue): boolean {
    if (this.isOutgrown) return false;
    // A rule may cover the pattern and yet not the topic behind one of its queues.
    if (this.seats?.has(queue) || !this.mayRead(queue.address)) return true;
    const refusal = this.whyOutgrown();
    if (!refusal) {
      this.join(queue, true);
      return true;
    }
    const { session, id } = this.subscription;
    this.isOutgrown = true;
    // Not in the middle of the change that made the queue.
    queueMicrotask(() => session.refuse(refusal, new Map([['subscription', id]]), 'by-broker'));
    return false;
  }

  private whyOutgrown(): StompError | undefined {
    const { login, core } = this.subscription.session;
    const { user, quota } = (login as Login).account;
    const more = this.countBeyondNames(this.wildcardSeats + 1) - this.countBeyondNames(this.wildcardSeats);
    if (more > 0 && user.subscriptions + more > quota.subscriptions) return new QuotaError('subscriptions', quota);
    const { freeBytes, limitBytes } = core.memory;
    if (freeBytes >= -limitBytes * MOST_OVERDRAWN_SHARE) return undefined;
    const message = `A wildcard takes from more queues than fit in limits.memoryBytes, ${limitBytes}. Narrow it, or raise that.`;
    return new StompError('memory-full', message);
  }

  /** In the quota each wildcard counts as one already, which stands for its first queue. */
  private countBeyondNames(wildcardSeats: number): number {
    return Math.max(0, wildcardSeats - this.subscription.addresses.filter(isQueuePattern).length);
  }

  private leave(seat: Seat): void {
    if (this.seats?.delete(seat.queue)) this.count(seat, -1);
    seat.queue.leave(seat);
  }

  private count({ isByWildcard }: Seat, sign: 1 | -1): void {
    const { subscriptions, login } = this.subscription.session;
    subscriptions.seats += sign;
    if (!isByWildcard) return;
    const before = this.countBeyondNames(this.wildcardSeats);
    this.wildcardSeats += sign;
    (login as Login).account.user.subscriptions += this.countBeyondNames(this.wildcardSeats) - before;
  }

  private join(queue: Queue, isByWildcard: boolean): void {
    if (queue.definition.isDeleted) {
      this.refuseFor(queue);
      return;
    }
    const seat = this.seats?.get(queue);
    if (seat && (isByWildcard || !seat.isByWildcard)) return;
    if (seat) this.leave(seat);
    const joined = queue.join(this.subscription, isByWildcard);
    this.seats ??= new Map();
    this.seats.set(queue, joined);
    this.count(joined, 1);
  }

  private refuseFor({ name }: Queue): void {
    const error = new StompError('destination-deleted', `${quote(name)} was deleted. Connect and subscribe again.`);
    this.subscription.session.refuse(error, new Map([['subscription', this.subscription.id]]));
  }
}

export function isQueuePattern({ kind, isPattern }: Address): boolean {
  return kind === 'queue' && isPattern;
}
