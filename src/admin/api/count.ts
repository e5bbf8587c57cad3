// Counting what a bulk action would take, and holding the action to that count.

import { createRoute, z } from '@hono/zod-openapi';
import type { Core, Message } from '../../core/core.ts';
import { StompError } from '../../runtime/errors.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { queueNamed } from '../inventory.ts';
import { MAX_PAGE_ITEMS, nextCursor, paging } from '../paging.ts';
import { filter, messageFilter } from './message-content.ts';
import { position, readForOnePage } from './messages.ts';
import { type Api, count, json, problems } from './router.ts';

const repeatable = (one: z.ZodString) => z.union([one, z.array(one).max(MAX_PAGE_ITEMS)]).optional();

export const asOf = z
  .string()
  .regex(/^[0-9a-z]+-\d{1,15}$/, 'Pass the `asOf` of a count as it is')
  .describe('The moment of a count. Given to an action, it leaves out every message that has arrived since.');

/** The parameters that a count and an action share, so that both choose the same messages. */
export const Choice = z.strictObject({
  ...filter,
  id: repeatable(z.string().min(1)).describe('Only this `message-id`. May be repeated.'),
  position: repeatable(position).describe('Only the message at this `position`. May be repeated.'),
  asOf: asOf.optional(),
});
export type Choice = z.infer<typeof Choice>;

export const Count = z
  .object({
    count: count.describe('The chosen messages in this stretch of the queue, whatever their state.'),
    inFlight: count.describe('How many of them are with a consumer.'),
    asOf,
    next: nextCursor,
  })
  .openapi('Count');
export type Count = z.infer<typeof Count>;

const countMessages = createRoute({
  operationId: 'countMessages',
  tags: ['Bulk actions'],
  method: 'get',
  path: '/count',
  summary: 'Count the messages that an action with the same parameters would take',
  description: 'Until `next` is null, ask again with `after` and the same `asOf`, and add up the counts.',
  request: { query: Choice.extend({ after: paging.after }) },
  responses: { 200: json('The count.', Count), ...problems },
});

export function addCountRoute(api: Api, context: Pick<AdminContext, 'core' | 'checkServing'>): void {
  api.openapi(countMessages, async (c) => {
    const { core } = context;
    const query = c.req.valid('query');
    const { destination, after, asOf = momentNow(core) } = query;
    // All that a queue holds now is known with no reading.
    if (Object.keys(query).length === 1) {
      const queue = queueNamed(core, destination);
      return c.json({ count: queue?.counts.messages ?? 0, inFlight: queue?.inFlight ?? 0, asOf, next: null }, 200);
    }
    const { matches, ...range } = readChoice(core, { ...query, asOf });
    const counted = { count: 0, inFlight: 0, asOf };
    // A message from before `asOf` cannot be read until it is on disk, and the action would find it by then.
    await core.journal.flushed();
    context.checkServing(core);
    const next = await readForOnePage(core.clock, queueNamed(core, destination), { after, ...range }, (entry) => {
      if (!matches(entry.message)) return true;
      counted.count++;
      if (entry.isInFlight) counted.inFlight++;
      return true;
    });
    return c.json({ ...counted, next }, 200);
  });
}

/** Which messages a request has chosen. `positions` and `before` are for `readPages`. */
export function readChoice(
  core: Core,
  choice: Choice,
): { matches(message: Message): boolean; positions: string[] | undefined; before: number } {
  // A script's unset variable, or a stray space, must not stand for the whole queue.
  if (choice.selector?.trim() === '') {
    throw new StompError('bad-selector', 'The selector is blank. Write one, or leave it out to choose every message.');
  }
  return {
    matches: messageFilter(core, choice),
    positions: choice.position === undefined ? undefined : [choice.position].flat(),
    before: numberAt(core, choice.asOf ?? momentNow(core)),
  };
}

/** An `asOf`. Each message is given a higher number as it enters a queue, also when it is moved or replayed. */
export function momentNow({ bootId, journal }: Core): string {
  return `${bootId}-${journal.nextId()}`;
}

/** The number that the messages from before `asOf` are under. */
export function numberAt({ bootId }: Core, asOf: string): number {
  const [countedBy, number] = asOf.split('-');
  // The store may have been restored or replaced meanwhile, and its numbers would then mean other messages.
  if (countedBy === bootId) return Number(number);
  throw new HttpError(
    'count-outdated',
    'The broker has restarted or changed its leader since the count, so nothing was done. Count again.',
  );
}
