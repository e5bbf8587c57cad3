import { quote, StompError } from '../runtime/errors.ts';
import type { Message } from './message.ts';
import type { Queue } from './queue/queue.ts';
import type { Queued } from './queue/queued.ts';
import { Tally } from './queue/tally.ts';
import type { Services } from './services.ts';

/** Checks that all the messages of one commit fit, before any is stored. */
export class Admission {
  /** How each queue with a limit would stand, were all so far stored. */
  private tallies: Map<Queue, Tally> | undefined = undefined;

  constructor(
    private readonly services: Services,
    private readonly acknowledged: readonly Queued[],
  ) {}

  admit(queue: Queue, message: Message): void {
    // A message that is not persistent needs the disk too, if no consumer is keeping up.
    if (queue.isDurable(message) || !queue.dispatcher || queue.isDeep) this.checkDisk();
    const { maxMessages, maxBytes } = queue.policy;
    if (maxMessages === 0 && maxBytes === 0) return;
    const tally = this.tallyOf(queue);
    tally.count(message, 1);
    if (maxMessages > 0 && tally.messages > maxMessages) throw full(queue, 'maxMessages', maxMessages);
    if (maxBytes > 0 && tally.bytes > maxBytes) throw full(queue, 'maxBytes', maxBytes);
  }

  checkDisk(): void {
    const least = this.services.limits.minFreeDiskBytes;
    if (this.services.journal.disk.freeBytes >= least) return;
    const message = `The disk has less free than limits.minFreeDiskBytes, which is ${least}. Free some, or send later.`;
    throw new StompError('disk-full', message);
  }

  private tallyOf(queue: Queue): Tally {
    this.tallies ??= new Map();
    let tally = this.tallies.get(queue);
    if (!tally) {
      tally = new Tally(queue.tally.messages, queue.tally.bytes);
      for (const entry of this.acknowledged)
        if (entry.queue === queue && entry.isInFlight) tally.count(entry.message, -1);
      this.tallies.set(queue, tally);
    }
    return tally;
  }
}

function full({ address, definition }: Queue, limit: string, value: number): StompError {
  const what = definition.durable ? `A durable subscription to ${quote(address.full)}` : quote(address.full);
  return new StompError('destination-full', `${what} is full: its ${limit} is ${value}. Send later, or raise it.`);
}
