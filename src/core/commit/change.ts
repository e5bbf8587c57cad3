import type { Address } from '../../names/address.ts';
import { append } from '../../runtime/append.ts';
import type { Message } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import type { Queue } from '../queues/queue.ts';
import type { QueueEntry } from '../queues/queue-entry.ts';
import type { Arrival, Stage } from './stage.ts';

/**
 * The one unit of change: a SEND, a COMMIT, a dead-letter move or a replay. Build it and `show` it with no `await`
 * between, and it is atomic. It takes effect in the journal at once, and consumers see it only after the flush.
 */
export class Change {
  private arrivals: Arrival[] | undefined = undefined;
  private needsFlush = false;
  private bytes = 0;
  private lastCounted: Message | undefined = undefined;

  constructor(private readonly stage: Stage) {}

  /** `isHandedOn` says that this change also adds the message somewhere else. */
  remove(entry: QueueEntry, isHandedOn = false): void {
    this.needsFlush ||= entry.queue.isDurable(entry.message);
    entry.queue.remove(entry, isHandedOn);
  }

  add(queue: Queue, message: Message): void {
    this.needsFlush ||= queue.isDurable(message);
    this.arrivals = append(this.arrivals, queue.add(message));
    this.count(message);
  }

  publish(address: Address, message: Message, number: number, sender?: Sender): void {
    this.arrivals = append(this.arrivals, { address, message, number, senderId: sender?.id });
    this.count(message);
  }

  /** For a change that stores something other than a message in a queue. */
  showOnlyAfterFlush(): void {
    this.needsFlush = true;
  }

  show(): void {
    if (this.arrivals) this.stage.show(this.arrivals, this.bytes, this.needsFlush);
  }

  // Copies of one message share its body.
  private count(message: Message): void {
    const isCopy = message.largeBody !== undefined && message.largeBody === this.lastCounted?.largeBody;
    this.bytes += isCopy ? message.record.length : message.memoryBytes;
    this.lastCounted = message;
  }
}
