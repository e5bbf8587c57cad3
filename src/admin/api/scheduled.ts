import { createRoute, z } from '@hono/zod-openapi';
import type { Core, Schedule } from '../../core/core.ts';
import { readHeaders } from '../../frames/headers.ts';
import { parseAddress } from '../../names/address.ts';
import { quote } from '../../runtime/errors.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { containing, fromCursor, PAGE_BUDGET, pageOf, paging, READ_LIMIT, toCursor } from '../paging.ts';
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
      search: z.string().optional().describe('Only those whose destination contains this, in any case.'),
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
    const { destination, search, bodyBytes, after, limit } = c.req.valid('query');
    const wanted = destination === undefined ? undefined : parseAddress(destination);
    const matches = containing(search);
    const items: ScheduledMessage[] = [];
    let bytes = 0;
    const next = await readSchedulesForOnePage(context.core, after, (schedule) => {
      const { addresses, lines, body } = schedule.draft;
      if (!addresses.some((to) => (!wanted || wanted.covers(to)) && matches(to.full))) return true;
      if (items.length === limit || bytes > PAGE_BUDGET.bytes) return false;
      items.push(toScheduledMessage(schedule, bodyBytes));
      bytes += lines.length + Math.min(bodyBytes, body.length);
      return true;
    });
    return c.json({ items, next }, 200);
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

/** Offers schedules to `add` until it has no room for one, or the page's time is up. Gives the cursor for the rest. */
export async function readSchedulesForOnePage(
  { schedules, clock }: Pick<Core, 'schedules' | 'clock'>,
  after: string | undefined,
  add: (schedule: Schedule) => boolean,
): Promise<string | null> {
  const stopAt = clock.uptime() + PAGE_BUDGET.ms;
  for (let from = after ? Number(fromCursor(after, ID)) : 0; ; ) {
    const page = await schedules.page(from, READ_LIMIT);
    const refused = page.schedules.find((schedule) => !add(schedule));
    const next = refused?.id ?? page.next;
    if (next === undefined) return null;
    if (refused || clock.uptime() > stopAt) return toCursor(String(next));
    from = next;
  }
}

export function toScheduledMessage(schedule: Schedule, bodyBytes: number): ScheduledMessage {
  const { id, draft, occurrence } = schedule;
  return {
    id: String(id),
    destination: draft.addresses.map(({ full }) => full).join(),
    dueAt: occurrence.dueAt,
    repeats: occurrence.repeatsLeft > 0 || Boolean(draft.timing?.cron),
    headers: scheduleHeaders(schedule),
    ...bodyOf(draft.body, bodyBytes),
  };
}

export function scheduleHeaders({ draft, sentAt, occurrence }: Schedule): Record<string, string> {
  const { lines, priority, expires, isPersistent, timing } = draft;
  return {
    ...Object.fromEntries(readHeaders(`${lines}\n`, '1.2')),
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
}
