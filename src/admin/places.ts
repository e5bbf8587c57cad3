import type { Queue } from '../destinations/queue/queue.ts';
import type { Topic } from '../destinations/topics/topics.ts';
import type { Core } from '../sessions/core.ts';
import type { DestinationKind } from './api/types.ts';
import type { Order } from './paging.ts';
import { walk } from './walk.ts';

/** What an operator calls a destination. */
export type Place = Queue | Topic;

export function isQueue(place: Place): place is Queue {
  return 'tally' in place;
}

export function nameOf(place: Place): string {
  return isQueue(place) ? place.name : place.address.full;
}

export function depthOf(place: Place): number {
  return isQueue(place) ? place.tally.messages : 0;
}

export function kindOf(place: Place, { destinations }: Core): DestinationKind {
  const { address } = place;
  if (address.scope === 'temporary') return 'temporary';
  if (!isQueue(place)) return 'topic';
  if (place.definition.durable) return 'subscription';
  if (address.scope === 'user') return 'inbox';
  return destinations.services.policies.holdsDeadLetters(address) ? 'dead-letter' : 'queue';
}

export const enqueuedAt = (place: Place): number => (isQueue(place) ? place.enqueued : place.published);
export const dequeuedAt = (place: Place): number => (isQueue(place) ? place.dequeued : place.published);

export const ORDERS: Record<'name' | 'depth', Order<Place>> = {
  name: { rank: () => 0, name: nameOf },
  depth: { rank: (place) => 0 - depthOf(place), name: nameOf },
};

export async function eachPlace({ destinations, clock }: Core, visit: (place: Place) => void): Promise<void> {
  await walk(destinations.queues.byName.values(), clock, visit);
  await walk(destinations.topics.byName.values(), clock, visit);
}
