// How long a queue's messages have waited, for the metrics and the console.
import { dispatcherOf } from './dispatcher.ts';
import { readPages } from './paging.ts';
import type { PriorityLevel, Queue, QueueEntry } from './queue.ts';

const ONE = { count: 1, bytes: 1 };
// The store still has what was consumed since the last checkpoint, which may be thousands of records to skip.
const MANY = { count: 1024, bytes: 1 << 20 };

/** The first message of a priority level. It stays the first until the queue's `dequeued` changes. */
interface OldestMessage {
  position: string;
  sentAt: number;
  dequeued: number;
}

const lastFound = new WeakMap<PriorityLevel, OldestMessage>();
/** The redelivered message that was first in line when a queue was last asked about, and since when it has been. */
const firstRedelivered = new WeakMap<Queue, { number: number; failures: number; since: number }>();

/** How long ago the message that has been longest in a queue was sent, or null if there is none. */
export async function oldestAgeMs(queue: Queue): Promise<number | null> {
  if (queue.counts.messages === 0) return null;
  const sentAt = Math.min(...(await Promise.all(queue.levels.map((level) => oldestSentAt(queue, level)))));
  return sentAt === Infinity ? null : Math.max(0, queue.context.core.now() - sentAt);
}

async function oldestSentAt(queue: Queue, level: PriorityLevel): Promise<number> {
  const known = lastFound.get(level);
  if (known?.dequeued === queue.dequeued) return known.sentAt;
  // Starting at the last one found saves the store from skipping all that was deleted before it.
  for await (const take of readPages(queue, MANY, {
    priority: level.priority,
    from: known?.position,
    firstLimit: ONE,
  })) {
    const [first] = take().entries;
    if (!first) continue;
    const sentAt = sentAtOf(first);
    lastFound.set(level, { position: first.position, sentAt, dequeued: queue.dequeued });
    return sentAt;
  }
  return Infinity;
}

/**
 * How long the messages that a queue could deliver have waited for a consumer, or 0 if there are none. That leaves out
 * those in flight, those that wait for a retry, and those behind such a one in their group.
 */
export async function readyAgeMs(queue: Queue): Promise<number> {
  const front = queue.ready > 0 ? await frontOf(queue).finally(queue.hold()) : [];
  const now = queue.context.core.now();
  const ready = front.filter(isReady);
  const sentAt = ready.filter(isFirstAttempt).map(sentAtOf);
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

function sentAtOf({ message }: QueueEntry): number {
  return Number(message.header('timestamp'));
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
