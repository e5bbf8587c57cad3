import type { Lane, Queue, QueuePage } from '../destinations/queue/queue.ts';
import { slotOf } from '../destinations/queue/queued.ts';
import { LARGEST_NUMBER } from '../journal/keys.ts';

const ONE = { count: 1, bytes: 1 };
// The store still has what was consumed since the last checkpoint, which may be thousands.
const MANY = { count: 1024, bytes: 1 << 20 };

/** The first message of a lane. It stays the first until the queue's `dequeued` changes. */
interface Front {
  slot: string;
  sentAt: number;
  dequeued: number;
}

const fronts = new WeakMap<Lane, Front>();

/** How long ago the message that has been longest in a queue was sent, or null if there is none. */
export async function oldestAgeMs(queue: Queue): Promise<number | null> {
  if (queue.tally.messages === 0) return null;
  const times = await Promise.all(queue.lanes.map((lane) => frontSentAt(queue, lane))).finally(queue.hold());
  const sentAt = Math.min(...times);
  return sentAt === Infinity ? null : Math.max(0, queue.owner.services.now() - sentAt);
}

async function frontSentAt(queue: Queue, lane: Lane): Promise<number> {
  const known = fronts.get(lane);
  if (known?.dequeued === queue.dequeued) return known.sentAt;
  const end = slotOf(lane.priority, LARGEST_NUMBER);
  // Reading on from the last front spares the store a walk over all that was deleted before it.
  let from: string | undefined = known?.slot ?? slotOf(lane.priority, 0);
  for (let limit = ONE; from !== undefined; limit = MANY) {
    const { entries, next }: QueuePage = (await queue.page(from, limit, end))();
    const [first] = entries;
    if (first) {
      const sentAt = Number(first.message.header('timestamp'));
      fronts.set(lane, { slot: first.slot, sentAt, dequeued: queue.dequeued });
      return sentAt;
    }
    from = next;
  }
  return Infinity;
}
