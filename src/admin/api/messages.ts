import { createRoute, z } from '@hono/zod-openapi';
import {
  type Core,
  PAGE_START_FORMAT,
  POSITION_FORMAT,
  type Queue,
  type QueueEntry,
  readPages,
} from '../../core/core.ts';
import type { Clock } from '../../runtime/clock.ts';
import { quote } from '../../runtime/errors.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { queueNamed } from '../inventory.ts';
import { fromCursor, PAGE_BUDGET, pageOf, paging, READ_LIMIT, toCursor } from '../paging.ts';
import { bodyBytesParameter, content, contentsOf, filter, MAX_BODY_BYTES, messageFilter } from './message-content.ts';
import { type Api, bytes, count, destinationParameter, done, epochMs, json, problems } from './router.ts';

const tags = ['Messages'];

export const position = z.string().regex(POSITION_FORMAT, 'Pass the `position` of a listed message as it is');

export const ListedMessage = z
  .object({
    ...content,
    position: position.describe('Its place in this queue. Unlike `id`, it is unique there, and found with no search.'),
    state: z.enum(['ready', 'in-flight', 'delayed']),
    dueAt: epochMs.nullable().describe('When its wait for a retry ends, if it is delayed. Epoch milliseconds.'),
    failureCount: count.describe('How many failures it remembers, at most ten. `GET /message` has them.'),
  })
  .openapi('Message');
export type ListedMessage = z.infer<typeof ListedMessage>;

export const MessageFailure = z
  .object({
    at: epochMs,
    attempt: count.describe('The `JMSXDeliveryCount` of the delivery that failed.'),
    cause: z.string(),
    reason: z.string().describe("The first 4 KiB of a NACK's `reason`, or empty."),
    body: z.string().describe("The first 4 KiB of a NACK's body, such as a stack, or empty."),
  })
  .openapi('MessageFailure');
export type MessageFailure = z.infer<typeof MessageFailure>;

export const MessageDetail = ListedMessage.extend({
  failures: z.array(MessageFailure).describe('Its last ten, the oldest first.'),
}).openapi('MessageDetail');
export type MessageDetail = z.infer<typeof MessageDetail>;

const oneMessage = z.strictObject({
  destination: destinationParameter,
  id: z.string().min(1).describe('The first message with this `message-id`.'),
  position: position.optional().describe('Look only there.'),
});
type OneMessage = z.infer<typeof oneMessage>;

const listMessages = createRoute({
  operationId: 'listMessages',
  tags,
  method: 'get',
  path: '/messages',
  summary: 'Browse a queue, consuming nothing',
  request: { query: z.strictObject({ ...filter, bodyBytes: bodyBytesParameter(1024), ...paging }) },
  responses: { 200: json('A page of messages.', pageOf(ListedMessage)), ...problems },
});

const getMessage = createRoute({
  operationId: 'getMessage',
  tags,
  method: 'get',
  path: '/message',
  summary: 'Read one message, with its failures',
  request: { query: oneMessage.extend({ bodyBytes: bodyBytesParameter(MAX_BODY_BYTES) }) },
  responses: { 200: json('The message.', MessageDetail), ...problems },
});

const getMessageBody = createRoute({
  operationId: 'getMessageBody',
  tags,
  method: 'get',
  path: '/message/body',
  summary: "Download one message's whole body",
  request: { query: oneMessage },
  responses: { 200: bytes('The bytes, as an attachment, whatever their `content-type`.'), ...problems },
});

const deleteMessage = createRoute({
  operationId: 'deleteMessage',
  tags,
  method: 'delete',
  path: '/message',
  summary: 'Delete one message',
  request: { query: oneMessage },
  responses: done,
});

const retryMessage = createRoute({
  operationId: 'retryMessage',
  tags,
  method: 'post',
  path: '/message/retry',
  summary: "End one message's wait for its retry",
  request: { query: oneMessage },
  responses: done,
});

const IN_FLIGHT = 'A consumer holds this message. Wait for it, or pause the queue and close that connection.';

