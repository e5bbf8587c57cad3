import { z } from 'zod';
import { quote } from '../../runtime/errors.ts';
import { checking, duration, flag, list, match, oneOf, section, spelled, text, whole } from './values.ts';

const LONGEST_NAME = 255;
const LONGEST_PERIOD_MS = 366 * 24 * 3_600_000;

const redelivery = section({
  maximumRedeliveries: whole('retries', -1).describe('Retries before a message is a dead letter. -1 is no limit.'),
  initialRedeliveryDelay: duration.describe('The wait before the first retry, in ms.'),
  redeliveryDelay: duration.describe('Each later wait, in ms. With back-off, only the one after a wait of 0.'),
  useExponentialBackOff: flag.describe('Makes each wait the last one times backOffMultiplier.'),
  backOffMultiplier: spelled(z.number('must be a number, 1 or more.').min(1)).describe('How fast waits grow.'),
  maximumRedeliveryDelay: whole('milliseconds', -1).describe('Caps the back-off, in ms. -1 is no cap.'),
  useCollisionAvoidance: flag.describe('Varies each wait at random.'),
  collisionAvoidanceFactor: spelled(z.number('must be a number from 0 to 1.').min(0).max(1)).describe(
    'The share by which a wait may vary, either way.',
  ),
  nonBlockingRedelivery: flag.describe('false keeps strict order: nothing passes a message that waits for a retry.'),
}).partial();

export function problemWithDeadLetterName(name: string): string | undefined {
  if (name === '' || name.startsWith('/'))
    return 'must be a bare name such as DLQ.orders, with no /topic/ or the like.';
  if (name.length > LONGEST_NAME) return `must be at most ${LONGEST_NAME} characters long.`;
  return /[*>,\p{Cc}]/u.test(name) ? 'must have no wildcards, commas or control characters.' : undefined;
}

const deadLetterName = text
  .overwrite((name) => name.trim().replace(/^\/queue\//, ''))
  .check(checking(problemWithDeadLetterName));

const deadLetter = section({
  strategy: oneOf(['shared', 'individual', 'discard']).describe('One dead-letter queue, one for each source, or none.'),
  queue: deadLetterName.describe("The shared strategy's queue."),
  queuePrefix: deadLetterName.describe("What the individual strategy puts before a queue's name."),
  topicPrefix: deadLetterName.describe("What the individual strategy puts before a topic's name."),
  useQueueForQueueMessages: flag.describe("false publishes a queue's dead letters to a topic."),
  useQueueForTopicMessages: flag.describe("false publishes a durable subscription's dead letters to a topic."),
  processExpired: flag.describe("false drops expired messages, and is the default for users' inboxes."),
  processNonPersistent: flag.describe('true keeps persistent:false messages too.'),
  expiration: duration.describe('How long a dead letter lives, in ms. 0 is for ever.'),
}).partial();

const history = section({
  messages: whole('messages', 0).describe('How many recent messages each topic keeps. 0 is none.'),
  maxBytes: whole('bytes', 0).describe(
    'How many bytes of them each topic keeps. 0 is no limit. Given without messages, it is the only limit on size.',
  ),
  maxAge: duration.describe('How long they are kept, in ms. 0 is until newer ones push them out.'),
}).partial();

const rateLimit = section({
  messages: whole('messages', 0).describe('How many deliveries each queue may make in any one period. 0 is no limit.'),
  per: whole('milliseconds', 1, LONGEST_PERIOD_MS).describe('The period, in ms.').optional(),
});

const policy = section({
  redelivery: redelivery.describe('When a failed delivery is tried again.'),
  deadLetter: deadLetter.describe('Where a message goes when its retries are spent, or it expires.'),
  history: history.describe('What a topic keeps for subscribers that reconnect.'),
  presence: oneOf(['names', 'count', 'off']).describe(
    'What /presence/NAME tells of those who subscribe to /topic/NAME: who they are, or only how many.',
  ),
  presenceGrace: duration.describe('How long a user is still present after their last subscription ends, in ms.'),
  ackTimeout: duration.describe(
    "Fails a delivery that has been its subscription's oldest this long, in ms. 0 is never.",
  ),
  rateLimit: rateLimit.describe('How fast each queue delivers, over all its consumers.'),
  maxInFlight: whole('messages', 0).describe(
    "How many of a queue's messages may be unsettled at once, over all its consumers. 0 is no limit.",
  ),
  maxMessages: whole('messages', 0).describe(
    'Refuses sends once this many messages are held or scheduled. 0 is no limit.',
  ),
  maxBytes: whole('bytes', 0).describe('Refuses sends once this many bytes are held or scheduled. 0 is no limit.'),
  dedupWindow: duration.describe('How long an idempotency key is remembered, in ms.'),
  idleExpiry: duration.describe(
    'Deletes a queue, with its messages, after this long with no consumer, in ms. 0 is never.',
  ),
}).partial();

export const destinations = list(section({ match, ...policy.shape }));

export function problemWithExpression(expression: string): string | undefined {
  try {
    new RegExp(expression);
    return undefined;
  } catch (error) {
    return `has ${quote(expression)}, which is not a regular expression: ${(error as Error).message.split(': ').at(-1)}.`;
  }
}

export function expressionsIn(dropOnly: string | string[]): string[] {
  return typeof dropOnly === 'string' ? (dropOnly.match(/\S+/g) ?? []) : dropOnly;
}

export const discardDeadLetters = section({
  dropAll: flag.describe('Drops every dead letter.'),
  dropOnly: z
    .union([list(text), z.string()], 'must be regular expressions, as a list or split by spaces.')
    .check(checking((value: string | string[]) => expressionsIn(value).map(problemWithExpression).find(Boolean)))
    .describe('Drops those whose whole source name, without its prefix, matches one of these regular expressions.'),
  dropTemporaryQueues: flag.describe('Drops those from temporary queues.'),
  dropTemporaryTopics: flag.describe('Drops those from temporary topics.'),
  reportInterval: whole('drops', 0).describe('Logs a line after this many drops. 0 is never.'),
}).partial();
