import type { Message } from '../messages/message.ts';

/** How much a queue holds. It is saved with each write, so that a start need not count. */
export class QueueCounts {
  constructor(
    public messages = 0,
    public bytes = 0,
    public delayed = 0,
  ) {}

  count(message: Message, sign: 1 | -1): void {
    this.messages += sign;
    this.bytes += sign * message.storedBytes;
    if (message.retryAt > 0) this.delayed += sign;
  }
}
