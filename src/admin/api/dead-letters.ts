import { createRoute, z } from '@hono/zod-openapi';
import type { Message } from '../../core/core.ts';
import { CauseTally, shapeOf } from '../causes.ts';
import type { AdminContext } from '../context.ts';
import { queueNamed } from '../inventory.ts';
import { pageOf, paging } from '../paging.ts';
import { causeOf, filter, messageFilter, originOf, subscriptionOf } from './message-content.ts';
import { readForOnePage } from './messages.ts';
import { type Api, count, epochMs, json, problems } from './router.ts';

export const DeadLetterGroup = z
  .object({
    origin: z.string().describe('Their `original-destination`; empty if they have none.'),
    subscription: z.string().describe('The name of the durable subscription that they died in, or empty.'),
    shape: z.string().describe('Their `dlqDeliveryFailureCause`, with each number and id masked as `<*>`.'),
    cause: z.string().describe('That header if it is the same in all, and otherwise `shape`. Empty if they have none.'),
    count,
    oldest: epochMs.describe('The earliest `timestamp`.'),
    newest: epochMs,
  })
  .openapi('DeadLetterGroup');
export type DeadLetterGroup = z.infer<typeof DeadLetterGroup>;

const listDeadLetters = createRoute({
  operationId: 'listDeadLetters',
  tags: ['Messages'],
  method: 'get',
  path: '/dead-letters',
  summary: "Group a queue's dead letters by origin, durable subscription and the shape of the cause",
  description: 'Each page covers the next stretch of the queue, so add up the counts of a group that is on several.',
  request: { query: z.strictObject({ ...filter, ...paging }) },
  responses: { 200: json('The groups in one stretch, largest first.', pageOf(DeadLetterGroup)), ...problems },
});

export function addDeadLetterRoute(api: Api, context: Pick<AdminContext, 'core'>): void {
  api.openapi(listDeadLetters, async (c) => {
    const { core } = context;
    const { destination, after, limit, ...filter } = c.req.valid('query');
    const matches = messageFilter(core, filter);
    const tally = new CauseTally();
    const next = await readForOnePage(core.clock, queueNamed(core, destination), { after }, ({ message }) => {
      if (!matches(message)) return true;
      const group = groupOfOne(message);
      if (tally.size === limit && !tally.has(group)) return false;
      tally.add(group);
      return true;
    });
    return c.json({ items: tally.largestFirst(), next }, 200);
  });
}

function groupOfOne(message: Message): DeadLetterGroup {
  const cause = causeOf(message);
  const sentAt = Number(message.header('timestamp'));
  const source = { origin: originOf(message), subscription: subscriptionOf(message) };
  return { ...source, shape: shapeOf(cause), cause, count: 1, oldest: sentAt, newest: sentAt };
}
