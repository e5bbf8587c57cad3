import type { Address } from '../../names/address.ts';
import type { Publication, Topics } from '../../topics/topics.ts';
import type { CoreContext } from '../context.ts';
import type { Message } from '../messages/message.ts';
import type { Queue } from '../queues/queue.ts';
import type { QueueEntry } from '../queues/queue-entry.ts';

// All that one write holds is shown in one turn of the event loop, so this keeps that turn short.
const MOST_UNSHOWN = { effort: 2048, bytes: 16 << 20 };
// Showing a message is an effort of 1, and each subscriber or selector that must look at it adds this.
const LOOK_EFFORT = 1 / 32;

export type Arrival = QueueEntry | Publication;

/** Sees each message as it is shown, and takes nothing. */
export type Tap = (address: Address, message: Message) => void;

/** Where changes wait for the disk. They are shown in the order in which they were made. */
export class Stage {
  readonly taps = new Set<Tap>();
  private unshownEffort = 0;
  private unshownBytes = 0;
  private lastNumber = 0;

  constructor(
    private readonly context: CoreContext,
    private readonly topics: Topics,
  ) {}

  /** Above 1, more waits than should be shown in one turn. */
  get load(): number {
    const mostBytes = Math.min(MOST_UNSHOWN.bytes, this.context.memory.limitBytes / 8);
    return Math.max(this.unshownEffort / MOST_UNSHOWN.effort, this.unshownBytes / mostBytes);
  }

  /** For a message's id, which is thereby also its place in any topic's history. */
  nextNumber(): number {
    return ++this.lastNumber;
  }

  show(arrivals: Arrival[], bytes: number, needsFlush: boolean): void {
    const { journal } = this.context;
    let effort = 0;
    for (const arrival of arrivals) effort += 1 + LOOK_EFFORT * this.countLooks(arrival);
    this.charge(effort, bytes);
    const show = (): void => {
      this.charge(-effort, -bytes);
      for (const arrival of arrivals) this.showOne(arrival);
    };
    if (needsFlush) journal.afterFlush(show);
    else journal.inOrder(show);
  }

  /** Gives a message that need not be stored straight to a consumer, if that is where it would go at once. */
  handOver(queue: Queue, message: Message): boolean {
    if (queue.isDurable(message) || this.taps.size > 0 || !this.context.journal.isNoOneWaiting) return false;
    return queue.dispatcher?.handOver(message) === true;
  }

  private countLooks(arrival: Arrival): number {
    if ('queue' in arrival) return arrival.queue.dispatcher?.selectorCount ?? 0;
    return this.topics.countListeners(arrival.address);
  }

  private showOne(arrival: Arrival): void {
    const isQueued = 'queue' in arrival;
    if (isQueued) arrival.queue.show(arrival);
    else this.topics.publish(arrival);
    if (this.taps.size === 0 || (isQueued && arrival.queue.definition.durable)) return;
    for (const tap of this.taps) tap(isQueued ? arrival.queue.address : arrival.address, arrival.message);
  }

  private charge(effort: number, bytes: number): void {
    this.unshownEffort += effort;
    this.unshownBytes += bytes;
    this.context.memory.charge(bytes);
  }
}
