import { QuotaError } from '../../access/quotas.ts';
import { append } from '../../runtime/collections.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Uses } from '../context.ts';
import type { Draft } from '../messages/draft.ts';
import { bytesOf } from '../messages/draft.ts';
import type { Message } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import type { Capacity } from '../queues/capacity.ts';
import type { Queue, QueueEntry } from '../queues/queue.ts';
import { QueueCounts } from '../queues/queue-counts.ts';
import type { Usage } from '../queues/usage.ts';

// What each further copy of a message takes while it is written, besides its record.
const COPY_BYTES = 600;

/** Checks that all the messages of one commit fit, before any is stored. */
export class Admission {
  /** The counts that each queue with a limit would have, if all that has been checked so far were stored. */
  private counts: Map<Queue, QueueCounts> | undefined = undefined;
  private byQueue: Map<Queue, QueueEntry[]> | undefined = undefined;
  private bytes = 0;
  /** The headers and bodies that composites send to their further destinations. */
  private repeatedBytes = 0;
  private copies = 0;
  private widestFanOut = 0;
  private diskBytes = 0;
  private schedules = 0;

  constructor(
    private readonly context: Uses<'limits'>,
    private readonly capacity: Pick<Capacity, 'checkDisk'>,
    private readonly usage: Pick<Usage, 'of'>,
    private readonly acknowledged: readonly QueueEntry[],
  ) {}

  /** Checks the queue's `maxMessages` and `maxBytes`. */
  checkQueue(queue: Queue, message: Message): void {
    const { maxMessages, maxBytes } = queue.policy;
    if (maxMessages === 0 && maxBytes === 0) return;
    const counts = this.countsOf(queue);
    counts.count(message, 1);
    if (maxMessages > 0 && counts.messages > maxMessages) throw full(queue, 'maxMessages', maxMessages);
    if (maxBytes > 0 && counts.bytes > maxBytes) throw full(queue, 'maxBytes', maxBytes);
  }

  /** Checks what the commit takes once it has this draft too, with one message for each of its destinations. */
  checkDraft(draft: Draft): void {
    const further = draft.addresses.length - 1;
    this.bytes += bytesOf(draft);
    if (further <= 0) return;
    // A wildcard's subscriber gets every part at once, so one frame could otherwise have it closed as slow.
    const { account } = draft.sender;
    const bytes = further * (draft.lines.length + draft.body.length);
    this.repeatedBytes += bytes;
    if (this.repeatedBytes > account.quota.memoryBytes) throw new QuotaError('memoryBytes', account.quota);
    this.checkTotalSize();
    account.reserveBytes(bytes);
  }

  /** Checks the number of further copies of one message. That is known before the size of their records. */
  checkFanOut(further: number): void {
    this.copies += further;
    // Each subscription is charged for one copy while it exists, so a lone broadcast fits however many there are.
    this.widestFanOut = Math.max(this.widestFanOut, further);
    this.checkTotalSize();
  }

  /** Checks the records of further copies. */
  checkRecords(bytes: number): void {
    this.bytes += bytes;
    this.checkTotalSize();
  }

  /** Checks what the commit will write once it has further copies that take `bytes`. */
  checkCopies(bytes: number): void {
    this.checkTotalSize(bytes);
  }

  /** Gives back the room of a schedule that the commit ends. `isSendersOwn` says that it is in the sender's quota. */
  creditSchedule(countedIn: Queue[], bytes: number, isSendersOwn: boolean): void {
    if (isSendersOwn) this.schedules--;
    for (const queue of countedIn) {
      const counts = this.countsOf(queue);
      counts.messages--;
      counts.bytes -= bytes;
    }
  }

  /** Checks that the disk has room for `bytes` more. */
  checkDisk(bytes: number): void {
    this.diskBytes += bytes;
    this.capacity.checkDisk(this.diskBytes);
  }

  /** Checks the sender's quota for `count` more scheduled messages. */
  checkSchedules({ owner, account: { quota } }: Sender, count: number): void {
    if (quota.schedules === Infinity) return;
    const usage = this.usage.of(owner);
    const unfinished = usage ? usage.schedules + usage.preparedSchedules : 0;
    this.schedules += count;
    if (unfinished + this.schedules > quota.schedules) throw new QuotaError('schedules', quota);
  }

  private checkTotalSize(moreBytes = 0): void {
    const max = this.context.limits.maxTransactionBytes;
    if (moreBytes + this.bytes + COPY_BYTES * (this.copies - this.widestFanOut) <= max) return;
    const message = `With a copy for each destination and durable subscription, this would take more than limits.maxTransactionBytes, ${max}. Send fewer messages or shorter headers at a time, or raise it.`;
    throw new StompError('transaction-too-large', message);
  }

  private countsOf(queue: Queue): QueueCounts {
    this.counts ??= new Map();
    let counts = this.counts.get(queue);
    if (!counts) {
      const { messages = 0, bytes = 0 } = queue.scheduled ?? {};
      counts = new QueueCounts(queue.counts.messages + messages, queue.counts.bytes + bytes);
      counts.messages += queue.prepared?.reserved.messages ?? 0;
      counts.bytes += queue.prepared?.reserved.bytes ?? 0;
      for (const { message } of this.acknowledgedIn(queue)) counts.count(message, -1);
      this.counts.set(queue, counts);
    }
    return counts;
  }

  private acknowledgedIn(queue: Queue): QueueEntry[] {
    if (!this.byQueue) {
      this.byQueue = new Map();
      for (const entry of this.acknowledged)
        if (entry.isInFlight) this.byQueue.set(entry.queue, append(this.byQueue.get(entry.queue), entry));
    }
    return this.byQueue.get(queue) ?? [];
  }
}

function full({ address, definition }: Queue, limit: string, value: number): StompError {
  const what = definition.durable ? `A durable subscription to ${quote(address.full)}` : quote(address.full);
  return new StompError('destination-full', `${what} is full: its ${limit} is ${value}. Send later, or raise it.`);
}
