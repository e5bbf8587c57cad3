import { createHash } from 'node:crypto';
import type { Frame } from '../frames/frame.ts';
import { DELIVERY_HEADERS } from './translation.ts';

const REMEMBERED_MESSAGES = 20_000;

/**
 * Makes the idempotency keys of what one link delivers. A key covers the whole message and not only its id, since
 * copies of a message share an id, and some brokers count from 1 again after a restart.
 */
export class MessageKeys {
  private counts = new Map<string, number>();
  private earlierCounts = new Map<string, number>();

  constructor(private readonly sourceAddress: string) {}

  keyOf({ headers, body }: Frame): string {
    const lasting = [...headers].filter(([name]) => !DELIVERY_HEADERS.has(name));
    lasting.sort(([one], [other]) => (one < other ? -1 : 1));
    // An id and a time tell two brokers' messages apart, and stay the same when a broker moves to another address.
    const origin = headers.has('timestamp') ? '' : this.sourceAddress;
    const hash = createHash('sha256').update(JSON.stringify([origin, lasting]));
    const digest = hash.update(body).digest().toString('base64url', 0, 18);
    return `${digest}.${this.count(digest)}`;
  }

  /** A broker delivers a message once on one link, so a second that is alike in every way is another message. */
  private count(digest: string): number {
    const count = (this.counts.get(digest) ?? this.earlierCounts.get(digest) ?? 0) + 1;
    if (this.counts.size === REMEMBERED_MESSAGES) [this.earlierCounts, this.counts] = [this.counts, new Map()];
    this.counts.set(digest, count);
    return count;
  }
}
