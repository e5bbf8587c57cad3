import { type Core, readEntries } from '../core/core.ts';
import { detachedText } from '../frames/frame.ts';
import type { Delivery, InFlight, SubscriptionInFlight } from './in-flight.ts';

const MOST_REMEMBERED = 1024;
const ABORTED_BYTES = 250;

/** What is left of a delivery that an ABORT gave back. */
export interface Aborted {
  readonly number: number;
  readonly messageId: string;
  readonly subscription: SubscriptionInFlight;
  /** Undefined for a topic's message. `failures` is its count after the ABORT. */
  readonly place: { queueName: string; suffix: string; failures: number } | undefined;
  /** Shared by all that one ABORT gave back. It is not whole once any of them has been forgotten for lack of room. */
  readonly batch: { isWhole: boolean };
}

/**
 * The latest deliveries that a connection has aborted. The Ruby gem retries by handling the same frame again and
 * acknowledging it anew, so an ACK may take one back while it still waits and no one else has had it.
 */
export class AbortedDeliveries {
  /** By delivery number, the one aborted longest ago first. */
  private readonly byNumber = new Map<number, Aborted>();
  private bytes = 0;

  constructor(
    private readonly core: Pick<Core, 'queues' | 'memory' | 'now'>,
    private readonly inFlight: Pick<InFlight, 'add' | 'numberIn'>,
  ) {}

  /** Call this with the deliveries of one ABORT, before they are given back. */
  remember(deliveries: Iterable<Delivery>): void {
    const batch = { isWhole: true };
    for (const { number, messageId, subscription, entry } of deliveries) {
      const place = entry && {
        queueName: entry.queue.name,
        suffix: entry.suffix,
        failures: entry.message.failures + 1,
      };
      const aborted = { number, messageId: detachedText(messageId), subscription, place, batch };
      this.byNumber.set(number, aborted);
      this.charge(aborted, 1);
      if (entry) entry.queue.aborted = (entry.queue.aborted ?? new Set<string>()).add(entry.suffix);
    }
    for (const oldest of this.byNumber.values()) {
      if (this.byNumber.size <= MOST_REMEMBERED && this.bytes <= this.core.memory.cacheShareBytes) break;
      oldest.batch.isWhole = false;
      this.forget(oldest);
    }
  }

  /**
   * What an ACK with this id applies to, or nothing if it names none of these. Under `ack:client` that includes the
   * earlier ones of the same ABORT. Those of other ABORTs are not being retried, and wait for their redelivery.
   */
  coveredBy(id: string, subscriptionId: string | undefined): Aborted[] {
    const number = this.inFlight.numberIn(id);
    if (number !== undefined && !this.byNumber.has(number)) return [];
    const all = [...this.byNumber.values()];
    const named = all.findLast((one) =>
      number === undefined
        ? one.messageId === id && (subscriptionId ?? one.subscription.flow.id) === one.subscription.flow.id
        : one.number === number,
    );
    if (named?.subscription.flow.options.ack !== 'client') return named ? [named] : [];
    const { subscription, batch } = named;
    if (!batch.isWhole) return [];
    const earlier = all.filter(
      (one) => one.batch === batch && one.subscription === subscription && one.number <= named.number,
    );
    return earlier.sort((one, other) => one.number - other.number);
  }

  /**
   * Reads the messages. Calling the result puts those that still wait in flight again. It gives `copy` for a topic's
   * message, which needs nothing, and undefined for one that is no longer to be had.
   */
  async read(covered: Aborted[]): Promise<() => (Delivery | 'copy' | undefined)[]> {
    const queues = covered.map(({ place }) => place && this.core.queues.find(place.queueName));
    const releases = queues.map((queue) => queue?.hold());
    const reads = await Promise.all(
      covered.map(({ place }, at) => place && queues[at] && readEntries(queues[at], [place.suffix])),
    );
    for (const release of releases) release?.();
    return () =>
      covered.map((aborted, at) => {
        const { place } = aborted;
        const isUntaken = place && queues[at]?.aborted?.has(place.suffix);
        this.forget(aborted);
        if (!place) return 'copy';
        const [entry] = reads[at]?.() ?? [];
        // Another connection's ABORT would have raised the count.
        const isUntouched = isUntaken && entry?.isWaiting && entry.message.failures === place.failures;
        if (!isUntouched || entry.queue.definition.isDeleted || entry.message.hasExpired(this.core.now))
          return undefined;
        const taken = entry.queue.takeBack(entry);
        return this.inFlight.add(aborted.subscription, taken.message, taken, aborted.number);
      });
  }

  /** For a new token or a reload, which checks the rights of running subscriptions alone. */
  forgetEndedSubscriptions(): void {
    for (const aborted of this.byNumber.values()) if (aborted.subscription.hasEnded) this.forget(aborted);
  }

  clear(): void {
    for (const aborted of this.byNumber.values()) this.forget(aborted);
  }

  private forget(aborted: Aborted): void {
    const { number, place } = aborted;
    if (!this.byNumber.delete(number)) return;
    this.charge(aborted, -1);
    if (place) this.core.queues.byName.get(place.queueName)?.aborted?.delete(place.suffix);
  }

  private charge({ subscription }: Aborted, sign: 1 | -1): void {
    const bytes = sign * (ABORTED_BYTES + subscription.flow.id.length);
    this.bytes += bytes;
    this.core.memory.caches.charge(bytes);
  }
}
