import { createRoute, z } from '@hono/zod-openapi';
import type { Schedule } from '../../core/core.ts';
import { readHeaders } from '../../frames/headers.ts';
import { parseAddress } from '../../names/address.ts';
import { quote } from '../../runtime/errors.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { fromCursor, PAGE_BUDGET, pageOf, paging, READ_LIMIT, toCursor } from '../paging.ts';
import { bodyBytesParameter, bodyOf, content } from './message-content.ts';
import { type Api, destinationParameter, done, epochMs, json, problems } from './router.ts';

const tags = ['Messages'];

export const ScheduledMessage = z
  .object({ ...content, destination: z.string(), dueAt: epochMs, repeats: z.boolean() })
  .openapi('ScheduledMessage');
export type ScheduledMessage = z.infer<typeof ScheduledMessage>;

const listScheduled = createRoute({
  operationId: 'listScheduled',
  tags,
  method: 'get',
  path: '/scheduled',
  summary: 'List scheduled messages, in the order in which they were sent',
  request: {
    query: z.strictObject({
      destination: destinationParameter.optional(),
      bodyBytes: bodyBytesParameter(1024),
      ...paging,
    }),
  },
  responses: { 200: json('A page of scheduled messages.', pageOf(ScheduledMessage)), ...problems },
});

const cancelScheduled = createRoute({
  operationId: 'cancelScheduled',
  tags,
  method: 'delete',
  path: '/scheduled/{id}',
  summary: 'Cancel a scheduled message, with its repeats',
  request: { params: z.object({ id: z.string() }) },
  responses: done,
});

const ID = /^\d{1,14}$/;

export function addScheduledRoutes(api: Api, context: Pick<AdminContext, 'core'>): void {
  api.openapi(listScheduled, async (c) => {
    const { schedules: scheduled, clock } = context.core;
    const { destination, bodyBytes, after, limit } = c.req.valid('query');
    const wanted = destination === undefined ? undefined : parseAddress(destination);
    const stopAt = clock.uptime() + PAGE_BUDGET.ms;
    const items: ScheduledMessage[] = [];
    let from: number | undefined = after ? Number(fromCursor(after, ID)) : 0;
    let bytes = 0;
    do {
      const { schedules, next } = await scheduled.page(from, READ_LIMIT);
      const chosen = schedules.filter(({ draft }) => !wanted || draft.addresses.some((to) => wanted.covers(to)));
      for (const schedule of chosen.splice(0, limit - items.length)) {
        items.push(toScheduledMessage(schedule, bodyBytes));
        bytes += schedule.draft.lines.length + Math.min(bodyBytes, schedule.draft.body.length);
      }
      from = chosen[0]?.id ?? next;
      if (chosen.length > 0) break;
    } while (from !== undefined && bytes < PAGE_BUDGET.bytes && clock.uptime() < stopAt);
    return c.json({ items, next: from === undefined ? null : toCursor(String(from)) }, 200);
  });

  api.openapi(cancelScheduled, async (c) => {
    const { schedules: scheduled, journal } = context.core;
    const { id } = c.req.valid('param');
    if (!ID.test(id) || !(await scheduled.cancel(Number(id)))) {
      throw new HttpError('not-found', `There is no scheduled message ${quote(id)}. It may have been delivered.`);
    }
    await journal.flushed();
    return c.body(null, 204);
  });
}

function toScheduledMessage({ id, draft, sentAt, occurrence }: Schedule, bodyBytes: number): ScheduledMessage {
  const { addresses, lines, priority, expires, isPersistent, timing, body } = draft;
  const headers = {
    ...Object.fromEntries(readHeaders(`${lines}\n`, 0, '1.2')),
    timestamp: String(sentAt),
    expires: String(expires),
    priority: String(priority),
    persistent: String(isPersistent),
    ...(timing?.cron && { AMQ_SCHEDULED_CRON: timing.cron }),
    ...(occurrence.repeatsLeft > 0 && {
      AMQ_SCHEDULED_PERIOD: String(timing?.period),
      AMQ_SCHEDULED_REPEAT: String(occurrence.repeatsLeft),
    }),
  };
  return {
    id: String(id),
    destination: addresses.map(({ full }) => full).join(),
    dueAt: occurrence.dueAt,
    repeats: occurrence.repeatsLeft > 0 || Boolean(timing?.cron),
    headers,
    ...bodyOf(body, bodyBytes),
  };
}
