import { createRoute, z } from '@hono/zod-openapi';
import { bytes, count, destinationParameter, done, epochMs, json, pageOf, paging, problems } from './common.ts';

const tags = ['Messages'];

export const MAX_BODY_BYTES = 1 << 20;

const content = {
  id: z.string(),
  headers: z.record(z.string(), z.string()),
  size: count.describe('Of the whole body, in bytes.'),
  body: z.string().describe('The first `bodyBytes` of it.'),
  encoding: z.enum(['utf8', 'base64']),
  truncated: z.boolean(),
};

export const position = z.string().regex(/^0[0-9][0-9a-f]{12}$/, 'Pass the `position` of a listed message as it is');

export const Message = z
  .object({
    ...content,
    position: position.describe('Its place in this queue. Unlike `id`, it is unique there, and found with no search.'),
    state: z.enum(['ready', 'in-flight', 'delayed']),
  })
  .openapi('Message');
export type Message = z.infer<typeof Message>;

export const TailedMessage = z.object(content).openapi('TailedMessage');
export type TailedMessage = z.infer<typeof TailedMessage>;

export const ScheduledMessage = z
  .object({ ...content, destination: z.string(), dueAt: epochMs, repeats: z.boolean() })
  .openapi('ScheduledMessage');
export type ScheduledMessage = z.infer<typeof ScheduledMessage>;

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

/** Chooses among a queue's messages. All that is given must hold. */
export const filter = {
  destination: destinationParameter,
  selector: z.string().optional().describe('A JMS selector.'),
  origin: z.string().optional().describe('Only this `original-destination`.'),
  cause: z.string().optional().describe('Only this `dlqDeliveryFailureCause`.'),
};

const bodyBytes = (byDefault: number) =>
  z.coerce.number().int().min(0).max(MAX_BODY_BYTES).default(byDefault).describe('How much of each body to include.');

const oneMessage = z.strictObject({
  destination: destinationParameter,
  id: z.string().min(1).describe('The first message with this `message-id`.'),
  position: position.optional().describe('Look only there.'),
});
export type OneMessage = z.infer<typeof oneMessage>;

export const listMessages = createRoute({
  tags,
  method: 'get',
  path: '/messages',
  summary: 'Browse a queue, consuming nothing',
  request: { query: z.strictObject({ ...filter, bodyBytes: bodyBytes(1024), ...paging }) },
  responses: { 200: json('A page of messages.', pageOf(Message)), ...problems },
});

export const getMessage = createRoute({
  tags,
  method: 'get',
  path: '/message',
  summary: 'Read one message',
  request: { query: oneMessage.extend({ bodyBytes: bodyBytes(MAX_BODY_BYTES) }) },
  responses: { 200: json('The message.', Message), ...problems },
});

export const getMessageBody = createRoute({
  tags,
  method: 'get',
  path: '/message/body',
  summary: "Download one message's whole body",
  request: { query: oneMessage },
  responses: { 200: bytes('The bytes, as an attachment, whatever their `content-type`.'), ...problems },
});

export const deleteMessage = createRoute({
  tags,
  method: 'delete',
  path: '/message',
  summary: 'Delete one message',
  request: { query: oneMessage },
  responses: done,
});

export const publish = createRoute({
  tags,
  method: 'post',
  path: '/messages',
  summary: 'Publish a message',
  description:
    'As SEND, and under the same rules. Every other query parameter becomes a header, as does `Content-Type`.',
  request: { query: z.object({ destination: destinationParameter }), body: bytes('The body, of any type.', '*/*') },
  responses: done,
});

export const tail = createRoute({
  tags,
  method: 'get',
  path: '/tail',
  summary: 'Follow the messages that arrive at a destination, consuming nothing',
  request: {
    query: z.strictObject({
      destination: destinationParameter.describe('A name or a wildcard.'),
      selector: filter.selector,
      bodyBytes: bodyBytes(MAX_BODY_BYTES),
    }),
  },
  responses: {
    200: {
      description:
        'A line of JSON for each message. Blank lines keep it open. A last line with `code` says why it ends.',
      content: { 'application/x-ndjson': { schema: TailedMessage } },
    },
    ...problems,
  },
});

export const listDeadLetters = createRoute({
  tags,
  method: 'get',
  path: '/dead-letters',
  summary: "Group a queue's dead letters by origin and cause",
  description: 'Each page covers the next stretch of the queue, so add up the counts of a group that is on several.',
  request: { query: z.strictObject({ destination: destinationParameter, ...paging }) },
  responses: { 200: json('The groups in one stretch, largest first.', pageOf(DeadLetterGroup)), ...problems },
});

export const listScheduled = createRoute({
  tags,
  method: 'get',
  path: '/scheduled',
  summary: 'List scheduled messages, in the order in which they were sent',
  request: {
    query: z.strictObject({ destination: destinationParameter.optional(), bodyBytes: bodyBytes(1024), ...paging }),
  },
  responses: { 200: json('A page of scheduled messages.', pageOf(ScheduledMessage)), ...problems },
});

export const cancelScheduled = createRoute({
  tags,
  method: 'delete',
  path: '/scheduled/{id}',
  summary: 'Cancel a scheduled message, with its repeats',
  request: { params: z.object({ id: z.string() }) },
  responses: done,
});
