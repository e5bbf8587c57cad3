import { createRoute, z } from '@hono/zod-openapi';
import type { AdminContext } from '../context.ts';
import { queueNamed } from '../inventory.ts';
import { pageOf, paging } from '../paging.ts';
import { causeOf, originOf } from './message-content.ts';
import { readForOnePage } from './messages.ts';
import { type Api, count, destinationParameter, epochMs, json, problems } from './router.ts';

export const DeadLetterGroup = z
  .object({
    origin: z.string().describe('Their `original-destination`; empty if they have none.'),
    cause: z.string().describe('Their `dlqDeliveryFailureCause`; empty if they have none.'),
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
  summary: "Group a queue's dead letters by origin and cause",
  description: 'Each page covers the next stretch of the queue, so add up the counts of a group that is on several.',
  request: { query: z.strictObject({ destination: destinationParameter, ...paging }) },
  responses: { 200: json('The groups in one stretch, largest first.', pageOf(DeadLetterGroup)), ...problems },
});

export function addDeadLetterRoute(api: Api, context: Pick<AdminContext, 'core'>): void {
  api.openapi(listDeadLetters, async (c) => {
    const { core } = context;
    const { destination, after, limit } = c.req.valid('query');
    const groups = new Map<string, DeadLetterGroup>();
    const next = await readForOnePage(core.clock, queueNamed(core, destination), after, ({ message }) => {
      const [origin, cause, sentAt] = [originOf(message), causeOf(message), Number(message.header('timestamp'))];
      const key = `${origin.length} ${origin}${cause}`;
      const group = groups.get(key) ?? { origin, cause, count: 0, oldest: sentAt, newest: sentAt };
      if (group.count === 0 && groups.size === limit) return false;
      group.count++;
      group.oldest = Math.min(group.oldest, sentAt);
      group.newest = Math.max(group.newest, sentAt);
      groups.set(key, group);
      return true;
    });
    return c.json({ items: [...groups.values()].sort((one, other) => other.count - one.count), next }, 200);
  });
}
