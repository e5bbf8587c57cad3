import { decodeNumber, encodeNumber, NUMBER_BYTES } from '../../journal/keys.ts';
import { type Address, parseSubscribed } from '../../names/address.ts';
import type { Message } from '../messages/message.ts';
import type { Queue } from './queue.ts';

/**
 * - `returning`: back after a failure, and held until its new count is on disk.
 * - `taken`: with a subscription, which has yet to send it.
 * - `sent`: with a client.
 * - `acknowledged`: in a transaction that is still open.
 * - `gone`: removed, or replaced by a new entry when it returned.
 */
export type QueuedState = 'waiting' | 'returning' | 'taken' | 'sent' | 'acknowledged' | 'gone';

/** A message in one queue. */
export class QueueEntry {
  state: QueuedState = 'waiting';
  /** How many windows and consumers have it in memory. */
  pins = 0;
  /** What it took in memory when it was made, so that those who hold it give back what they charged. */
  readonly memoryBytes: number;
  /** How many windows have it, and what the first of them charged. */
  windows = 0;
  cachedBytes = 0;

  constructor(
    readonly queue: Queue,
    /** Rises with each message that the store takes. */
    readonly number: number,
    readonly suffix: string,
    public message: Message,
  ) {
    this.memoryBytes = message.memoryBytes;
  }

  /** The destination whose policy it falls under. In a durable subscription that is the message's own topic. */
  get source(): Address {
    const { definition, address } = this.queue;
    if (!definition.durable) return address;
    return parseSubscribed(this.message.header('destination') as string, definition.durable.user);
  }

  get isWaiting(): boolean {
    return this.state === 'waiting' || this.state === 'returning';
  }

  get isInFlight(): boolean {
    return this.state === 'taken' || this.state === 'sent' || this.state === 'acknowledged';
  }
}

/** Suffixes sort as messages are delivered: by priority, then by age. */
export function suffixOf(priority: number, number: number): string {
  return String.fromCharCode(9 - priority) + encodeNumber(number);
}

/** The highest number that sorts before the place at which a page ended, which may be just after a suffix. */
export function numberBefore(next: string): number {
  return decodeNumber(next, 1) - (next.length > 1 + NUMBER_BYTES ? 0 : 1);
}
