import type { Core } from '../sessions/core.ts';
import type { Session } from '../sessions/session.ts';
import type { Overview } from './api/types.ts';
import type { Listed } from './places.ts';
import { eachPacked, eachPlace, isQueue, kindOf } from './places.ts';
import { walk } from './walk.ts';

export type Totals = NonNullable<Overview['totals']>;

/** A session that has logged in, and has not ended. */
export type Online = Session & { login: NonNullable<Session['login']> };

export function eachOnline({ sessions, clock }: Core, visit: (session: Online) => void): Promise<void> {
  return walk(sessions, clock, (session) => {
    if (session.isOpen && session.login) visit(session as Online);
  });
}

/** Adds up the whole broker in one pass, which `alsoVisit` may share. That leaves out packed inboxes. */
export async function totalsOf(core: Core, alsoVisit?: (place: Listed) => void): Promise<Totals> {
  const destinations = { queues: 0, topics: 0, durableSubscriptions: 0 };
  const messages = { ready: 0, inFlight: 0, delayed: 0, scheduled: core.destinations.schedules.count, deadLetters: 0 };
  const totals = { ...destinations, connections: 0, ...messages };
  await eachOnline(core, () => totals.connections++);
  await eachPlace(core, (place) => {
    alsoVisit?.(place);
    if (!isQueue(place)) return void totals.topics++;
    if (place.definition.durable) totals.durableSubscriptions++;
    else totals.queues++;
    const { messages, delayed } = place.counts;
    if (messages === 0) return;
    totals.ready += place.ready;
    totals.inFlight += place.inFlight;
    totals.delayed += delayed;
    if (kindOf(place, core) === 'dead-letter') totals.deadLetters += messages;
  });
  const packed = core.destinations.queues.catalog.packed.totals;
  totals.queues += packed.queues;
  totals.ready += packed.messages - packed.delayed;
  totals.delayed += packed.delayed;
  await eachPacked(core, '/queue/', (place) => {
    alsoVisit?.(place);
    if (kindOf(place, core) === 'dead-letter') totals.deadLetters += place.counts.messages;
  });
  return totals;
}
