import { randomUUID } from 'node:crypto';
import { createRoute, z } from '@hono/zod-openapi';
import { type QueueEntry, readPages } from '../../core/core.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { BrokerView } from '../../transports/broker-view.ts';
import type { AdminContext } from '../context.ts';
import { HttpError, refusalFor } from '../errors.ts';
import { queueAddress, queueNamed } from '../inventory.ts';
import { PagePicker, pageOf, paging, READ_LIMIT } from '../paging.ts';
import { Choice, readChoice } from './count.ts';
import { type Api, count, destinationParameter, epochMs, json, max, problems } from './router.ts';

const MAX_RUNNING = 8;
const MAX_REMEMBERED = 100;

const tags = ['Bulk actions'];

export const Job = z
  .object({
    id: z.string(),
    action: z.enum(['replay', 'move', 'purge', 'retry']),
    destination: z.string(),
    to: z.string().nullable().describe('Where a move puts them.'),
    state: z.enum(['running', 'done', 'cancelled', 'failed']),
    total: count.describe('How many messages it expects to look at.'),
    examined: count.describe('How many it has looked at.'),
    affected: count.describe('How many it has replayed, moved, deleted or made due. These changes are on disk.'),
    skipped: z
      .array(z.object({ reason: z.string(), message: z.string(), count }))
      .describe('Chosen messages that it left where they were, by reason.'),
    error: z.string().nullable(),
    startedAt: epochMs,
    endedAt: epochMs.nullable(),
  })
  .openapi('Job');
export type Job = z.infer<typeof Job>;

const bulkQuery = Choice.extend({
  max: max.optional().describe('Take no more than this many, such as the `count` of a count.'),
  job: z
    .string()
    .regex(/^[\w-]{8,64}$/, 'Write 8 to 64 letters, digits, hyphens or underscores')
    .optional()
    .describe('A random id to give the job, so that it can be found if the answer is lost. A repeat starts no other.'),
  wait: z.enum(['true', 'false']).default('true').describe('`false` answers at once, with a job to poll.'),
});
type BulkQuery = z.infer<typeof bulkQuery>;

const responses = { 200: json('The job, ended.', Job), 202: json('The job, under way.', Job), ...problems };

const replay = createRoute({
  operationId: 'replayMessages',
  tags,
  method: 'post',
  path: '/replay',
  summary: 'Send dead letters back to where they came from',
  request: { query: bulkQuery },
  responses,
});

const move = createRoute({
  operationId: 'moveMessages',
  tags,
  method: 'post',
  path: '/move',
  summary: 'Move messages to another queue',
  request: { query: bulkQuery.extend({ to: destinationParameter }) },
  responses,
});

const purge = createRoute({
  operationId: 'purgeMessages',
  tags,
  method: 'post',
  path: '/purge',
  summary: "Delete a queue's messages",
  request: { query: bulkQuery },
  responses,
});

const retry = createRoute({
  operationId: 'retryMessages',
  tags,
  method: 'post',
  path: '/retry',
  summary: 'End the waits of the messages that wait for a retry',
  description: 'It takes only those, as `delayed=true` chooses them in a count.',
  request: { query: bulkQuery },
  responses,
});

const listJobs = createRoute({
  operationId: 'listJobs',
  tags,
  method: 'get',
  path: '/jobs',
  summary: 'List running and recent jobs, newest first',
  request: { query: z.strictObject(paging) },
  responses: { 200: json('A page of jobs.', pageOf(Job)), ...problems },
});

const oneJob = { params: z.object({ id: z.string().min(1) }) };

const getJob = createRoute({
  operationId: 'getJob',
  tags,
  method: 'get',
  path: '/jobs/{id}',
  summary: "A job's progress",
  request: oneJob,
  responses: { 200: json('The job.', Job), ...problems },
});

const cancelJob = createRoute({
  operationId: 'cancelJob',
  tags,
  method: 'delete',
  path: '/jobs/{id}',
  summary: 'Stop a job after its present step',
  request: oneJob,
  responses: { 200: json('The job, ended.', Job), ...problems },
});

