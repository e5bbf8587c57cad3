// Finds and lists the broker's destinations. It is loaded at start, so it must not import zod.

import { type Core, isDurableName, type Queue, type QueueCounts } from '../core/core.ts';
import { type Address, parseAddress } from '../names/address.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { Topic } from '../topics/topics.ts';
import { HttpError } from './errors.ts';
import type { Order } from './paging.ts';
import { forEachYielding } from './yielding.ts';

export const DESTINATION_KINDS = ['queue', 'topic', 'dead-letter', 'subscription', 'inbox', 'temporary'] as const;
export type DestinationKind = (typeof DESTINATION_KINDS)[number];

export type Destination = Queue | Topic;

/** The name and counts of a packed queue: an idle one, kept in a compact form. Listing it does not unpack it. */
class PackedDestination {
  constructor(
    readonly name: string,
    readonly counts: QueueCounts,
  ) {}

  get address(): Address {
    return parseAddress(this.name);
  }
}

export type ListedDestination = Destination | PackedDestination;

export function isQueue(destination: ListedDestination): destination is Queue {
  return 'definition' in destination;
}

export function nameOf(destination: ListedDestination): string {
  return 'name' in destination ? destination.name : destination.address.full;
}

export function depthOf(destination: ListedDestination): number {
  return 'counts' in destination ? destination.counts.messages : 0;
}

export function kindOf(destination: ListedDestination, { policies }: Pick<Core, 'policies'>): DestinationKind {
  const { address } = destination;
  if (address.scope === 'temporary') return 'temporary';
  if (!('counts' in destination)) return 'topic';
  if (isQueue(destination) && destination.definition.durable) return 'subscription';
  if (address.scope === 'user') return 'inbox';
  return policies.holdsDeadLetters(address) ? 'dead-letter' : 'queue';
}

export const enqueuedOf = (destination: Destination): number =>
  isQueue(destination) ? destination.enqueued : destination.published;
export const dequeuedOf = (destination: Destination): number =>
  isQueue(destination) ? destination.dequeued : destination.published;

export const DESTINATION_ORDERS: Record<'name' | 'depth', Order<ListedDestination>> = {
  name: { rank: () => 0, name: nameOf },
  depth: { rank: (destination) => 0 - depthOf(destination), name: nameOf },
};

/** Leaves out the packed queues. */
export async function forEachDestination(
  { queues, topics, clock }: Pick<Core, 'queues' | 'topics' | 'clock'>,
  visit: (destination: Destination) => void,
): Promise<void> {
  await forEachYielding(queues.byName.values(), clock, visit);
  await forEachYielding(topics.byName.values(), clock, visit);
}

/** The packed queues whose names begin with `prefix`. */
export function forEachPacked(
  { queues, clock }: Pick<Core, 'queues' | 'clock'>,
  prefix: string,
  visit: (destination: PackedDestination) => void,
): Promise<void> {
  return forEachYielding(queues.packed.countsStartingWith(prefix), clock, ({ name, counts }) =>
    visit(new PackedDestination(name, counts)),
  );
}

/** Unpacks the packed ones, and leaves out the queues that have gone since they were listed. */
export function unpacked({ queues }: Pick<Core, 'queues'>, destinations: ListedDestination[]): Destination[] {
  return destinations.flatMap<Destination>((destination) =>
    'counts' in destination ? (queues.find(destination.name) ?? []) : destination,
  );
}

export function destinationNamed({ queues, topics }: Pick<Core, 'queues' | 'topics'>, name: string): Destination {
  const full = isDurableName(name) ? name : parseAddress(name).full;
  const destination = queues.find(full) ?? topics.byName.get(full);
  if (destination) return destination;
  throw noSuchDestination(full);
}

/** Undefined for a queue that is not in use, which callers treat as an empty one. */
export function queueNamed({ queues }: Pick<Core, 'queues'>, name: string): Queue | undefined {
  const queue = queues.find(name);
  if (!queue && isDurableName(name)) throw noSuchDestination(name);
  return queue ?? queues.find(queueAddress(name).full);
}

/** Parses the name of a single queue, which need not exist yet. */
export function queueAddress(name: string): Address {
  const address = parseAddress(name);
  const refusal = (problem: string): StompError => new StompError('bad-destination', `${quote(name)} ${problem}.`);
  if (address.scope === 'temporary') throw noSuchDestination(name);
  if (isDurableName(name)) throw refusal('is a durable subscription, which only its topic feeds. Name a queue');
  if (address.kind === 'topic')
    throw refusal('is a topic, which holds nothing. Name a queue or a durable subscription');
  if (address.isPattern || name.includes(',')) throw refusal('names several destinations. Name one queue');
  return address;
}

export function noSuchDestination(name: string): HttpError {
  return new HttpError('not-found', `There is no ${quote(name)}. A destination that is empty and unused is forgotten.`);
}
