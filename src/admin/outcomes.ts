// For the API's callers, the CLI and the console, so it imports only types.
import type { Published } from './api/publish.ts';

/** What became of a message at one destination, as a sentence. */
export function outcomeText({ name, outcome, hasSubscribers }: Published['destinations'][number]): string {
  return {
    published: `Published to ${name}${hasSubscribers ? '' : ', which has no subscriber now'}.`,
    scheduled: `Scheduled for ${name}.`,
    cancelled: `No schedule has that key on ${name} now.`,
    duplicate: `Not stored: it is a duplicate, as ${name} has already had its idempotency key.`,
    dropped: `Not stored: the temporary destination ${name} has ended.`,
  }[outcome];
}
