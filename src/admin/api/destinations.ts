import { createRoute, z } from '@hono/zod-openapi';
import { count, done, json, oneDestination, pageOf, paging, problems } from './common.ts';

const tags = ['Destinations'];

export const DestinationKind = z.enum(['queue', 'topic', 'dead-letter', 'subscription', 'inbox', 'temporary']);
export type DestinationKind = z.infer<typeof DestinationKind>;

export const Destination = z
  .object({
    name: z.string().describe('What to pass as `destination`.'),
    kind: DestinationKind,
    ready: count.describe('Waiting for a consumer.'),
    inFlight: count.describe('Sent, and not yet acknowledged.'),
    delayed: count.describe('Waiting for a retry.'),
    bytes: count,
    consumers: count,
    paused: z.boolean(),
    oldestAgeMs: z.number().nullable().describe('Since the message that has been there longest was sent.'),
    enqueued: count.describe('Messages in, since it came into being or the broker began serving.'),
    dequeued: count.describe('Messages out, likewise.'),
    enqueueRate: z.number().describe('Messages a second, over the last five to ten seconds.'),
    dequeueRate: z.number(),
  })
  .openapi('Destination');
export type Destination = z.infer<typeof Destination>;

export const Consumer = z
  .object({
    connection: z.string(),
    user: z.string().nullable(),
    subscription: z.string().describe('The `id` of its SUBSCRIBE.'),
    ack: z.string(),
    selector: z.string().nullable(),
    prefetch: count,
    inFlight: count,
  })
  .openapi('Consumer');
export type Consumer = z.infer<typeof Consumer>;

const setting = z.union([z.string(), z.number(), z.boolean()]);

export const DestinationDetail = Destination.extend({
  policy: z
    .record(z.string(), z.union([setting, z.record(z.string(), setting)]))
    .describe('All matching config entries over the defaults, with the keys of the config file.'),
  subscribers: z.array(Consumer).describe('The first 100.'),
}).openapi('DestinationDetail');
export type DestinationDetail = z.infer<typeof DestinationDetail>;

export const DestinationPage = pageOf(Destination).extend({ total: count.describe('Matches on all pages.') });
export type DestinationPage = z.infer<typeof DestinationPage>;

export const DurableSubscription = Destination.extend({
  topic: z.string(),
  subscriptionName: z.string(),
  clientId: z.string().nullable(),
  user: z.string().nullable(),
  selector: z.string().nullable(),
}).openapi('DurableSubscription');
export type DurableSubscription = z.infer<typeof DurableSubscription>;

const search = z.string().optional().describe('Only names that contain this, in any case.');

export const listDestinations = createRoute({
  tags,
  method: 'get',
  path: '/destinations',
  summary: 'List destinations',
  request: {
    query: z.strictObject({
      search,
      kind: DestinationKind.optional(),
      sort: z.enum(['name', 'depth']).default('name').describe('`depth` puts those that hold most first.'),
      ...paging,
    }),
  },
  responses: { 200: json('A page of destinations.', DestinationPage), ...problems },
});

export const getDestination = createRoute({
  tags,
  method: 'get',
  path: '/destination',
  summary: 'One destination, with the policy in force and its consumers',
  request: { query: oneDestination },
  responses: { 200: json('The destination.', DestinationDetail), ...problems },
});

export const deleteDestination = createRoute({
  tags,
  method: 'delete',
  path: '/destination',
  summary: 'Delete a queue or a durable subscription, with its messages',
  request: { query: oneDestination },
  responses: done,
});

export const pause = createRoute({
  tags,
  method: 'post',
  path: '/pause',
  summary: 'Stop delivering from a queue, which still takes messages in',
  request: { query: oneDestination },
  responses: done,
});

export const resume = createRoute({
  tags,
  method: 'post',
  path: '/resume',
  summary: 'Deliver from a paused queue again',
  request: { query: oneDestination },
  responses: done,
});

export const listSubscriptions = createRoute({
  tags,
  method: 'get',
  path: '/subscriptions',
  summary: 'List durable subscriptions',
  description: 'Each is a queue: browse, pause, purge or delete it by its `name`.',
  request: { query: z.strictObject({ search, ...paging }) },
  responses: { 200: json('A page of durable subscriptions.', pageOf(DurableSubscription)), ...problems },
});
