import type { Connection } from '../connections/connection.ts';
import type { Login } from '../connections/login.ts';
import type { Engine } from '../sessions/engine.ts';
import type { Session } from '../sessions/session.ts';
import type { Overview } from './api/types.ts';
import type { Listed } from './places.ts';
import { eachPacked, eachPlace, isQueue, kindOf } from './places.ts';
import { walk } from './walk.ts';

export type Totals = NonNullable<Overview['totals']>;

/** A connection that has logged in, and has not ended. */
export type Online = Connection<Session> & { login: Login; session: Session };

export function eachOnline({ connections, core }: Engine, visit: (connection: Online) => void): Promise<void> {
  return walk(connections.all, core.clock, (connection) => {
    if (connection.isOpen && connection.login) visit(connection as Online);
  });
}

/** Adds up the whole broker in one pass, which `alsoVisit` may share. That leaves out packed inboxes. */
export async function totalsOf(engine: Engine, alsoVisit?: (place: Listed) => void): Promise<Totals> {
  const { core } = engine;
  const destinations = { queues: 0, topics: 0, durableSubscriptions: 0 };
  const messages = { ready: 0, inFlight: 0, delayed: 0, scheduled: core.schedules.count, deadLetters: 0 };
  const totals = { ...destinations, connections: 0, ...messages };
  await eachOnline(engine, () => totals.connections++);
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
  const packed = core.queues.packed.totals;
  totals.queues += packed.queues;
  totals.ready += packed.messages - packed.delayed;
  totals.delayed += packed.delayed;
  await eachPacked(core, '/queue/', (place) => {
    alsoVisit?.(place);
    if (kindOf(place, core) === 'dead-letter') totals.deadLetters += place.counts.messages;
  });
  return totals;
}