const REASONS = {
  'in-flight':
    'A consumer holds them. To get them back, pause the queue and close its connection, or decide its prepared transaction.',
  'no-origin': 'They are not dead letters, so there is nowhere to send them back to. Move them instead.',
  'origin-gone': 'The durable subscription or temporary queue that they came from is gone. Move or delete them.',
};

/** Deals with one waiting entry, or says why it stays. */
type Action = (entry: QueueEntry) => keyof typeof REASONS | undefined;

export function addJobRoutes(api: Api, context: Pick<AdminContext, 'broker' | 'core' | 'checkServing'>): void {
  const jobs = new Jobs(context.broker);

  api.openapi(replay, async (c) => {
    const { deadLetters } = context.core;
    const job = await runJob(context, jobs, 'replay', c.req.valid('query'), (entry) => {
      const outcome = deadLetters.replay(entry);
      return outcome === 'replayed' ? undefined : outcome;
    });
    return c.json(job, jobStatus(job));
  });

  api.openapi(move, async (c) => {
    const { core } = context;
    const query = c.req.valid('query');
    const to = queueAddress(query.to);
    if (to.full === queueNamed(core, query.destination)?.name) {
      throw new StompError('bad-destination', 'The messages are in that queue already. Move them to another.');
    }
    core.capacity.checkRoomFor(to.full);
    const job = await runJob(
      context,
      jobs,
      'move',
      { ...query, to: to.full },
      (entry) => void core.deadLetters.move(entry, to),
    );
    return c.json(job, jobStatus(job));
  });

  api.openapi(purge, async (c) => {
    const { redelivery } = context.core;
    const job = await runJob(
      context,
      jobs,
      'purge',
      c.req.valid('query'),
      (entry) => void redelivery.drop(entry, 'deleted'),
    );
    return c.json(job, jobStatus(job));
  });

  api.openapi(retry, async (c) => {
    const { redelivery } = context.core;
    const query = { ...c.req.valid('query'), delayed: 'true' } as const;
    const job = await runJob(context, jobs, 'retry', query, (entry) => void redelivery.retryNow(entry));
    return c.json(job, jobStatus(job));
  });

  api.openapi(listJobs, (c) => {
    const picker = new PagePicker<JobRun>({ rank: ({ number }) => -number, name: () => '' }, c.req.valid('query'));
    for (const run of jobs.runs.values()) picker.offer(run);
    const { items, next } = picker.page();
    return c.json({ items: items.map(({ job }) => job), next }, 200);
  });

  api.openapi(getJob, (c) => c.json(jobs.named(c.req.valid('param').id).job, 200));

  api.openapi(cancelJob, async (c) => {
    const run = jobs.named(c.req.valid('param').id);
    run.isCancelled = true;
    await run.ended;
    return c.json(run.job, 200);
  });
}

const jobStatus = ({ state }: Job): 200 | 202 => (state === 'running' ? 202 : 200);

/** Acts on a page of messages at a time, and waits for room in the journal after each, so that clients are still served. */
async function runJob(
  context: Pick<AdminContext, 'core' | 'checkServing'>,
  jobs: Jobs,
  action: Job['action'],
  query: BulkQuery & { to?: string },
  act: Action,
): Promise<Job> {
  const { core } = context;
  const { destination, job: id = randomUUID(), to = null, max = Infinity, wait } = query;
  const { matches, ...range } = readChoice(core, query);
  const queue = queueNamed(core, destination);
  const total = range.positions?.length ?? queue?.counts.messages ?? 0;
  const isMove = action !== 'purge';
  const room = (): Promise<void> => (isMove ? core.journal.roomToMove() : core.journal.room());

  const run = jobs.start(
    { id, action, destination: queue?.name ?? queueAddress(destination).full, to, total },
    async (run) => {
      const { job } = run;
      if (!queue) return;
      const pages = readPages(queue, READ_LIMIT, range);
      try {
        for (let { value: take } = await pages.next(); take; ) {
          context.checkServing(core);
          if (run.isCancelled || queue.definition.isDeleted || job.affected === max) return;
          if (isMove && core.journal.disk.isTooFullToMove) {
            throw new StompError('disk-full', 'The disk is too full to move messages. Free some, or purge a queue.');
          }
          let affected = 0;
          const { entries } = take();
          // The next page is read while this one is acted on and written.
          const reading = pages.next();
          core.journal.background(reading);
          for (const entry of entries) {
            if (job.affected + affected === max) break;
            job.examined++;
            if (!matches(entry.message)) continue;
            const reason = entry.isWaiting ? act(entry) : 'in-flight';
            if (reason) skip(job, reason);
            else affected++;
          }
          const written = affected > 0 && room().then(() => (job.affected += affected));
          [{ value: take }] = await Promise.all([reading, written]);
        }
      } finally {
        core.journal.background(pages.return(undefined));
      }
    },
  );
  if (wait === 'false') return run.job;
  await run.ended;
  if (run.failure) throw run.failure;
  return run.job;
}

