import { createRoute, z } from '@hono/zod-openapi';
import { count, destinationParameter, epochMs, json, MAX_PAGE_ITEMS, pageOf, paging, problems } from './common.ts';
import { filter, position } from './messages.ts';

const tags = ['Bulk actions'];

export const Job = z
  .object({
    id: z.string(),
    action: z.enum(['replay', 'move', 'purge']),
    destination: z.string(),
    state: z.enum(['running', 'done', 'cancelled', 'failed']),
    total: count.describe('How many messages it expects to look at.'),
    examined: count.describe('How many it has looked at.'),
    affected: count.describe('How many it has replayed, moved or deleted. These changes are on disk.'),
    skipped: z
      .array(z.object({ reason: z.string(), message: z.string(), count }))
      .describe('Chosen messages that it left where they were, by reason.'),
    error: z.string().nullable(),
    startedAt: epochMs,
    endedAt: epochMs.nullable(),
  })
  .openapi('Job');
export type Job = z.infer<typeof Job>;

const id = z.string().min(1);

const repeatable = (one: z.ZodString) => z.union([one, z.array(one).max(MAX_PAGE_ITEMS)]).optional();

const choice = z.strictObject({
  ...filter,
  id: repeatable(id).describe('Only this `message-id`. May be repeated.'),
  position: repeatable(position).describe('Only the message at this `position`. May be repeated.'),
  wait: z.enum(['true', 'false']).default('true').describe('`false` answers at once, with a job to poll.'),
});
export type Choice = z.infer<typeof choice>;

const responses = { 200: json('The job, ended.', Job), 202: json('The job, under way.', Job), ...problems };

export const replay = createRoute({
  tags,
  method: 'post',
  path: '/replay',
  summary: 'Send dead letters back to where they came from',
  request: { query: choice },
  responses,
});

export const move = createRoute({
  tags,
  method: 'post',
  path: '/move',
  summary: 'Move messages to another queue',
  request: { query: choice.extend({ to: destinationParameter }) },
  responses,
});

export const purge = createRoute({
  tags,
  method: 'post',
  path: '/purge',
  summary: "Delete a queue's messages",
  request: { query: choice },
  responses,
});

export const listJobs = createRoute({
  tags,
  method: 'get',
  path: '/jobs',
  summary: 'List running and recent jobs, newest first',
  request: { query: z.strictObject(paging) },
  responses: { 200: json('A page of jobs.', pageOf(Job)), ...problems },
});

const oneJob = { params: z.object({ id }) };

export const getJob = createRoute({
  tags,
  method: 'get',
  path: '/jobs/{id}',
  summary: "A job's progress",
  request: oneJob,
  responses: { 200: json('The job.', Job), ...problems },
});

export const cancelJob = createRoute({
  tags,
  method: 'delete',
  path: '/jobs/{id}',
  summary: 'Stop a job after its present step',
  request: oneJob,
  responses: { 200: json('The job, ended.', Job), ...problems },
});
