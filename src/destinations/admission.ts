import { QuotaError } from '../access/quota-error.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { Draft } from './draft.ts';
import { bytesOf } from './draft.ts';
import type { Message } from './message.ts';
import type { Queue } from './queue/queue.ts';
import type { Queued } from './queue/queued.ts';
import { Tally } from './queue/tally.ts';
import type { Sender } from './sender.ts';
import type { Services } from './services.ts';

// What each further copy of a message takes while it is written, besides its record.
const COPY_BYTES = 600;

/** Checks that all the messages of one commit fit, before any is stored. */
export class Admission {
  /** How each queue with a limit would stand, were all so far stored. */
  private tallies: Map<Queue, Tally> | undefined = undefined;
  private draftBytes = 0;
  private copyBytes = 0;
  private copies = 0;
  private widestFanOut = 0;
  private diskBytes = 0;
  private schedules = 0;

  constructor(
    private readonly services: Services,
    private readonly acknowledged: readonly Queued[],
  ) {}

  /** Checks the queue's `maxMessages` and `maxBytes`. */
  checkQueue(queue: Queue, message: Message): void {
    const { maxMessages, maxBytes } = queue.policy;
    if (maxMessages === 0 && maxBytes === 0) return;
    const tally = this.tallyOf(queue);
    tally.count(message, 1);
    if (maxMessages > 0 && tally.messages > maxMessages) throw full(queue, 'maxMessages', maxMessages);
    if (maxBytes > 0 && tally.bytes > maxBytes) throw full(queue, 'maxBytes', maxBytes);
  }

  /** Checks what the commit will write once it has `copies` of this draft too, whose records take `recordBytes`. */
  checkSize(draft: Draft, copies: number, recordBytes: number): void {
    this.draftBytes += bytesOf(draft);
    if (copies <= 1) return;
    this.copies += copies - 1;
    this.copyBytes += (recordBytes * (copies - 1)) / copies;
    // Each subscription is charged for one copy while it exists, so a lone broadcast fits however many there are.
    this.widestFanOut = Math.max(this.widestFanOut, copies - 1);
    const max = this.services.limits.maxTransactionBytes;
    if (this.draftBytes + this.copyBytes + COPY_BYTES * (this.copies - this.widestFanOut) <= max) return;
    const message = `With a copy for each queue and durable subscription, this would store more than limits.maxTransactionBytes, ${max}. Send fewer messages or shorter headers at a time, or raise it.`;
    throw new StompError('transaction-too-large', message);
  }

  /** Checks that the disk has room for `bytes` more. */
  checkDisk(bytes: number): void {
    this.diskBytes += bytes;
    checkFreeDisk(this.services, this.diskBytes);
  }

  /** Checks the sender's quota for one more scheduled message. */
  checkSchedule({ owner, account: { quota } }: Sender): void {
    if (quota.schedules === Infinity) return;
    const unfinished = this.services.usage.of(owner)?.schedules ?? 0;
    if (unfinished + ++this.schedules > quota.schedules) throw new QuotaError('schedules', quota);
  }

  private tallyOf(queue: Queue): Tally {
    this.tallies ??= new Map();
    let tally = this.tallies.get(queue);
    if (!tally) {
      const { messages = 0, bytes = 0 } = queue.scheduled ?? {};
      tally = new Tally(queue.tally.messages + messages, queue.tally.bytes + bytes);
      for (const entry of this.acknowledged)
        if (entry.queue === queue && entry.isInFlight) tally.count(entry.message, -1);
      this.tallies.set(queue, tally);
    }
    return tally;
  }
}

export function checkFreeDisk({ journal, limits }: Services, bytes: number): void {
  const least = limits.minFreeDiskBytes;
  if (journal.disk.freeBytes - bytes >= least) return;
  const message = `The disk has less free than limits.minFreeDiskBytes, which is ${least}. Free some, or send later.`;
  throw new StompError('disk-full', message);
}

function full({ address, definition }: Queue, limit: string, value: number): StompError {
  const what = definition.durable ? `A durable subscription to ${quote(address.full)}` : quote(address.full);
  return new StompError('destination-full', `${what} is full: its ${limit} is ${value}. Send later, or raise it.`);
}
