import type { Schedule } from '../../core/core.ts';
import { readHeaders } from '../../frames/headers.ts';
import { parseAddress } from '../../names/address.ts';
import { quote } from '../../runtime/errors.ts';
import * as routes from '../api/messages.ts';
import { STEP } from '../choice.ts';
import { bodyOf } from '../content.ts';
import type { Desk } from '../desk.ts';
import { fromCursor, PAGE_BUDGET, toCursor } from '../paging.ts';
import { HttpError } from '../refusal.ts';
import type { Api } from './router.ts';

const ID = /^(\d{1,14})$/;

export function handleScheduled(api: Api, desk: Desk): void {
  api.openapi(routes.listScheduled, async (c) => {
    const { schedules: scheduled, clock } = desk.core;
    const { destination, bodyBytes, after, limit } = c.req.valid('query');
    const wanted = destination === undefined ? undefined : parseAddress(destination);
    const stopAt = clock.uptime() + PAGE_BUDGET.ms;
    const items: routes.ScheduledMessage[] = [];
    let from: number | undefined = after ? Number(fromCursor(after, ID)[0]) : 0;
    let bytes = 0;
    do {
      const { schedules, next } = await scheduled.page(from, STEP);
      const chosen = schedules.filter(({ draft }) => !wanted || draft.addresses.some((to) => wanted.covers(to)));
      for (const schedule of chosen.splice(0, limit - items.length)) {
        items.push(describe(schedule, bodyBytes));
        bytes += schedule.draft.lines.length + Math.min(bodyBytes, schedule.draft.body.length);
      }
      from = chosen[0]?.id ?? next;
      if (chosen.length > 0) break;
    } while (from !== undefined && bytes < PAGE_BUDGET.bytes && clock.uptime() < stopAt);
    return c.json({ items, next: from === undefined ? null : toCursor(String(from)) }, 200);
  });

  api.openapi(routes.cancelScheduled, async (c) => {
    const { schedules: scheduled, journal } = desk.core;
    const { id } = c.req.valid('param');
    if (!ID.test(id) || !(await scheduled.cancel(Number(id)))) {
      throw new HttpError('not-found', `There is no scheduled message ${quote(id)}. It may have been delivered.`);
    }
    await journal.flushed();
    return c.body(null, 204);
  });
}

function describe({ id, draft, sentAt, turn }: Schedule, bodyBytes: number): routes.ScheduledMessage {
  const { addresses, lines, priority, expires, isPersistent, timing, body } = draft;
  const headers = {
    ...Object.fromEntries(readHeaders(`${lines}\n`, 0, '1.2')),
    timestamp: String(sentAt),
    expires: String(expires),
    priority: String(priority),
    persistent: String(isPersistent),
    ...(timing?.cron && { AMQ_SCHEDULED_CRON: timing.cron }),
    ...(turn.repeatsLeft > 0 && {
      AMQ_SCHEDULED_PERIOD: String(timing?.period),
      AMQ_SCHEDULED_REPEAT: String(turn.repeatsLeft),
    }),
  };
  return {
    id: String(id),
    destination: addresses.map(({ full }) => full).join(),
    dueAt: turn.dueAt,
    repeats: turn.repeatsLeft > 0 || Boolean(timing?.cron),
    headers,
    ...bodyOf(body, bodyBytes),
  };
}
