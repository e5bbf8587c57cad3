import type { Core, Queue } from '../core/core.ts';
import { type Address, parseAddress } from '../names/address.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { Place } from './places.ts';
import { HttpError } from './refusal.ts';

const DURABLE = '/durable/';

export function placeNamed({ queues, topics }: Core, name: string): Place {
  const full = name.startsWith(DURABLE) ? name : parseAddress(name).full;
  const place = queues.find(full) ?? topics.byName.get(full);
  if (place) return place;
  throw noSuchDestination(full);
}

/** Undefined for a queue that is not in use, which is as good as an empty one. */
export function queueNamed(core: Core, name: string): Queue | undefined {
  const { queues } = core;
  const queue = queues.find(name);
  if (!queue && name.startsWith(DURABLE)) throw noSuchDestination(name);
  return queue ?? queues.find(queueAddress(name).full);
}

/** Reads the name of one queue that may be brought into being. */
export function queueAddress(name: string): Address {
  const address = parseAddress(name);
  const refusal = (problem: string): StompError => new StompError('bad-destination', `${quote(name)} ${problem}.`);
  if (address.scope === 'temporary') throw noSuchDestination(name);
  if (name.startsWith(DURABLE)) throw refusal('is a durable subscription, which only its topic feeds. Name a queue');
  if (address.kind === 'topic')
    throw refusal('is a topic, which holds nothing. Name a queue or a durable subscription');
  if (address.isPattern || name.includes(',')) throw refusal('names several destinations. Name one queue');
  return address;
}

export function noSuchDestination(name: string): HttpError {
  return new HttpError('not-found', `There is no ${quote(name)}. A destination that is empty and unused is forgotten.`);
}
