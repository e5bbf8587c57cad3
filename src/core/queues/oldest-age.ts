import { LARGEST_NUMBER } from '../../journal/keys.ts';
import type { PriorityLevel, Queue, QueuePage } from './queue.ts';
import { suffixOf } from './queue-order.ts';

const ONE = { count: 1, bytes: 1 };
// The store still has what was consumed since the last checkpoint, which may be thousands.
const MANY = { count: 1024, bytes: 1 << 20 };

/** The first message of a level. It stays the first until the queue's `dequeued` changes. */
interface Front {
  suffix: string;
  sentAt: number;
  dequeued: number;
}

const fronts = new WeakMap<PriorityLevel, Front>();

/** How long ago the message that has been longest in a queue was sent, or null if there is none. */
export async function oldestAgeMs(queue: Queue): Promise<number | null> {
  if (queue.counts.messages === 0) return null;
  const times = await Promise.all(queue.levels.map((level) => frontSentAt(queue, level))).finally(queue.hold());
  const sentAt = Math.min(...times);
  return sentAt === Infinity ? null : Math.max(0, queue.context.core.now() - sentAt);
}

async function frontSentAt(queue: Queue, level: PriorityLevel): Promise<number> {
  const known = fronts.get(level);
  if (known?.dequeued === queue.dequeued) return known.sentAt;
  const end = suffixOf(level.priority, LARGEST_NUMBER);
  // Reading on from the last front spares the store a walk over all that was deleted before it.
  let from: string | undefined = known?.suffix ?? suffixOf(level.priority, 0);
  for (let limit = ONE; from !== undefined; limit = MANY) {
    const { entries, next }: QueuePage = (await queue.page(from, limit, end))();
    const [first] = entries;
    if (first) {
      const sentAt = Number(first.message.header('timestamp'));
      fronts.set(level, { suffix: first.suffix, sentAt, dequeued: queue.dequeued });
      return sentAt;
    }
    from = next;
  }
  return Infinity;
}
