import { randomUUID } from 'node:crypto';
import { quote, type StompError } from '../runtime/errors.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import type { Job } from './api/types.ts';
import { HttpError, refusalFor } from './refusal.ts';

const MAX_RUNNING = 8;
const MAX_REMEMBERED = 100;

export interface Run {
  /** The work keeps it up to date. */
  readonly job: Job;
  readonly number: number;
  isCancelled: boolean;
  /** What to answer someone who waited for a job that failed. */
  failure?: HttpError | StompError;
  /** Never rejects. */
  ended: Promise<void>;
}

/** The bulk actions under way, and the latest that have ended. They go on whether or not their caller waits. */
export class Jobs {
  readonly runs = new Map<string, Run>();
  private started = 0;
  private running = 0;

  constructor(private readonly broker: Pick<BrokerView, 'clock' | 'log'>) {}

  start(about: Pick<Job, 'action' | 'destination' | 'total'>, work: (run: Run) => Promise<void>): Run {
    if (this.running >= MAX_RUNNING) {
      throw new HttpError('too-many-jobs', `${MAX_RUNNING} bulk actions are under way. Wait for one, or cancel it.`);
    }
    const progress = { examined: 0, affected: 0, skipped: [], error: null };
    const times = { startedAt: this.broker.clock.now(), endedAt: null };
    const job: Job = { id: randomUUID(), ...about, state: 'running', ...progress, ...times };
    const run: Run = { job, number: ++this.started, isCancelled: false, ended: Promise.resolve() };
    this.runs.set(job.id, run);
    this.forgetOldest();
    run.ended = this.carryOut(run, work);
    return run;
  }

  named(id: string): Run {
    const run = this.runs.get(id);
    if (run) return run;
    throw new HttpError('not-found', `There is no job ${quote(id)}. A restart forgets jobs, and keeps what they did.`);
  }

  private async carryOut(run: Run, work: (run: Run) => Promise<void>): Promise<void> {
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
