import type { Message } from '../message.ts';
import type { Queue } from './queue.ts';
import { Queued, slotOf } from './queued.ts';

/** A message that has skipped its queue. Its `number` keeps its place there, in case it cannot be sent after all. */
export class HandOver {
  constructor(
    readonly queue: Queue,
    readonly number: number,
    readonly message: Message,
  ) {}

  /** Puts it in its place, as taken by a consumer. Gives nothing if the queue has been deleted. */
  enqueue(): Queued | undefined {
    const { queue, number, message } = this;
    if (queue.definition.isDeleted) return undefined;
    const { journal, timers } = queue.owner.services;
    const entry = new Queued(queue, number, slotOf(message.priority, number), message);
    journal.add(queue.shelf, entry.slot, message.record, 'memory');
    if (message.expires > 0) timers.add(message.expires, 'expiry', queue.shelf + entry.slot, 'memory');
    queue.tally.count(message, 1);
    queue.volatile.count(message, 1);
    queue.owner.counted(queue);
    queue.dequeued--;
    queue.take(entry);
    // A reload may have made the whole queue one group since the hand-over.
    queue.dispatcher?.groups.rejoin(entry);
    if (number > queue.laneOf(message.priority).shownThrough) queue.show(entry);
    return entry;
  }
}
