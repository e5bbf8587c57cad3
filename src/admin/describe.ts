import type { Core } from '../core/core.ts';
import { oldestAgeMs } from '../core/core.ts';
import type { Destination } from './api/destinations.ts';
import { dequeuedAt, enqueuedAt, isQueue, kindOf, nameOf, type Place } from './places.ts';
import type { Rates } from './rates.ts';

/** A destination as the API and the metrics show it. */
export async function describe(place: Place, core: Core, rates: Rates): Promise<Destination> {
  const queue = isQueue(place) ? place : undefined;
  return {
    name: nameOf(place),
    kind: kindOf(place, core),
    ready: queue?.ready ?? 0,
    inFlight: queue?.inFlight ?? 0,
    delayed: queue?.counts.delayed ?? 0,
    bytes: queue?.counts.bytes ?? 0,
    consumers: isQueue(place) ? core.queues.consumersOf(place).size : place.subscribers.size,
    paused: queue?.definition.isPaused ?? false,
    enqueued: enqueuedAt(place),
    dequeued: dequeuedAt(place),
    ...rates.of(place),
    oldestAgeMs: queue ? await oldestAgeMs(queue) : null,
  };
}
