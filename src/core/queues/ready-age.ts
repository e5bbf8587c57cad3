import { dispatcherOf } from './dispatcher.ts';
import { readPages } from './paging.ts';
import type { Queue, QueueEntry } from './queue.ts';

const ONE = { count: 1, bytes: 1 };
const MANY = { count: 1024, bytes: 1 << 20 };

/** The redelivered message that was first in line when a queue was last asked about, and since when it has been. */
const firstRedelivered = new WeakMap<Queue, { number: number; failures: number; since: number }>();

/**
 * How long the messages that a queue could deliver have waited for a consumer, or 0 if there are none. That leaves out
 * those in flight, those that wait for a retry, and those behind such a one in their group.
 */
export async function readyAgeMs(queue: Queue): Promise<number> {
  const front = queue.ready > 0 ? await frontOf(queue).finally(queue.hold()) : [];
  const now = queue.context.core.now();
  const ready = front.filter(isReady);
  const sentAt = ready.filter(isFirstAttempt).map(({ message }) => Number(message.header('timestamp')));
  const redelivered = ready.find((entry) => !isFirstAttempt(entry));
  return now - Math.min(now, firstSeenAt(queue, redelivered, now), ...sentAt);
}

/** The first messages of each priority, and those that consumers are to get next, however many others lie before them. */
async function frontOf(queue: Queue): Promise<QueueEntry[]> {
  const front: QueueEntry[] = [];
  for (const { priority } of [...queue.levels]) {
    let reads = 0;
    for await (const take of readPages(queue, MANY, { priority, firstLimit: ONE })) {
      const { entries } = take();
      front.push(...entries);
      if (++reads === 2 || entries.some((entry) => isReady(entry) && isFirstAttempt(entry))) break;
    }
  }
  return [...front, ...(dispatcherOf(queue)?.nextInLine() ?? [])];
}

function isReady(entry: QueueEntry): boolean {
  return (
    entry.isWaiting && entry.message.retryAt === 0 && entry.queue.dispatcher?.messageGroups.isNext(entry) !== false
  );
}

/** A replayed dead letter has a failure log. */
function isFirstAttempt({ message }: QueueEntry): boolean {
  return !message.isRedelivered && !message.failureLog;
}

// When a retry's wait ended is not stored, and its `timestamp` would count that wait too.
function firstSeenAt(queue: Queue, entry: QueueEntry | undefined, now: number): number {
  if (!entry) {
    firstRedelivered.delete(queue);
    return now;
  }
  const { number, message } = entry;
  const known = firstRedelivered.get(queue);
  if (known?.number === number && known.failures === message.failures) return known.since;
  firstRedelivered.set(queue, { number, failures: message.failures, since: now });
  return now;
}
