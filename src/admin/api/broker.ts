import { createRoute, z } from '@hono/zod-openapi';
import { bytes, count, epochMs, json, problems } from './common.ts';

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

export const whoAmI = createRoute({
  tags,
  method: 'get',
  path: '/whoami',
  summary: 'Check credentials',
  description: 'Open to any user who can log in. With an `X-Requested-With` header, no 401 has a Basic challenge.',
  responses: { 200: json('Who the caller is.', WhoAmI), ...problems },
});

export const overview = createRoute({
  tags,
  method: 'get',
  path: '/overview',
  summary: 'State, totals, counters, memory and disk',
  description: 'A standby answers too.',
  responses: { 200: json('The broker at this moment.', Overview), ...problems },
});

export const backup = createRoute({
  tags,
  method: 'get',
  path: '/backup',
  summary: 'Download a consistent copy of the store',
  responses: { 200: bytes('A file for `hoofbeat restore`.'), ...problems },
});
