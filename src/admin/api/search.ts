// One search through all the messages that wait: the schedules first, and then each queue in the order of their names.

import { createRoute, z } from '@hono/zod-openapi';
import type { Core, Queue, QueueEntry } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import { nextTurn } from '../../runtime/clock.ts';
import type { AdminContext } from '../context.ts';
import { DESTINATION_KINDS, kindOf } from '../inventory.ts';
import { fromCursor, PAGE_BUDGET, PagePicker, pageOf, paging, toCursor } from '../paging.ts';
import { bodyBytesParameter } from './message-content.ts';
import { ListedMessage, readForOnePage, toListed } from './messages.ts';
import { type Api, count, json, problems } from './router.ts';
import { readSchedulesForOnePage, ScheduledMessage, scheduleHeaders, toScheduledMessage } from './scheduled.ts';

export const FoundMessage = z
  .discriminatedUnion('kind', [
    ScheduledMessage.extend({ kind: z.literal('scheduled') }),
    ListedMessage.extend({
      kind: z.enum(DESTINATION_KINDS).exclude(['topic']),
      destination: z.string().describe('The queue that holds it.'),
    }),
  ])
  .openapi('FoundMessage');
export type FoundMessage = z.infer<typeof FoundMessage>;

const searchMessages = createRoute({
  operationId: 'searchMessages',
  tags: ['Messages'],
  method: 'get',
  path: '/search',
  summary: 'Find messages in all schedules and queues, dead letters included',
  description: 'Each request reads the next stretch of the store, so a page may be empty before the end.',
  request: {
    query: z.strictObject({
      text: z
        .string()
        .min(1)
        .describe(
          "The whole of a message's id or of any header's value, or `name:value` or `name=value` for one header.",
        )
        .openapi({ example: 'correlation-id:order-17' }),
      bodyBytes: bodyBytesParameter(1024),
      ...paging,
    }),
  },
  responses: {
    200: json(
      'The matches in one stretch.',
      pageOf(FoundMessage).extend({ examined: count.describe('How many messages this request looked at.') }),
    ),
    ...problems,
  },
});

/** A cursor has the cursor within the schedules or a queue, and for a queue a space and its name. */
const CURSOR_FORMAT = /^[\w-]*( |$)/;
const QUEUES_AT_ONCE = 500;

export function addSearchRoute(api: Api, context: Pick<AdminContext, 'core' | 'checkServing'>): void {
  api.openapi(searchMessages, async (c) => {
    const { core } = context;
    const { after, ...query } = c.req.valid('query');
    const page = new SearchPage(core, query, () => context.checkServing(core));
    const next = await page.fill(after ? fromCursor(after, CURSOR_FORMAT) : '');
    return c.json({ items: page.items, next: next === null ? null : toCursor(next), examined: page.examined }, 200);
  });
}

/** One request's part of a search. Each read of the store is small and awaited, so clients are served in between. */
class SearchPage {
  readonly items: FoundMessage[] = [];
  examined = 0;
  private readonly matches: (id: string, headers: Headers) => boolean;
  private readonly stopAt: number;
  private taken = 0;
  private takenBytes = 0;

  constructor(
    private readonly core: Core,
    private readonly query: { text: string; bodyBytes: number; limit: number },
    private readonly checkServing: () => void,
  ) {
    this.matches = matcherOf(query.text);
    this.stopAt = core.clock.uptime() + PAGE_BUDGET.ms;
  }

  /** Gives the cursor for the rest. Schedules come first, so one that falls due meanwhile is found in its queue. */
  async fill(cursor: string): Promise<string | null> {
    const space = cursor.indexOf(' ');
    if (space >= 0) return this.addQueues(cursor.slice(space + 1), cursor.slice(0, space));
    return (await this.addSchedules(cursor)) ?? this.addQueues('', '');
  }

  private addSchedules(after: string): Promise<string | null> {
    return readSchedulesForOnePage(this.core, after, (schedule) =>
      this.offer(
        String(schedule.id),
        new Map(Object.entries(scheduleHeaders(schedule))),
        schedule.draft.body.length,
        () => this.items.push({ ...toScheduledMessage(schedule, this.query.bodyBytes), kind: 'scheduled' }),
      ),
    );
  }

  /** `after` is the cursor within the queue named `first`. */
  private async addQueues(first: string, after: string): Promise<string | null> {
    for (let from: string | undefined = first; from !== undefined; ) {
      const { names, next } = queueNamesFrom(this.core, from, QUEUES_AT_ONCE);
      for (const name of names) {
        // Finding a packed queue unpacks it, which is a change.
        this.checkServing();
        const queue = this.core.queues.find(name);
        const rest = queue && (await this.addQueue(queue, name === first ? after : ''));
        if (rest) return `${rest} ${name}`;
        if (this.isOutOfTime) return ` ${name}\0`;
      }
      from = next;
      if (from !== undefined && this.isOutOfTime) return ` ${from}`;
      await nextTurn(this.core.clock);
    }
    return null;
  }

  private async addQueue(queue: Queue, after: string): Promise<string | null> {
    const { core } = this;
    const chosen: QueueEntry[] = [];
    const rest = await readForOnePage(core.clock, queue, { after }, (entry) => {
      const { message } = entry;
      return this.offer(message.id, message.headers(), message.size, () => chosen.push(entry));
    });
    const where = { destination: queue.name, kind: kindOf(queue, core) as Exclude<FoundMessage['kind'], 'scheduled'> };
    for (const message of await toListed(core, chosen, this.query.bodyBytes)) this.items.push({ ...message, ...where });
    return rest;
  }

  /** Calls `take` if the message matches. Returns false if it matches and the page has no room for it. */
  private offer(id: string, headers: Headers, bytes: number, take: () => void): boolean {
    if (this.matches(id, headers)) {
      if (this.taken === this.query.limit || this.takenBytes > PAGE_BUDGET.bytes) return false;
      this.taken++;
      this.takenBytes += bytes;
      take();
    }
    this.examined++;
    return true;
  }

  private get isOutOfTime(): boolean {
    return this.core.clock.uptime() > this.stopAt;
  }
}

/** An id may itself have a colon or an equals sign, so text that has one is tried both ways. */
function matcherOf(text: string): (id: string, headers: Headers) => boolean {
  const [, name, value] = /^([^:=]+)[:=](.*)$/s.exec(text)?.map((part) => part.trim()) ?? [];
  return (id, headers) =>
    id === text || (name !== undefined && headers.get(name) === value) || [...headers].some(([, one]) => one === text);
}

/**
 * The sorted names of some queues that hold messages, from `from` on. `next` is where the rest begin. It does not wait,
 * so a queue cannot be missed by being packed or unpacked meanwhile.
 */
function queueNamesFrom(
  { queues }: Pick<Core, 'queues'>,
  from: string,
  count: number,
): { names: string[]; next: string | undefined } {
  const { queues: packed, next } = queues.packed.countsFrom(from, count);
  const picker = new PagePicker<string>({ rank: () => 0, name: (name) => name }, { limit: count + 1 });
  for (const list of [packed, queues.byName.values()]) {
    for (const { name, counts } of list)
      if (counts.messages > 0 && name >= from && (next === undefined || name < next)) picker.offer(name);
  }
  const { items } = picker.page();
  return { names: items.slice(0, count), next: items[count] ?? next };
}
