// How the API shows a message, and how a request chooses among messages.

import { isUtf8 } from 'node:buffer';
import { z } from '@hono/zod-openapi';
import { type Core, type Draft, isDurableName, type Message } from '../../core/core.ts';
import { readHeaders } from '../../frames/headers.ts';
import { readSelection } from '../../selectors/selector.ts';
import { shapeOf } from '../causes.ts';
import { containing } from '../paging.ts';
import { count, destinationParameter } from './router.ts';

export const MAX_BODY_BYTES = 1 << 20;

const CONTINUATION_MASK = 0b1100_0000;
const CONTINUATION = 0b1000_0000;

export const content = {
  id: z.string(),
  headers: z.record(z.string(), z.string()),
  size: count.describe('Of the whole body, in bytes.'),
  body: z.string().describe('The first `bodyBytes` of it.'),
  encoding: z.enum(['utf8', 'base64']),
  truncated: z.boolean(),
};

export const TailedMessage = z.object(content).openapi('TailedMessage');
export type TailedMessage = z.infer<typeof TailedMessage>;

/** The parameters that choose among a queue's messages. A message must match all that are given. */
export const filter = {
  destination: destinationParameter,
  selector: z.string().optional().describe('A JMS selector.'),
  delayed: z.literal('true').optional().describe('Only those that wait for a retry.'),
  origin: z.string().optional().describe('Only this `original-destination`.'),
  subscription: z.string().optional().describe('Only dead letters of this durable subscription; if empty, of none.'),
  cause: z.string().optional().describe('Only this `dlqDeliveryFailureCause`, or those with this `shape`.'),
  search: z.string().optional().describe('Only those whose origin, subscription or cause contains this, in any case.'),
};

export const bodyBytesParameter = (byDefault: number) =>
  z.coerce.number().int().min(0).max(MAX_BODY_BYTES).default(byDefault).describe('How much of each body to include.');

interface Filter {
  selector?: string | undefined;
  delayed?: 'true' | undefined;
  origin?: string | undefined;
  subscription?: string | undefined;
  cause?: string | undefined;
  search?: string | undefined;
  id?: string | string[] | undefined;
}

export const originOf = (message: Message): string => message.header('original-destination') ?? '';
export const subscriptionOf = ({ origin }: Message): string => (isDurableName(origin) ? origin : '');
export const causeOf = (message: Message): string => message.header('dlqDeliveryFailureCause') ?? '';

export function messageFilter(
  { limits }: Pick<Core, 'limits'>,
  { selector, delayed, origin, subscription, cause, search, id }: Filter,
): (message: Message) => boolean {
  const { selects } = readSelection(selector, limits.maxSelectorBytes);
  const ids = id === undefined ? undefined : new Set([id].flat());
  const isFound = containing(search);
  return (message) =>
    (!ids || ids.has(message.id)) &&
    (!delayed || message.retryAt > 0) &&
    (origin === undefined || originOf(message) === origin) &&
    (subscription === undefined || subscriptionOf(message) === subscription) &&
    (cause === undefined || causeOf(message) === cause || shapeOf(causeOf(message)) === cause) &&
    (!search || [originOf(message), subscriptionOf(message), causeOf(message)].some(isFound)) &&
    selects(message);
}

/** Each message as the API shows it, or undefined where its body has gone from the store. */
export async function contentsOf(
  core: Pick<Core, 'loadBodies'>,
  messages: Message[],
  bodyBytes: number,
): Promise<(TailedMessage | undefined)[]> {
  const loaded = bodyBytes > 0 ? await core.loadBodies(messages) : messages;
  return loaded.map((message) => {
    if (!message) return undefined;
    const headers = message.headers().set('JMSXDeliveryCount', String(message.failures + 1));
    if (message.isRedelivered) headers.set('redelivered', 'true');
    const body = bodyOf(message.payload.body, bodyBytes, message.bodyBytes);
    return { id: message.id, headers: Object.fromEntries(headers), ...body };
  });
}

/** The headers of a send that is no message yet, because it is scheduled or prepared. */
export function draftHeaders(draft: Draft, sentAt: number): Record<string, string> {
  const { lines, priority, expires, isPersistent, timing, scheduleKey } = draft;
  return {
    ...Object.fromEntries(readHeaders(`${lines}\n`, '1.2')),
    timestamp: String(sentAt),
    expires: String(expires),
    priority: String(priority),
    persistent: String(isPersistent),
    ...(timing?.cron && { AMQ_SCHEDULED_CRON: timing.cron }),
    ...(timing?.timezone && { 'schedule-timezone': timing.timezone }),
    ...(scheduleKey && { 'schedule-key': scheduleKey.key }),
  };
}

export const destinationOf = ({ addresses }: Draft): string => addresses.map(({ full }) => full).join();

/** The first `maxBytes` of a body, as text if they are UTF-8. */
export function bodyOf(bytes: Buffer, maxBytes: number, size = bytes.length): Omit<TailedMessage, 'id' | 'headers'> {
  const start = bytes.subarray(0, maxBytes);
  const text = bytes.subarray(0, characterStart(bytes, start.length));
  const about = { size, truncated: start.length < size };
  if (isUtf8(text) && (text.length > 0 || start.length === 0))
    return { ...about, encoding: 'utf8', body: text.toString() };
  return { ...about, encoding: 'base64', body: start.toString('base64') };
}

/** Where the character that holds byte `at` starts, so that a cut does not make text look binary. */
function characterStart(bytes: Buffer, at: number): number {
  for (let start = at; start >= Math.max(0, at - 3); start--) {
    if (((bytes[start] ?? 0) & CONTINUATION_MASK) !== CONTINUATION) return start;
  }
  return at;
}
