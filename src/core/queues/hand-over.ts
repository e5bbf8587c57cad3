import type { Message } from '../messages/message.ts';
import type { Queue } from './queue.ts';
import type { QueueEntry } from './queue-entry.ts';

/** A message that has skipped its queue. Its `number` keeps its place there, in case it cannot be sent after all. */
export class HandOver {
  constructor(
    readonly queue: Queue,
    readonly number: number,
    readonly message: Message,
  ) {}

  /** Puts it in its place, as taken by a consumer. Gives nothing if the queue has been deleted. */
  enqueue(): QueueEntry | undefined {
    const { queue, number, message } = this;
    if (queue.definition.isDeleted) return undefined;
    const entry = queue.add(message, number);
    queue.enqueued--;
    queue.dequeued--;
    queue.take(entry);
    // A reload may have made the whole queue one group since the hand-over.
    queue.dispatcher?.groups.rejoin(entry);
    queue.show(entry);
    return entry;
  }
}
