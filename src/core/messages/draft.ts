import { hash } from 'node:crypto';
import { badHeader, type Headers, parsePersistent, wholeNumber } from '../../frames/frame.ts';
import { headerLine } from '../../frames/headers.ts';
import type { Address } from '../../names/address.ts';
import { parseAddress, withoutAlias } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import { readScheduleKey, SCHEDULE_CANCEL, SCHEDULE_KEY, type ScheduleKey } from '../scheduling/schedule-key.ts';
import { readTiming, TIMING_HEADERS, type Timing } from '../scheduling/timing.ts';
import { type Content, Message } from './message.ts';
import { MessageHead } from './message-head.ts';
import type { Sender } from './sender.ts';

/** What a SEND asks for, checked. It becomes a message when it is committed. */
export interface Draft extends Content {
  addresses: readonly Address[];
  /** The header lines that pass through. */
  lines: string;
  idempotencyKey: string | undefined;
  timing: Timing | undefined;
  scheduleKey: ScheduleKey | undefined;
  sender: Sender;
  /** The headers of a dead letter that an admin brings from another broker. A topic's messages do not get them. */
  deadLetter: Record<string, string | undefined> | undefined;
}

const DEFAULT_PRIORITY = 4;
// What a message takes besides its headers and body, while it waits in a transaction and then while it is written.
const OVERHEAD_BYTES = 500;

// What each further name of a composite costs in the quota bytesPerSecond, besides the message.
const NAME_WORK_BYTES = 1000;
// A key is hashed with each name of a composite, so a longer one is replaced by its own hash first.
const LONGEST_PLAIN_KEY = 1024;

export const DEAD_LETTER_HEADERS = [
  'original-destination',
  'original-subscription',
  'originalExpiration',
  'dlqDeliveryFailureCause',
] as const;

export const SEQUENCE_HEADER = 'producer-sequence';

/** The headers that the broker sets or consumes, which therefore do not pass through. */
const RESERVED = new Set<string>([
  ...['destination', 'receipt', 'transaction', 'content-length', 'persistent', 'priority', 'expires', 'expiration'],
  ...['message-id', 'subscription', 'ack', 'timestamp', 'redelivered', 'browser', 'JMSXDeliveryCount', 'JMSXUserID'],
  SEQUENCE_HEADER,
  ...DEAD_LETTER_HEADERS,
  ...TIMING_HEADERS,
  SCHEDULE_KEY,
  SCHEDULE_CANCEL,
]);

export function readDraft(
  addresses: readonly Address[],
  headers: Headers,
  body: Buffer,
  sender: Sender,
  now: () => number,
): Draft {
  if (addresses.length > 1) sender.account.reserveBytes(NAME_WORK_BYTES * (addresses.length - 1));
  const draft: Draft = {
    addresses,
    lines: sender.userLine,
    body,
    priority: DEFAULT_PRIORITY,
    expires: 0,
    isPersistent: true,
    isGrouped: false,
    idempotencyKey: undefined,
    timing: undefined,
    scheduleKey: undefined,
    sender,
    deadLetter: undefined,
  };
  headers.forEach((value, name) => {
    switch (name) {
      case 'destination':
      case 'receipt':
      case 'transaction':
      case 'content-length':
      case SEQUENCE_HEADER:
        return;
      case 'persistent':
        draft.isPersistent = parsePersistent(value);
        return;
      // ActiveMQ reads these two under their JMS names too.
      case 'priority':
      case 'JMSPriority':
        if (name === 'priority' || !headers.has('priority'))
          draft.priority = Math.max(0, Math.min(9, wholeNumber(name, value, -Infinity)));
        return;
      case 'expires':
      case 'JMSExpiration':
      case 'expiration': {
        const time = wholeNumber(name, value);
        if (time > 0) draft.expires = Math.min(draft.expires || Infinity, name === 'expiration' ? now() + time : time);
        return;
      }
      case 'AMQ_SCHEDULER_ACTION':
        throw badHeader(name, value, 'left out. List and cancel schedules in the console, or at /api/scheduled');
      // Artemis's own name for a group.
      case '_AMQ_GROUP_ID':
        if (value === '' || headers.has('JMSXGroupID')) break;
        draft.isGrouped = true;
        draft.lines += headerLine('JMSXGroupID', value, '1.2');
        break;
      case 'original-destination':
        if (sender.account.isAdmin)
          draft.deadLetter = Object.fromEntries(DEAD_LETTER_HEADERS.map((one) => [one, headers.get(one)]));
        return;
      case 'JMSXGroupID':
        draft.isGrouped = value !== '';
        break;
      case 'idempotency-key':
      case '_AMQ_DUPL_ID':
        draft.idempotencyKey = idempotencyKeyIn(headers);
    }
    // STOMP 1.2, "SEND": user-defined headers are passed through to the MESSAGE.
    // A STOMP 1.0 receiver trims names, so padding must not smuggle a reserved one through.
    if (!RESERVED.has(name.trim())) draft.lines += headerLine(name, value, '1.2');
    else if (TIMING_HEADERS.includes(name)) draft.timing ??= readTiming(headers, now());
    else if (name === SCHEDULE_KEY || name === SCHEDULE_CANCEL) draft.scheduleKey ??= readScheduleKey(headers, sender);
  });
  // A reply needs no rule only because it ends with its connection, which a scheduled one would not.
  if (draft.timing && !sender.account.isAdmin && addresses.some(({ scope }) => scope === 'temporary')) {
    throw new StompError(
      'forbidden',
      'Only admins may schedule a message for a temporary destination. Send it at once.',
    );
  }
  return draft;
}

/** About the memory that it takes as one message for each destination. Those share only the body. */
export function bytesOf({ addresses, lines, body, idempotencyKey, scheduleKey, deadLetter }: Draft): number {
  const eachBytes =
    OVERHEAD_BYTES +
    (deadLetter ? JSON.stringify(deadLetter).length : 0) +
    (scheduleKey ? OVERHEAD_BYTES + scheduleKey.key.length : 0) +
    lines.length +
    (idempotencyKey === undefined ? 0 : OVERHEAD_BYTES + idempotencyKey.length);
  let bytes = body.length;
  for (const { full, segments } of addresses) bytes += eachBytes + full.length + 8 * segments.length;
  return bytes;
}

export function idempotencyKeyIn(headers: Headers): string | undefined {
  const key = headers.get('idempotency-key') || headers.get('_AMQ_DUPL_ID') || undefined;
  return key !== undefined && key.length > LONGEST_PLAIN_KEY ? hash('sha256', key) : key;
}

/** Makes a message a dead letter of the destination that its `headers` name, so that it can be replayed there. */
export function asDeadLetter(message: Message, headers: NonNullable<Draft['deadLetter']>): Message {
  const origin = parseAddress(withoutAlias(headers['original-destination'] as string));
  if (origin.isPattern || origin.name.includes(','))
    throw badHeader('original-destination', origin.full, 'one destination');
  return message.restarted({ ...headers, 'original-destination': origin.full }, origin.full);
}

export function messageOf(draft: Draft, destination: string, number: number, now: number): Message {
  return Message.of(new MessageHead(draft.sender.upToNumber(destination), number, draft, now), draft);
}