function skip({ skipped }: Job, reason: keyof typeof REASONS): void {
  const counts = skipped.find((one) => one.reason === reason);
  if (counts) counts.count++;
  else skipped.push({ reason, message: REASONS[reason], count: 1 });
}

interface JobRun {
  /** Its progress, which the work updates as it goes. */
  readonly job: Job;
  /** Rises with each job. */
  readonly number: number;
  isCancelled: boolean;
  /** What to answer someone who waited for a job that failed. */
  failure?: HttpError | StompError;
  /** Never rejects. */
  ended: Promise<void>;
}

/** The bulk actions under way, and the latest that have ended. They go on whether or not their caller waits. */
class Jobs {
  readonly runs = new Map<string, JobRun>();
  private started = 0;
  private running = 0;

  constructor(private readonly broker: Pick<BrokerView, 'clock' | 'log'>) {}

  /** Gives the earlier job instead, if one has that id. */
  start(
    about: Pick<Job, 'id' | 'action' | 'destination' | 'to' | 'total'>,
    work: (run: JobRun) => Promise<void>,
  ): JobRun {
    const earlier = this.runs.get(about.id);
    if (earlier) {
      const { action, destination, to } = earlier.job;
      if (action === about.action && destination === about.destination && to === about.to) return earlier;
      throw new HttpError('bad-request', `The job ${quote(about.id)} did something else. Give each job its own id.`);
    }
    if (this.running >= MAX_RUNNING) {
      throw new HttpError('too-many-jobs', `${MAX_RUNNING} bulk actions are under way. Wait for one, or cancel it.`);
    }
    const progress = { examined: 0, affected: 0, skipped: [], error: null };
    const times = { startedAt: this.broker.clock.now(), endedAt: null };
    const job: Job = { ...about, state: 'running', ...progress, ...times };
    const run: JobRun = { job, number: ++this.started, isCancelled: false, ended: Promise.resolve() };
    this.runs.set(job.id, run);
    this.forgetOldest();
    run.ended = this.carryOut(run, work);
    return run;
  }

  named(id: string): JobRun {
    const run = this.runs.get(id);
    if (run) return run;
    throw new HttpError('not-found', `There is no job ${quote(id)}. A restart forgets jobs, and keeps what they did.`);
  }

  private async carryOut(run: JobRun, work: (run: JobRun) => Promise<void>): Promise<void> {
    const { clock, log } = this.broker;
    const { job } = run;
    this.running++;
    try {
      await work(run);
      job.state = run.isCancelled ? 'cancelled' : 'done';
    } catch (error) {
      run.failure = refusalFor(error, log);
      job.state = 'failed';
      job.error = run.failure.message;
    }
    this.running--;
    job.endedAt = clock.now();
    const { action, destination, state, affected } = job;
    log.info({ action, destination, state, affected }, 'a bulk action ended');
  }

  private forgetOldest(): void {
    for (const [id, { job }] of this.runs) {
      if (this.runs.size <= MAX_REMEMBERED) return;
      if (job.state !== 'running') this.runs.delete(id);
    }
  }
}
