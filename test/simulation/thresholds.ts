import { Queue } from '../../src/destinations/queue/queue.ts';
import type { Core } from '../../src/sessions/core.ts';

// The broker has paths that only thousands of messages open. A run is short, so it opens them early.

/** From this many messages on, a queue's new ones bypass the log. */
export function makeQueuesDeepAt(messages: number): void {
  Object.defineProperty(Queue.prototype, 'isDeep', {
    get(this: Queue) {
      return this.tally.messages >= messages;
    },
  });
}

export function checkpoint({ journal }: Core): void {
  (journal as unknown as { checkpointSoon(): void }).checkpointSoon();
}
