import { createRoute, z } from '@hono/zod-openapi';
import { type Core, type Durable, oldestAgeMs, type Queue } from '../../core/core.ts';
import type { Engine } from '../../sessions/engine.ts';
import { firstRowsOf, rowOf } from '../../topics/subscriber-rows.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import {
  DESTINATION_KINDS,
  DESTINATION_ORDERS,
  type Destination,
  dequeuedOf,
  destinationNamed,
  enqueuedOf,
  forEachDestination,
  forEachPacked,
  isQueue,
  kindOf,
  type ListedDestination,
  nameOf,
  noSuchDestination,
  queueAddress,
  queueNamed,
  unpacked,
} from '../inventory.ts';
import { containing, firstOf, PagePicker, pageOf, paging } from '../paging.ts';
import type { Rates } from '../rates.ts';
import { DeliveryLimits, limitsOf } from './limits.ts';
import { type Api, count, done, json, max, oneDestination, problems } from './router.ts';

const tags = ['Destinations'];

const kind = z.enum(DESTINATION_KINDS);

export const DestinationSummary = z
  .object({
    name: z.string().describe('What to pass as `destination`.'),
    kind,
    ready: count.describe('Waiting for a consumer.'),
    inFlight: count.describe('Sent, and not yet acknowledged.'),
    delayed: count.describe('Waiting for a retry.'),
    bytes: count,
    consumers: count,
    paused: z.boolean(),
    limits: DeliveryLimits.nullable().describe('Its `rateLimit` and `maxInFlight`, if its policy sets either.'),
    oldestAgeMs: z.number().nullable().describe('Since the message that has been there longest was sent.'),
    enqueued: count.describe('Messages in, since it came into being or the broker began serving.'),
    dequeued: count.describe('Messages out, likewise.'),
    enqueueRate: z.number().describe('Messages a second, over the last five to ten seconds.'),
    dequeueRate: z.number(),
    stalledMs: count.describe(
      'How long its consumers have held messages and finished none or, with none in flight, taken none that are ready. It may be up to five seconds short.',
    ),
  })
  .openapi('Destination');
export type DestinationSummary = z.infer<typeof DestinationSummary>;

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

export const DestinationDetail = DestinationSummary.extend({
  policy: z
    .record(z.string(), z.union([setting, z.record(z.string(), setting)]))
    .describe('All matching config entries over the defaults, with the keys of the config file.'),
  subscribers: z.array(Consumer).describe('The first 100.'),
}).openapi('DestinationDetail');
export type DestinationDetail = z.infer<typeof DestinationDetail>;

export const DestinationPage = pageOf(DestinationSummary).extend({ total: count.describe('Matches on all pages.') });
export type DestinationPage = z.infer<typeof DestinationPage>;

export const DurableSubscription = DestinationSummary.extend({
  topic: z.string(),
  subscriptionName: z.string(),
  clientId: z.string().nullable(),
  user: z.string().nullable(),
  selector: z.string().nullable(),
}).openapi('DurableSubscription');
export type DurableSubscription = z.infer<typeof DurableSubscription>;

const search = z.string().optional().describe('Only names that contain this, in any case.');

const listDestinations = createRoute({
  operationId: 'listDestinations',
  tags,
  method: 'get',
  path: '/destinations',
  summary: 'List destinations',
  request: {
    query: z.strictObject({
      search,
      kind: kind.optional(),
      sort: z.enum(['name', 'depth']).default('name').describe('`depth` puts those that hold most first.'),
      ...paging,
    }),
  },
  responses: { 200: json('A page of destinations.', DestinationPage), ...problems },
});

const getDestination = createRoute({
  operationId: 'getDestination',
  tags,
  method: 'get',
  path: '/destination',
  summary: 'One destination, with the policy in force and its consumers',
  request: { query: oneDestination },
  responses: { 200: json('The destination.', DestinationDetail), ...problems },
});

const deleteDestination = createRoute({
  operationId: 'deleteDestination',
  tags,
  method: 'delete',
  path: '/destination',
  summary: 'Delete a queue or a durable subscription, with its messages',
  request: { query: oneDestination.extend({ max: max.optional().describe('Refuse if it holds more messages.') }) },
  responses: done,
});

const pause = createRoute({
  operationId: 'pauseQueue',
  tags,
  method: 'post',
  path: '/pause',
  summary: 'Stop delivering from a queue, which still takes messages in',
  request: { query: oneDestination },
  responses: done,
});

const resume = createRoute({
  operationId: 'resumeQueue',
  tags,
  method: 'post',
  path: '/resume',
  summary: 'Deliver from a paused queue again',
  request: { query: oneDestination },
  responses: done,
});

const listSubscriptions = createRoute({
  operationId: 'listSubscriptions',
  tags,
  method: 'get',
  path: '/subscriptions',
  summary: 'List durable subscriptions',
  description: 'Each is a queue: browse, pause, purge or delete it by its `name`.',
  request: {
    query: z.strictObject({
      search: search.describe('Only those whose name, user, client id or topic contains this, in any case.'),
      ...paging,
    }),
  },
  responses: {
    200: json('A page of durable subscriptions.', pageOf(DurableSubscription).extend({ total: count })),
    ...problems,
  },
});

