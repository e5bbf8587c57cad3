// One search through all the messages that wait: the prepared sends, the schedules, and then each queue in the order of
// their names. A message moves on in that order too, so one that is committed or falls due meanwhile is still found.

import { createRoute, z } from '@hono/zod-openapi';
import type { Core, Draft, PreparedTransaction, Queue, QueueEntry } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import { nextTurn } from '../../runtime/clock.ts';
import type { AdminContext } from '../context.ts';
import { DESTINATION_KINDS, type DestinationKind, kindOf } from '../inventory.ts';
import { fromCursor, PAGE_BUDGET, PagePicker, pageOf, paging, toCursor } from '../paging.ts';
import { bodyBytesParameter, bodyOf, content, destinationOf, draftHeaders } from './message-content.ts';
import { ListedMessage, readForOnePage, toListed } from './messages.ts';
import { type Api, count, json, problems } from './router.ts';
import { readSchedulesForOnePage, ScheduledMessage, scheduleHeaders, toScheduledMessage } from './scheduled.ts';

const PreparedSend = z.object({
  ...content,
  kind: z.literal('prepared'),
  id: z.string().describe('That of its prepared transaction. It gets one of its own when that is committed.'),
  xid: z.string(),
  index: count.describe("Its place among that transaction's sends."),
  destination: z.string(),
});

export const FoundMessage = z
  .discriminatedUnion('kind', [
    PreparedSend,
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
  summary: 'Find messages in all prepared transactions, schedules and queues, dead letters included',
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

/** A cursor is `ID.INDEX` of a prepared send, a cursor within the schedules, or one within a queue, a space and its name. */
const CURSOR_FORMAT = /^\d{1,15}\.\d{1,15}$|^[\w-]*( |$)/;
const PREPARED_SENDS_A_TURN = 1024;
const QUEUES_AT_ONCE = 500;

export function addSearchRoute(api: Api, context: Pick<AdminContext, 'core' | 'checkServing'>): void {
  api.openapi(searchMessages, async (c) => {
    const { core } = context;
    const { after, ...query } = c.req.valid('query');
    const page = new SearchPage(core, query, () => context.checkServing(core));
    const next = await page.fill(after ? fromCursor(after, CURSOR_FORMAT) : '0.0');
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

  /** Gives the cursor for the rest. */
  async fill(cursor: string): Promise<string | null> {
    const space = cursor.indexOf(' ');
    if (space >= 0) return this.addQueues(cursor.slice(space + 1), cursor.slice(0, space));
    const [id, index] = cursor.split('.');
    if (index === undefined) return (await this.addSchedules(cursor)) ?? this.addQueues('', '');
    return (await this.addPrepared(Number(id), Number(index))) ?? this.fill('');
  }

  private async addPrepared(firstId: number, firstIndex: number): Promise<string | null> {
    const { prepared, now } = this.core;
    let offered = 0;
    for (const transaction of prepared.byId.values()) {
      const { id } = transaction;
      if (id < firstId) continue;
      if (offered > 0 && this.isOutOfTime) return `${id}.0`;
      for (const [index, draft] of [...transaction.sends(now).keys()].entries()) {
        if (id === firstId && index < firstIndex) continue;
        if (!this.offerPrepared(transaction, draft, index)) return `${id}.${index}`;
        if (++offered % PREPARED_SENDS_A_TURN === 0) await nextTurn(this.core.clock);
      }
    }
    return null;
  }

  private offerPrepared(transaction: PreparedTransaction, draft: Draft, index: number): boolean {
    const { xid, preparedAt } = transaction;
    const destination = destinationOf(draft);
    const headers = draftHeaders(draft, preparedAt);
    const send = { kind: 'prepared', id: String(transaction.id), xid, index, destination, headers } as const;
    return this.offer(send.id, new Map(Object.entries({ xid, ...headers })), draft.body.length, () =>
      this.items.push({ ...send, ...bodyOf(draft.body, this.query.bodyBytes) }),
    );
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
    const where = { destination: queue.name, kind: kindOf(queue, core) as Exclude<DestinationKind, 'topic'> };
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
