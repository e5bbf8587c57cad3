import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../admin/api/types.ts';
import { EXIT, Failure } from './failure.ts';
import { withProgress } from './progress.ts';
import { type FilterOptions, Remote, type RemoteOptions } from './remote.ts';
import { ask, counted, print, printJson, remark } from './terminal.ts';

interface BulkOptions extends RemoteOptions, FilterOptions {
  id?: string[];
  yes?: boolean;
}

const VERBS = {
  replay: { doing: 'Replaying', did: 'Replayed' },
  move: { doing: 'Moving', did: 'Moved' },
  purge: { doing: 'Deleting', did: 'Deleted' },
};
const FIRST_POLL_MS = 5;
const LONGEST_POLL_MS = 200;

export function replay(destination: string, options: BulkOptions): Promise<void> {
  return runJob('replay', { destination }, options);
}

export function move(destination: string, to: string, options: BulkOptions): Promise<void> {
  return runJob('move', { destination, to }, options);
}

export async function purge(destination: string, options: BulkOptions): Promise<void> {
  if (!options.yes && process.stdin.isTTY) await confirmPurge(destination, options);
  return runJob('purge', { destination }, options);
}

async function confirmPurge(destination: string, options: BulkOptions): Promise<void> {
  const depth = await new Remote(options).depthOf(destination);
  const isFiltered = [options.id, options.selector, options.origin, options.cause].some(Boolean);
  const which = `${isFiltered ? 'those that match among ' : ''}the ${counted(depth, 'message')}`;
  const answer = await ask(`Delete ${which} in ${destination}? [y/N] `);
  if (!/^y(es)?$/i.test(answer.trim())) throw new Failure('failed', 'Nothing was deleted.');
}

async function runJob(
  action: Job['action'],
  where: { destination: string; to?: string },
  options: BulkOptions,
): Promise<void> {
  const remote = new Remote(options);
  const { id, selector, origin, cause } = options;
  const started = await remote.call<Job>('POST', action, { ...where, id, selector, origin, cause, wait: false });
  const job = await untilEnded(remote, started);
  if (options.json) printJson(job);
  else print(`${VERBS[action].did} ${counted(job.affected, 'message')} from ${job.destination}.`);
  for (const { count, message } of job.skipped) remark(`Skipped ${counted(count, 'message')}: ${message}`);
  if (job.state === 'cancelled') remark('Stopped before the end.');
  if (job.error) remark(`hoofbeat: ${job.error}`);
  if (job.state === 'done' && job.skipped.length === 0) return;
  process.exitCode = job.affected > 0 ? EXIT.partial : EXIT.failed;
}

/** The job runs in the broker, so Ctrl-C has to stop it there. A second one stops only this command. */
function untilEnded(remote: Remote, started: Job): Promise<Job> {
  let method: 'GET' | 'DELETE' = 'GET';
  process.once('SIGINT', () => {
    method = 'DELETE';
  });
  return withProgress(VERBS[started.action].doing, 'count', async (progress) => {
    let job = started;
    for (let waitMs = FIRST_POLL_MS; job.state === 'running'; waitMs = Math.min(2 * waitMs, LONGEST_POLL_MS)) {
      progress.update(job.examined, job.total);
      await sleep(waitMs);
      job = await remote.call<Job>(method, `jobs/${job.id}`);
    }
    return job;
  });
}

export async function setPaused(destination: string, paused: boolean, options: RemoteOptions): Promise<void> {
  await new Remote(options).act('POST', paused ? 'pause' : 'resume', { destination });
  if (options.json) printJson({ destination, paused });
  else print(`${paused ? 'Paused' : 'Resumed'} ${destination}.`);
}
