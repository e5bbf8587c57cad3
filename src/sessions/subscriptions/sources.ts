import type { Queue } from '../../destinations/queue/queue.ts';
import type { Seat } from '../../destinations/queue/seat.ts';
import type { Address } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Login } from '../login.ts';
import type { Subscription } from './subscription.ts';

/** The queues and topics that one subscription is attached to. */
export class Sources {
  /** The queue that stands in for its topics, if it is a durable subscription. */
  durable: Queue | undefined = undefined;
  private seats: Map<Queue, Seat> | undefined = undefined;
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
    this.seats?.delete(seat.queue);
    seat.queue.leave(seat);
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
    for (const [queue, seat] of this.seats ?? []) queue.leave(seat);
    for (const undo of this.undo ?? []) undo();
    this.seats = undefined;
  }

  private attach(address: Address): void {
    const { queues, topics } = this.subscription.session.core.destinations;
    if (address.kind === 'topic') topics.listen(address, this.subscription);
    else if (!address.isPattern) this.join(queues.openToSubscribe(address), false);
    // A rule may cover the pattern and yet not the topic behind one of its queues.
    else this.onEnd(queues.watch(address, (queue) => this.mayRead(queue.address) && this.join(queue, true)));
  }

  private join(queue: Queue, isByWildcard: boolean): void {
    if (queue.definition.isDeleted) {
      this.refuseFor(queue);
      return;
    }
    const seat = this.seats?.get(queue);
    if (seat && (isByWildcard || !seat.isByWildcard)) return;
    if (seat) queue.leave(seat);
    this.seats ??= new Map();
    this.seats.set(queue, queue.join(this.subscription, isByWildcard));
  }

  private refuseFor({ name }: Queue): void {
    const error = new StompError('destination-deleted', `${quote(name)} was deleted. Connect and subscribe again.`);
    this.subscription.session.refuse(error, new Map([['subscription', this.subscription.id]]));
  }
}