export function addMessageRoutes(api: Api, context: Pick<AdminContext, 'core' | 'checkServing'>): void {
  api.openapi(listMessages, async (c) => {
    const { core } = context;
    const { destination, bodyBytes, after, limit, ...filter } = c.req.valid('query');
    const matches = messageFilter(core, filter);
    const chosen: QueueEntry[] = [];
    let bytes = 0;
    const next = await readForOnePage(core.clock, queueNamed(core, destination), { after }, (entry) => {
      const { message } = entry;
      if (!matches(message)) return true;
      if (chosen.length === limit || bytes > PAGE_BUDGET.bytes) return false;
      chosen.push(entry);
      bytes += bodyBytes > 0 ? message.size : message.record.length;
      return true;
    });
    return c.json({ items: await toListed(core, chosen, bodyBytes), next }, 200);
  });

  api.openapi(getMessage, async (c) => {
    const query = c.req.valid('query');
    const [[message], failures] = await withEntry(context, query, (entry) =>
      Promise.all([toListed(context.core, [entry], query.bodyBytes), context.core.failures.read(entry.message)]),
    );
    if (!message) throw noSuchMessage(query);
    return c.json({ ...message, failures }, 200);
  });

  api.openapi(getMessageBody, async (c) => {
    const query = c.req.valid('query');
    const [whole] = await withEntry(context, query, ({ message }) => context.core.loadBodies([message]));
    if (!whole) throw noSuchMessage(query);
    // With its own content-type, a body could run as a page of the console's origin.
    const headers = { 'Content-Type': 'application/octet-stream', 'Content-Disposition': 'attachment' };
    return c.body(whole.payload.body as Uint8Array<ArrayBuffer>, 200, headers);
  });

  for (const route of [deleteMessage, retryMessage]) {
    api.openapi(route, async (c) => {
      await withEntry(context, c.req.valid('query'), (entry) => {
        const { redelivery, journal } = context.core;
        if (!entry.isWaiting) throw new HttpError('message-in-flight', IN_FLIGHT);
        if (route === deleteMessage) redelivery.drop(entry, 'deleted');
        else redelivery.retryNow(entry);
        return journal.flushed();
      });
      return c.body(null, 204);
    });
  }
}

/**
 * Offers entries to `add` until it has no room for one, or the page's time is up, so that a page comes promptly however
 * deep the queue and however rare a match. Gives the cursor for the rest.
 */
export async function readForOnePage(
  clock: Clock,
  queue: Queue | undefined,
  { after, ...range }: { after?: string | undefined; before?: number; positions?: string[] | undefined },
  add: (entry: QueueEntry) => boolean,
): Promise<string | null> {
  const from = after ? fromCursor(after, PAGE_START_FORMAT) : undefined;
  if (!queue) return null;
  const stopAt = clock.uptime() + PAGE_BUDGET.ms;
  for await (const take of readPages(queue, READ_LIMIT, { from, ...range })) {
    const page = take();
    const refused = page.entries.find((entry) => !add(entry));
    const next = refused?.position ?? page.next;
    if (next === undefined) break;
    // If that was all that the queue holds, one more read saves the caller a request for an empty page.
    const isLikelyLast = page.entries.length > 0 && page.entries.length === queue.counts.messages;
    if (refused || (clock.uptime() > stopAt && !isLikelyLast)) return toCursor(next);
  }
  return null;
}

/** Calls `act` as soon as the entry is found, with no wait in which a consumer could take it. */
async function withEntry<Result>(
  context: Pick<AdminContext, 'core' | 'checkServing'>,
  query: OneMessage,
  act: (entry: QueueEntry) => Promise<Result>,
): Promise<Result> {
  const { core } = context;
  const queue = queueNamed(core, query.destination);
  const positions = query.position === undefined ? undefined : [query.position];
  const pages = queue ? readPages(queue, READ_LIMIT, { positions, before: core.journal.nextId() }) : [];
  for await (const take of pages) {
    context.checkServing(core);
    const entry = take().entries.find(({ message }) => message.id === query.id);
    if (entry) return act(entry);
  }
  throw noSuchMessage(query);
}

function noSuchMessage({ destination, id }: OneMessage): HttpError {
  return new HttpError('not-found', `${quote(destination)} has no message ${quote(id)}. It may have been consumed.`);
}

/** A queue's entries as the API shows them, leaving out any that are consumed before their bodies are read. */
export async function toListed(
  core: Pick<Core, 'loadBodies'>,
  entries: QueueEntry[],
  bodyBytes: number,
): Promise<ListedMessage[]> {
  const states = entries.map(standingOf);
  const contents = await contentsOf(
    core,
    entries.map(({ message }) => message),
    bodyBytes,
  );
  return states.flatMap((state, index) => (contents[index] ? { ...contents[index], ...state } : []));
}

function standingOf({ position, isInFlight, message }: QueueEntry): Omit<ListedMessage, keyof typeof content> {
  return {
    position,
    state: isInFlight ? 'in-flight' : message.retryAt > 0 ? 'delayed' : 'ready',
    dueAt: message.retryAt || null,
    failureCount: message.failureLog?.slots.length ?? 0,
  };
}
