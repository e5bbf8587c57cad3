import type { Core, Queue, QueueCounts } from '../core/core.ts';
import { countsOf } from '../core/core.ts';
import type { Address } from '../names/address.ts';
import { parseAddress } from '../names/address.ts';
import type { Topic } from '../topics/topics.ts';
import type { DestinationKind } from './api/destinations.ts';
import type { Order } from './paging.ts';
import { walk } from './walk.ts';

/** What an operator calls a destination. */
export type Place = Queue | Topic;

/** A packed queue, as far as a list needs it. */
export class PackedPlace {
  constructor(
    readonly name: string,
    readonly counts: QueueCounts,
  ) {}

  get address(): Address {
    return parseAddress(this.name);
  }
}

export type Listed = Place | PackedPlace;

export function isQueue(place: Listed): place is Queue {
  return 'definition' in place;
}

export function nameOf(place: Listed): string {
  return 'name' in place ? place.name : place.address.full;
}

export function depthOf(place: Listed): number {
  return 'counts' in place ? place.counts.messages : 0;
}

export function kindOf(place: Listed, { policies }: Core): DestinationKind {
  const { address } = place;
  if (address.scope === 'temporary') return 'temporary';
  if (!('counts' in place)) return 'topic';
  if (isQueue(place) && place.definition.durable) return 'subscription';
  if (address.scope === 'user') return 'inbox';
  return policies.holdsDeadLetters(address) ? 'dead-letter' : 'queue';
}

export const enqueuedAt = (place: Place): number => (isQueue(place) ? place.enqueued : place.published);
export const dequeuedAt = (place: Place): number => (isQueue(place) ? place.dequeued : place.published);

export const ORDERS: Record<'name' | 'depth', Order<Listed>> = {
  name: { rank: () => 0, name: nameOf },
  depth: { rank: (place) => 0 - depthOf(place), name: nameOf },
};

/** Leaves out the packed queues. */
export async function eachPlace({ queues, topics, clock }: Core, visit: (place: Place) => void): Promise<void> {
  await walk(queues.byName.values(), clock, visit);
  await walk(topics.byName.values(), clock, visit);
}

/** The packed queues whose names begin with `start`. */
export function eachPacked(
  { queues, journal, clock }: Core,
  start: string,
  visit: (place: PackedPlace) => void,
): Promise<void> {
  return walk(queues.packed.startingWith(start), clock, (packed) =>
    visit(new PackedPlace(packed[0], countsOf(packed, journal.startId))),
  );
}

/** Leaves out the queues that have gone since they were listed. */
export function unpacked({ queues }: Core, places: Listed[]): Place[] {
  return places.flatMap<Place>((place) => ('counts' in place ? (queues.find(place.name) ?? []) : place));
}
