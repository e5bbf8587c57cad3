import type { Core, Queue, QueueEntry, QueuePage } from '../../core/core.ts';
import * as routes from '../api/messages.ts';
import { causeOf, chooser, originOf, positionOf, STEP, suffixAt } from '../choice.ts';
import { listed } from '../content.ts';
import type { Desk } from '../desk.ts';
import { queueNamed } from '../naming.ts';
import { fromCursor, PAGE_BUDGET, toCursor } from '../paging.ts';
import type { Api } from './router.ts';

/** Reads queues a stretch at a time, so that a page comes promptly however deep the queue and however rare a match. */
export function handleBrowsing(api: Api, desk: Desk): void {
  api.openapi(routes.listMessages, async (c) => {
    const { core } = desk;
    const { destination, bodyBytes, after, limit, ...filter } = c.req.valid('query');
    const isChosen = chooser(core, filter);
    const chosen: QueueEntry[] = [];
    let bytes = 0;
    const next = await readStretch(core, queueNamed(core, destination), after, (entry) => {
      const { message } = entry;
      if (!isChosen(message)) return true;
      if (chosen.length === limit || bytes > PAGE_BUDGET.bytes) return false;
      chosen.push(entry);
      bytes += bodyBytes > 0 ? message.size : message.record.length;
      return true;
    });
    return c.json({ items: await listed(core, chosen, bodyBytes), next }, 200);
  });

  api.openapi(routes.listDeadLetters, async (c) => {
    const { core } = desk;
    const { destination, after, limit } = c.req.valid('query');
    const groups = new Map<string, routes.DeadLetterGroup>();
    const next = await readStretch(core, queueNamed(core, destination), after, ({ message }) => {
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

/** Offers entries until `take` has no room for one, or time is up. Gives the cursor for the rest. */
async function readStretch(
  core: Core,
  queue: Queue | undefined,
  after: string | undefined,
  take: (entry: QueueEntry) => boolean,
): Promise<string | null> {
  const [position = ''] = after ? fromCursor(after, /^((?:[0-9a-f]{2}){7,8})$/) : [];
  return queue ? readFrom(core, queue, suffixAt(position), take).finally(queue.hold()) : null;
}

async function readFrom(
  { clock }: Core,
  queue: Queue,
  start: string,
  take: (entry: QueueEntry) => boolean,
): Promise<string | null> {
  const stopAt = clock.uptime() + PAGE_BUDGET.ms;
  for (let from = start; ; ) {
    const page: QueuePage = (await queue.page(from, STEP))();
    const refused = page.entries.find((entry) => !take(entry));
    const next = refused?.suffix ?? page.next;
    if (next === undefined) return null;
    // That was all that the queue holds, so it is worth one more read to say that the list ends.
    const isLikelyLast = page.entries.length > 0 && page.entries.length === queue.counts.messages;
    if (refused || (clock.uptime() > stopAt && !isLikelyLast)) return toCursor(positionOf(next));
    from = next;
  }
}
