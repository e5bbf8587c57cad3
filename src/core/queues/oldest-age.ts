import { readPages } from './paging.ts';
import type { PriorityLevel, Queue } from './queue.ts';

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
    const sentAt = Number(first.message.header('timestamp'));
    lastFound.set(level, { position: first.position, sentAt, dequeued: queue.dequeued });
    return sentAt;
  }
  return Infinity;
}
