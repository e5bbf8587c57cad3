import type { Core } from '../core/core.ts';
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
  readonly place: { queueName: string; position: string; failures: number } | undefined;
}

/**
 * The latest deliveries that a connection has aborted. The Ruby gem retries by handling the same frame again and
 * acknowledging it anew, so an ACK may take one back while it still waits and no one else has failed it.
 */
export class AbortedDeliveries {
  /** By delivery number, the one aborted longest ago first. */
  private readonly byNumber = new Map<number, Aborted>();

  constructor(
    private readonly core: Pick<Core, 'queues' | 'memory' | 'now'>,
    private readonly inFlight: Pick<InFlight, 'add' | 'numberIn'>,
  ) {}

  /** Call this before the delivery is given back. */
  remember({ number, messageId, subscription, entry }: Delivery): void {
    const place = entry && {
      queueName: entry.queue.name,
      position: entry.suffix,
      failures: entry.message.failures + 1,
    };
    this.byNumber.set(number, { number, messageId: detachedText(messageId), subscription, place });
    this.core.memory.caches.charge(ABORTED_BYTES);
    const isTooMany =
      this.byNumber.size > MOST_REMEMBERED || this.byNumber.size * ABORTED_BYTES > this.core.memory.cacheShareBytes;
    const [oldest] = isTooMany ? this.byNumber.values() : [];
    if (oldest) this.forget(oldest);
  }

  /** What an ACK with this id applies to, with the one that it names last. Empty if it names none of these. */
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
    const earlier = all.filter((one) => one.subscription === named.subscription && one.number <= named.number);
    return earlier.sort((one, other) => one.number - other.number);
  }

  /** Reads the messages. The result makes deliveries again of those that still wait, and gives undefined for the others. */
  async read(covered: Aborted[]): Promise<() => (Delivery | 'copy' | undefined)[]> {
    const queues = covered.map(({ place }) => place && this.core.queues.find(place.queueName));
    const releases = queues.map((queue) => queue?.hold());
    const reads = await Promise.all(covered.map(({ place }, at) => place && queues[at]?.entriesAt([place.position])));
    for (const release of releases) release?.();
    return () =>
      covered.map((aborted, at) => {
        this.forget(aborted);
        if (!aborted.place) return 'copy';
        const [entry] = reads[at]?.() ?? [];
        const isUntouched = entry?.isWaiting && entry.message.failures === aborted.place.failures;
        if (!isUntouched || entry.queue.definition.isDeleted || entry.message.hasExpired(this.core.now))
          return undefined;
        const taken = entry.queue.takeBack(entry);
        return this.inFlight.add(aborted.subscription, taken.message, taken, aborted.number);
      });
  }

  clear(): void {
    for (const aborted of this.byNumber.values()) this.forget(aborted);
  }

  private forget({ number }: Aborted): void {
    if (this.byNumber.delete(number)) this.core.memory.caches.charge(-ABORTED_BYTES);
  }
}
