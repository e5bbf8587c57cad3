import { createRoute, z } from '@hono/zod-openapi';
import type { Core, Schedule } from '../../core/core.ts';
import { parseAddress } from '../../names/address.ts';
import { quote } from '../../runtime/errors.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { containing, fromCursor, PAGE_BUDGET, pageOf, paging, READ_LIMIT, toCursor } from '../paging.ts';
import { bodyBytesParameter, bodyOf, content, destinationOf, draftHeaders } from './message-content.ts';
import { type Api, destinationParameter, done, epochMs, json, problems } from './router.ts';

const tags = ['Messages'];

export const ScheduledMessage = z
  .object({
    ...content,
    destination: z.string(),
    dueAt: epochMs,
    repeats: z.boolean(),
    key: z.string().nullable().describe('Its `schedule-key`.'),
    visitor: z.string().nullable().describe('The visitor whose own key that is.'),
  })
  .openapi('ScheduledMessage');
export type ScheduledMessage = z.infer<typeof ScheduledMessage>;

const keyParameter = z.string().min(1).describe('Exactly this `schedule-key`.');

const listScheduled = createRoute({
  operationId: 'listScheduled',
  tags,
  method: 'get',
  path: '/scheduled',
  summary: 'List scheduled messages, in the order in which they were sent',
  request: {
    query: z.strictObject({
      destination: destinationParameter.optional(),
      key: keyParameter.optional(),
      search: z.string().optional().describe('Only those whose destination or key contains this, in any case.'),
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

const cancelScheduledByKey = createRoute({
  operationId: 'cancelScheduledByKey',
  tags,
  method: 'delete',
  path: '/scheduled',
  summary: 'Cancel the schedule that has a key on a destination',
  request: {
    query: z.strictObject({
      destination: destinationParameter,
      key: keyParameter,
      visitor: z.string().min(1).optional().describe("Needed for a visitor's own key."),
    }),
  },
  responses: done,
});

const ID = /^\d{1,14}$/;

export function addScheduledRoutes(api: Api, context: Pick<AdminContext, 'core'>): void {
  api.openapi(listScheduled, async (c) => {
    const { destination, key, search, bodyBytes, after, limit } = c.req.valid('query');
    const wanted = destination === undefined ? undefined : parseAddress(destination);
    const matches = containing(search);
    const items: ScheduledMessage[] = [];
    let bytes = 0;
    const next = await readSchedulesForOnePage(
      context.core,
      after,
      (schedule) => {
        const { addresses, lines, body, scheduleKey } = schedule.draft;
        const covered = wanted ? addresses.filter((to) => wanted.covers(to)) : addresses;
        if (!covered.some(({ full }) => matches(full) || matches(scheduleKey?.key))) return true;
        if (items.length === limit || bytes > PAGE_BUDGET.bytes) return false;
        items.push(toScheduledMessage(schedule, bodyBytes));
        bytes += lines.length + Math.min(bodyBytes, body.length);
        return true;
      },
      key,
    );
    return c.json({ items, next }, 200);
  });

  api.openapi(cancelScheduled, async (c) => {
    const { schedules: scheduled, journal } = context.core;
    const { id } = c.req.valid('param');
    if (!ID.test(id) || !(await scheduled.cancel(Number(id)))) {
      throw new HttpError(
        'not-found',
        `There is no scheduled message ${quote(id)}. It may have been delivered, or replaced by one with the same key.`,
      );
    }
    await journal.flushed();
    return c.body(null, 204);
  });

  api.openapi(cancelScheduledByKey, async (c) => {
    const { schedules, journal } = context.core;
    const { destination, key, visitor } = c.req.valid('query');
    if (!(await schedules.cancelByKey({ key, visitor }, parseAddress(destination)))) {
      const cure = "It may have been delivered. If the key is a visitor's own, name the visitor";
      throw new HttpError('not-found', `${quote(destination)} has no schedule with the key ${quote(key)}. ${cure}.`);
    }
    await journal.flushed();
    return c.body(null, 204);
  });
}

/**
 * Offers schedules to `add` until it has no room for one, or the page's time is up. Gives the cursor for the rest.
 * With a `key` it reads only those that have it.
 */
export async function readSchedulesForOnePage(
  { schedules, clock }: Pick<Core, 'schedules' | 'clock'>,
  after: string | undefined,
  add: (schedule: Schedule) => boolean,
  key?: string,
): Promise<string | null> {
  const stopAt = clock.uptime() + PAGE_BUDGET.ms;
  for (let from = after ? Number(fromCursor(after, ID)) : 0; ; ) {
    const page = await (key === undefined
      ? schedules.page(from, READ_LIMIT)
      : schedules.pageWithKey(key, from, READ_LIMIT));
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
    destination: destinationOf(draft),
    dueAt: occurrence.dueAt,
    repeats: occurrence.repeatsLeft > 0 || Boolean(draft.timing?.cron),
    key: draft.scheduleKey?.key ?? null,
    visitor: draft.scheduleKey?.visitor ?? null,
    headers: scheduleHeaders(schedule),
    ...bodyOf(draft.body, bodyBytes),
  };
}

export function scheduleHeaders({ draft, sentAt, occurrence }: Schedule): Record<string, string> {
  return {
    ...draftHeaders(draft, sentAt),
    ...(occurrence.repeatsLeft > 0 && {
      AMQ_SCHEDULED_PERIOD: String(draft.timing?.period),
      AMQ_SCHEDULED_REPEAT: String(occurrence.repeatsLeft),
    }),
  };
}
