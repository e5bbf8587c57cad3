import { createRoute, z } from '@hono/zod-openapi';
import { backupBytes } from '../../offline/backup-format.ts';
import type { Counters as BrokerCounters } from '../../runtime/counters.ts';
import { VERSION } from '../../runtime/version.ts';
import type { Engine } from '../../sessions/engine.ts';
import type { AdminBrokerView, AdminContext } from '../context.ts';
import { forEachDestination, forEachPacked, isQueue, kindOf, type ListedDestination } from '../inventory.ts';
import { countLoggedIn } from '../logged-in.ts';
import { type EdgeProcess, refreshAll } from '../processes.ts';
import { type Api, bytes, count, epochMs, json, problems } from './router.ts';

const tags = ['Broker'];

export const WhoAmI = z
  .object({
    auth: z.boolean().describe('Whether this broker has logins.'),
    user: z.string().nullable(),
    groups: z.array(z.string()),
    admin: z.boolean().describe('Whether the rest of the API is open to this caller.'),
  })
  .openapi('WhoAmI');
export type WhoAmI = z.infer<typeof WhoAmI>;

const Totals = z.object({
  queues: count.describe('With inboxes and dead-letter queues.'),
  topics: count,
  durableSubscriptions: count,
  connections: count,
  ready: count,
  inFlight: count,
  delayed: count,
  scheduled: count,
  prepared: count.describe('Transactions that wait for their decision.'),
  deadLetters: count.describe('Messages now in dead-letter queues.'),
});

const Counters = z.object({
  published: count,
  delivered: count,
  acknowledged: count,
  redelivered: count,
  deadLettered: count,
  dropped: count,
});

export const Overview = z
  .object({
    version: z.string(),
    state: z.enum(['starting', 'serving', 'standby', 'recovering', 'stopping', 'stopped']),
    store: z.enum(['leveldb', 'postgres']),
    now: epochMs,
    uptimeMs: z.number(),
    totals: Totals.nullable().describe('Null unless serving.'),
    counters: Counters.nullable().describe('Since it last began serving. Subtract two answers to get a rate.'),
    memory: z.object({
      usedBytes: z.number().describe('What counts against `limits.memoryBytes`.'),
      limitBytes: z.number(),
      residentBytes: z.number().describe('The whole process.'),
    }),
    disk: z
      .object({
        usedBytes: z.number(),
        freeBytes: z.number().nullable().describe('Null where the store cannot tell.'),
        minFreeBytes: z.number(),
      })
      .nullable(),
  })
  .openapi('Overview');
export type Overview = z.infer<typeof Overview>;

const whoAmI = createRoute({
  operationId: 'whoAmI',
  tags,
  method: 'get',
  path: '/whoami',
  summary: 'Check credentials',
  description: 'Open to any user who can log in. With an `X-Requested-With` header, no 401 has a Basic challenge.',
  responses: { 200: json('Who the caller is.', WhoAmI), ...problems },
});

const overview = createRoute({
  operationId: 'getOverview',
  tags,
  method: 'get',
  path: '/overview',
  summary: 'State, totals, counters, memory and disk',
  description: "Through an edge it is the leader's. A standby answers for itself.",
  responses: { 200: json('The broker at this moment.', Overview), ...problems },
});

const backup = createRoute({
  operationId: 'downloadBackup',
  tags,
  method: 'get',
  path: '/backup',
  summary: 'Download a consistent copy of the store',
  responses: { 200: bytes('A file for `hoofbeat restore`.'), ...problems },
});

export function addWhoAmIRoute(api: Api, { broker }: Pick<AdminContext, 'broker'>): void {
  api.openapi(whoAmI, (c) => {
    const { identity } = c.var;
    const auth = broker.settings.auth !== undefined;
    const admin = broker.access.isAdmin(identity);
    return c.json({ auth, user: identity.user ?? null, groups: [...identity.groups], admin }, 200);
  });
}

export function addBrokerRoutes(api: Api, context: Pick<AdminContext, 'broker' | 'core' | 'streams'>): void {
  api.openapi(overview, async (c) => c.json(await overviewOf(context.broker), 200));

  api.openapi(backup, (c) =>
    context.streams.send(c.env.outgoing, 'application/octet-stream', backupBytes(context.core.journal.snapshot())),
  );
}

async function overviewOf({ engine, edges, state, settings, clock }: AdminBrokerView): Promise<Overview> {
  await refreshAll(edges);
  const core = engine?.core;
  const { memoryBytes, minFreeDiskBytes } = settings.limits;
  const disk = core?.journal.disk;
  return {
    version: VERSION,
    state,
    store: settings.store ? 'postgres' : 'leveldb',
    totals: engine ? await totalsOf(engine, edges) : null,
    now: clock.now(),
    uptimeMs: Math.round(clock.uptime()),
    counters: core ? countersOf(core.counters) : null,
    memory: {
      usedBytes: core?.memory.usedBytes ?? 0,
      limitBytes: memoryBytes,
      residentBytes: process.memoryUsage.rss(),
    },
    disk: disk
      ? {
          usedBytes: disk.usedBytes,
          freeBytes: Number.isFinite(disk.freeBytes) ? disk.freeBytes : null,
          minFreeBytes: minFreeDiskBytes,
        }
      : null,
  };
}

function countersOf(counters: BrokerCounters): Overview['counters'] {
  const { published, delivered, acknowledged, redelivered, deadLettered } = counters;
  const dropped = [...counters.dropped.values()].reduce((sum, count) => sum + count, 0);
  return { published, delivered, acknowledged, redelivered, deadLettered, dropped };
}

/** Adds up the whole broker in one pass. `alsoVisit` is called with each destination but the packed inboxes. */
export async function totalsOf(
  engine: Engine,
  edges: readonly EdgeProcess[],
  alsoVisit?: (destination: ListedDestination) => void,
): Promise<z.infer<typeof Totals>> {
  const { core } = engine;
  const destinations = { queues: 0, topics: 0, durableSubscriptions: 0 };
  const messages = { ready: 0, inFlight: 0, delayed: 0, scheduled: core.schedules.count, deadLetters: 0 };
  const totals = { ...destinations, connections: 0, ...messages, prepared: core.prepared.byId.size };
  totals.connections = await countLoggedIn(engine.connections);
  for (const { status } of edges) totals.connections += status.connections;
  await forEachDestination(core, (destination) => {
    alsoVisit?.(destination);
    if (!isQueue(destination)) return void totals.topics++;
    if (destination.definition.durable) totals.durableSubscriptions++;
    else totals.queues++;
    const { messages, delayed } = destination.counts;
    if (messages === 0) return;
    totals.ready += destination.ready;
    totals.inFlight += destination.inFlight;
    totals.delayed += delayed;
    if (kindOf(destination, core) === 'dead-letter') totals.deadLetters += messages;
  });
  const packed = core.queues.packed.totals;
  totals.queues += packed.queues;
  totals.ready += packed.messages - packed.delayed;
  totals.delayed += packed.delayed;
  await forEachPacked(core, '/queue/', (destination) => {
    alsoVisit?.(destination);
    if (kindOf(destination, core) === 'dead-letter') totals.deadLetters += destination.counts.messages;
  });
  return totals;
}
