import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolClient } from 'pg';
import type { Client } from '../client/client.ts';
import { ClientError, reasonOf } from '../client/errors.ts';
import type { Job } from '../client/job.ts';
import { JobError } from '../client/job-error.ts';
import type { Coordinator } from './coordinator.ts';

const OUTAGE_WAIT_MS = 1000;

/**
 * Makes a handler for `client.work` that runs `handler` in a database transaction. A job whose transaction cannot begin
 * is deferred. If it failed, a short outage of the database would turn the whole queue into dead letters.
 */
export function jobHandler(
  client: Pick<Client, 'reportError'>,
  coordinator: Pick<Coordinator, 'run'>,
  handler: (job: Job, db: PoolClient) => unknown,
  timeout = Infinity,
): (job: Job) => Promise<void> {
  let isInOutage = false;

  async function defer(job: Job, cause: unknown): Promise<never> {
    const message = `No database transaction could begin, so jobs wait and spend no retry: ${reasonOf(cause)}`;
    if (!isInOutage) client.reportError(new ClientError('database-unavailable', message, { cause }));
    isInOutage = true;
    // It waits here and not at the broker, or the worker would race through the rest of the queue meanwhile.
    void job.touch();
    await sleep(Math.min(OUTAGE_WAIT_MS, timeout / 2), undefined, { signal: job.signal });
    throw new JobError(message, { defer: true, delay: 0 });
  }

  return async (job) => {
    let hasBegun = false;
    const change = (db: PoolClient): unknown => {
      hasBegun = true;
      isInOutage = false;
      return handler(job, db);
    };
    try {
      // The next job need not wait for the broker's commit, since nothing can refuse that.
      await coordinator.run({ change, messages: () => job, signal: job.signal });
    } catch (error) {
      if (hasBegun || job.signal.aborted) throw error;
      await defer(job, error);
    }
  };
}
