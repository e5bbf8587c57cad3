import type { Core, Durable, Queue } from '../../core/core.ts';
import type { SubscriberView } from '../../topics/topics.ts';
import * as routes from '../api/destinations.ts';
import { describe } from '../describe.ts';
import type { Desk } from '../desk.ts';
import { noSuchDestination, placeNamed, queueAddress, queueNamed } from '../naming.ts';
import { containing, firstOf, PagePicker } from '../paging.ts';
import type { Listed } from '../places.ts';
import { eachPacked, eachPlace, isQueue, kindOf, nameOf, ORDERS, type Place, unpacked } from '../places.ts';
import type { Api } from './router.ts';

const MOST_SUBSCRIBERS = 100;
/** How the names of the packed queues of each kind begin. */
const PACKED_STARTS: Partial<Record<string, string>> = {
  all: '',
  queue: '/queue/',
  'dead-letter': '/queue/',
  inbox: '/user/',
};

export function handleDestinations(api: Api, desk: Desk): void {
  api.openapi(routes.listDestinations, async (c) => {
    const { core, rates } = desk;
    const { search, kind, sort, ...paging } = c.req.valid('query');
    const picker = new PagePicker(ORDERS[sort], paging);
    const matches = containing(search);
    const offer = (place: Listed): void => {
      if (matches(nameOf(place)) && (!kind || kindOf(place, core) === kind)) picker.offer(place);
    };
    await eachPlace(core, offer);
    const start = PACKED_STARTS[kind ?? 'all'];
    if (start !== undefined) await eachPacked(core, start, offer);
    desk.checkServing(core);
    const page = picker.page();
    const items = await Promise.all(unpacked(core, page.items).map((place) => describe(place, core, rates)));
    return c.json({ ...page, items }, 200);
  });

  api.openapi(routes.getDestination, async (c) => {
    const { core, rates } = desk;
    const place = placeNamed(core, c.req.valid('query').destination);
    const policy = core.policies.for(place.address) as unknown as routes.DestinationDetail['policy'];
    return c.json({ ...(await describe(place, core, rates)), policy, subscribers: subscribersOf(place, core) }, 200);
  });

  api.openapi(routes.deleteDestination, async (c) => {
    const { core } = desk;
    const { destination } = c.req.valid('query');
    const queue = queueNamed(core, destination);
    if (!queue) throw noSuchDestination(destination);
    core.queues.delete(queue);
    await core.journal.flushed();
    return c.body(null, 204);
  });

  for (const route of [routes.pause, routes.resume]) {
    api.openapi(route, async (c) => {
      const { core } = desk;
      core.queues.setPaused(opened(core, c.req.valid('query').destination), route === routes.pause);
      await core.journal.flushed();
      return c.body(null, 204);
    });
  }

  api.openapi(routes.listSubscriptions, async (c) => {
    const { core, rates } = desk;
    const { search, ...paging } = c.req.valid('query');
    const picker = new PagePicker<Queue>(ORDERS.name, paging);
    const matches = containing(search);
    await eachPlace(core, (place) => {
      if (isQueue(place) && place.definition.durable && matches(place.name)) picker.offer(place);
    });
    const { items, next } = picker.page();
    const described = items.map(async (queue) => ({ ...(await describe(queue, core, rates)), ...ownerOf(queue) }));
    return c.json({ items: await Promise.all(described), next }, 200);
  });
}

/** A queue can be paused before its first message, or it could be forgotten just before the request came. */
function opened(core: Core, name: string): Queue {
  const queue = queueNamed(core, name);
  if (queue) return queue;
  const address = queueAddress(name);
  core.capacity.checkRoomFor(address.full);
  return core.queues.open(address);
}

function ownerOf({ definition }: Queue): Omit<routes.DurableSubscription, keyof routes.Destination> {
  const { topics, name, clientId = null, user = null, selector } = definition.durable as Durable;
  return { topic: topics.join(), subscriptionName: name, clientId, user, selector: selector || null };
}

function subscribersOf(place: Place, { queues }: Core): routes.Consumer[] {
  const subscribers: SubscriberView[] = isQueue(place)
    ? firstOf(queues.consumersOf(place), MOST_SUBSCRIBERS).map(({ subscriber }) => subscriber)
    : firstOf(place.subscribers, MOST_SUBSCRIBERS);
  return subscribers.map(({ client, id, options, inFlightCount }) => ({
    connection: client.id,
    user: client.identity.user ?? null,
    subscription: id,
    ack: options.ack,
    selector: options.selection.text || null,
    prefetch: options.prefetch,
    inFlight: inFlightCount,
  }));
}
