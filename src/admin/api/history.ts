import { createRoute, z } from '@hono/zod-openapi';
import type { HistorySummary, Message } from '../../core/core.ts';
import { type Address, parseAddress } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { AdminContext } from '../context.ts';
import { containing, fromCursor, type Order, PAGE_BUDGET, PagePicker, pageOf, paging, toCursor } from '../paging.ts';
import { forEachYielding } from '../yielding.ts';
import { asOf, Count, momentNow, numberAt } from './count.ts';
import { bodyBytesParameter, contentsOf, TailedMessage } from './message-content.ts';
import { type Api, count, done, json, problems } from './router.ts';

const tags = ['History'];

export const TopicHistory = z
  .object({
    topic: z.string(),
    messages: count.describe('For a second or two this may count some that have passed a limit.'),
    bytes: count,
    inMemory: count.describe('How many of them are not persistent.'),
  })
  .openapi('TopicHistory');
export type TopicHistory = z.infer<typeof TopicHistory>;

const listHistories = createRoute({
  operationId: 'listHistories',
  tags,
  method: 'get',
  path: '/histories',
  summary: 'List the topics that have messages in their history',
  request: {
    query: z.strictObject({
      search: z.string().optional().describe('Only names that contain this, in any case.'),
      ...paging,
    }),
  },
  responses: { 200: json('A page of histories.', pageOf(TopicHistory)), ...problems },
});

const readHistory = createRoute({
  operationId: 'readHistory',
  tags,
  method: 'get',
  path: '/history',
  summary: "Read a topic's history, the oldest message first",
  request: {
    query: z.strictObject({
      destination: z.string().describe('A topic, or a wildcard over topics.'),
      since: z.coerce.number().int().min(0).default(0).describe('Only what was sent at or after this epoch time.'),
      bodyBytes: bodyBytesParameter(1024),
      ...paging,
    }),
  },
  responses: { 200: json('A page of messages.', pageOf(TailedMessage)), ...problems },
});

const oneTopic = z.strictObject({ destination: z.string().describe('One topic.') });

const countHistory = createRoute({
  operationId: 'countHistory',
  tags,
  method: 'get',
  path: '/history/count',
  summary: "Count the messages in a topic's history, before purging it",
  request: { query: oneTopic },
  responses: { 200: json('The count.', Count), ...problems },
});

const purgeHistory = createRoute({
  operationId: 'purgeHistory',
  tags,
  method: 'delete',
  path: '/history',
  summary: "Empty a topic's history",
  description: 'A subscriber that had not seen all of it is told of a gap when it resumes.',
  request: { query: oneTopic.extend({ asOf: asOf.optional() }) },
  responses: done,
});

const BY_TOPIC: Order<HistorySummary> = { rank: () => 0, name: ({ topic }) => topic };
const NUMBER = /^\d{1,15}$/;

export function addHistoryRoutes(api: Api, context: Pick<AdminContext, 'core' | 'checkServing'>): void {
  api.openapi(listHistories, async (c) => {
    const { core } = context;
    const { search, ...pageQuery } = c.req.valid('query');
    const picker = new PagePicker(BY_TOPIC, pageQuery);
    const matches = containing(search);
    await forEachYielding(core.history.summaries(), core.clock, (summary) => {
      if (summary.messages > 0 && matches(summary.topic)) picker.offer(summary);
    });
    context.checkServing(core);
    const { items, next } = picker.page();
    return c.json({ items, next }, 200);
  });

  api.openapi(readHistory, async (c) => {
    const { core } = context;
    const { destination, since, bodyBytes, after, limit } = c.req.valid('query');
    const topic = topicAddress(destination);
    let last = after ? Number(fromCursor(after, NUMBER)) : 0;
    const reader = core.history.newReader((bytes) => core.memory.charge(bytes));
    const messages: Message[] = [];
    let hasMore = true;
    try {
      await reader.open([topic], undefined, since);
      reader.skipThrough(last);
      for (let bytes = 0; hasMore && messages.length < limit && bytes <= PAGE_BUDGET.bytes; ) {
        const batch = await reader.read();
        for (const { message, number } of batch.splice(0, limit - messages.length)) {
          if (!message.hasExpired(core.now)) messages.push(message);
          bytes += message.size;
          last = number;
        }
        hasMore = batch.length > 0 || reader.topicCount > 0;
        if (batch.length > 0) break;
      }
    } finally {
      reader.close();
    }
    const items = (await contentsOf(core, messages, bodyBytes)).flatMap((item) => item ?? []);
    return c.json({ items, next: hasMore ? toCursor(String(last)) : null }, 200);
  });

  api.openapi(countHistory, (c) => {
    const { core } = context;
    const count = core.history.countIn(oneTopicAddress(c.req.valid('query').destination));
    return c.json({ count, inFlight: 0, asOf: momentNow(core), next: null }, 200);
  });

  api.openapi(purgeHistory, async (c) => {
    const { core } = context;
    const { destination, asOf = momentNow(core) } = c.req.valid('query');
    await core.history.purge(oneTopicAddress(destination), numberAt(core, asOf));
    return c.body(null, 204);
  });
}

function oneTopicAddress(name: string): Address {
  const topic = topicAddress(name);
  if (topic.isPattern) throw new StompError('bad-destination', `${quote(topic.full)} names several topics. Name one.`);
  return topic;
}

function topicAddress(name: string): Address {
  const address = parseAddress(name);
  if (address.kind === 'topic' && !name.includes(',')) return address;
  throw new StompError('bad-destination', `${quote(name)} is not a topic. Write a name such as /topic/news.`);
}