const MAX_SUBSCRIBERS = 100;
/** How the names of the packed queues of each kind begin. */
const PACKED_PREFIXES: Partial<Record<string, string>> = {
  all: '',
  queue: '/queue/',
  'dead-letter': '/queue/',
  inbox: '/user/',
};

export function addDestinationRoutes(
  api: Api,
  context: Pick<AdminContext, 'core' | 'engine' | 'rates' | 'checkServing'>,
): void {
  api.openapi(listDestinations, async (c) => {
    const { core, rates } = context;
    const { search, kind, sort, ...pageQuery } = c.req.valid('query');
    const picker = new PagePicker(DESTINATION_ORDERS[sort], pageQuery);
    const matches = containing(search);
    const offer = (destination: ListedDestination): void => {
      if (matches(nameOf(destination)) && (!kind || kindOf(destination, core) === kind)) picker.offer(destination);
    };
    await forEachDestination(core, offer);
    const prefix = PACKED_PREFIXES[kind ?? 'all'];
    if (prefix !== undefined) await forEachPacked(core, prefix, offer);
    context.checkServing(core);
    const page = picker.page();
    const items = await Promise.all(
      unpacked(core, page.items).map((destination) => summaryOf(destination, core, rates)),
    );
    return c.json({ ...page, items }, 200);
  });

  api.openapi(getDestination, async (c) => {
    const { core, rates } = context;
    const destination = destinationNamed(core, c.req.valid('query').destination);
    const policy = core.policies.for(destination.address) as unknown as DestinationDetail['policy'];
    return c.json(
      {
        ...(await summaryOf(destination, core, rates)),
        policy,
        subscribers: await subscribersOf(destination, context.engine),
      },
      200,
    );
  });

  api.openapi(deleteDestination, async (c) => {
    const { core } = context;
    const { destination, max = Infinity } = c.req.valid('query');
    const queue = queueNamed(core, destination);
    if (!queue) throw noSuchDestination(destination);
    if (queue.counts.messages > max) {
      const holds = `It now holds ${queue.counts.messages} messages, not ${max}`;
      throw new HttpError('count-outdated', `${holds}, so nothing was deleted. Count again.`);
    }
    core.queues.delete(queue);
    await core.journal.flushed();
    return c.body(null, 204);
  });

  for (const route of [pause, resume]) {
    api.openapi(route, async (c) => {
      const { core } = context;
      core.queues.setPaused(findOrOpen(core, c.req.valid('query').destination), route === pause);
      await core.journal.flushed();
      return c.body(null, 204);
    });
  }

  api.openapi(listSubscriptions, async (c) => {
    const { core, rates } = context;
    const { search, ...pageQuery } = c.req.valid('query');
    const picker = new PagePicker<Queue>(DESTINATION_ORDERS.name, pageQuery);
    const matches = containing(search);
    await forEachDestination(core, (destination) => {
      if (!isQueue(destination) || !destination.definition.durable) return;
      const { name, user, clientId, topics } = destination.definition.durable;
      if ([destination.name, name, user, clientId, ...topics].some(matches)) picker.offer(destination);
    });
    const page = picker.page();
    const described = page.items.map(async (queue) => ({
      ...(await summaryOf(queue, core, rates)),
      ...ownerOf(queue),
    }));
    return c.json({ ...page, items: await Promise.all(described) }, 200);
  });
}

/** An empty, unused queue is forgotten, so pausing one must open it. */
function findOrOpen(core: Core, name: string): Queue {
  const queue = queueNamed(core, name);
  if (queue) return queue;
  const address = queueAddress(name);
  core.capacity.checkRoomFor(address.full);
  return core.queues.open(address);
}

function ownerOf({ definition }: Queue): Omit<DurableSubscription, keyof DestinationSummary> {
  const { topics, name, clientId = null, user = null, selector } = definition.durable as Durable;
  return { topic: topics.join(), subscriptionName: name, clientId, user, selector: selector || null };
}

async function subscribersOf(destination: Destination, { core, edges }: Engine): Promise<Consumer[]> {
  if (isQueue(destination))
    return firstOf(core.queues.consumersOf(destination), MAX_SUBSCRIBERS).map(({ subscriber }) => rowOf(subscriber));
  const here = firstRowsOf(destination, MAX_SUBSCRIBERS);
  const atEdges = (await edges?.subscribersOf(destination, MAX_SUBSCRIBERS)) ?? [];
  return [...here, ...atEdges].slice(0, MAX_SUBSCRIBERS);
}

/** A destination as the API and the metrics show it. */
export async function summaryOf(destination: Destination, core: Core, rates: Rates): Promise<DestinationSummary> {
  const queue = isQueue(destination) ? destination : undefined;
  return {
    name: nameOf(destination),
    kind: kindOf(destination, core),
    ready: queue?.ready ?? 0,
    inFlight: queue?.inFlight ?? 0,
    delayed: queue?.counts.delayed ?? 0,
    bytes: queue?.counts.bytes ?? 0,
    consumers: isQueue(destination)
      ? core.queues.consumersOf(destination).size
      : destination.subscribers.size + destination.moreAtEdges,
    paused: queue?.definition.isPaused ?? false,
    limits: queue ? limitsOf(queue, core) : null,
    enqueued: enqueuedOf(destination),
    dequeued: dequeuedOf(destination),
    ...rates.of(destination),
    oldestAgeMs: queue ? await oldestAgeMs(queue) : null,
  };
}
