import { setTimeout as sleep } from 'node:timers/promises';
import type { Count, Job } from '../admin/api/types.ts';
import { countAll } from '../admin/counting.ts';
import { EXIT, Failure } from './failure.ts';
import { withProgress } from './progress.ts';
import { type FilterOptions, filterIn, type Query, Refusal, Remote, type RemoteOptions } from './remote.ts';
import { ask, counted, formatCount, print, printJson, remark } from './terminal.ts';

interface BulkOptions extends RemoteOptions, FilterOptions {
  id?: string[];
  yes?: boolean;
  dryRun?: boolean;
}

const VERBS = {
  replay: { verb: 'replay', doing: 'Replaying', did: 'Replayed' },
  move: { verb: 'move', doing: 'Moving', did: 'Moved' },
  purge: { verb: 'delete', doing: 'Deleting', did: 'Deleted' },
  retry: { verb: 'retry', doing: 'Retrying', did: 'Retried' },
};
const FIRST_POLL_MS = 5;
const LONGEST_POLL_MS = 200;
// About 15 seconds, which outlasts a takeover.
const MAX_FAILED_POLLS = 75;

/** Counts the chosen messages, says how many there are, and acts on those and no later ones. */
export async function bulkAction(
  action: Job['action'],
  { destination, to }: { destination: string; to?: string },
  options: BulkOptions,
): Promise<void> {
  const remote = new Remote(options);
  const { verb, doing, did } = VERBS[action];
  const choice = { destination, id: options.id, ...filterIn(options) };
  const { count, inFlight, asOf } = await countChosen(remote, choice);
  const held = inFlight > 0 ? ` (${formatCount(inFlight)} with a consumer)` : '';
  const what = `${counted(count, 'message')}${held} from ${destination}${to === undefined ? '' : ` to ${to}`}`;
  if (options.dryRun) {
    return options.json ? printJson({ destination, count, inFlight }) : print(`This would ${verb} ${what}.`);
  }
  if (count > 0 && action === 'purge' && !options.yes && process.stdin.isTTY) await confirmPurge(what);
  else if (count > 0) remark(`${doing} ${what}.`);

  const started = await remote.call<Job>('POST', action, { ...choice, to, asOf, max: count, wait: false });
  const job = await untilEnded(remote, started);
  if (options.json) printJson(job);
  else print(`${did} ${counted(job.affected, 'message')} from ${job.destination}.`);
  for (const { count, message } of job.skipped) remark(`Skipped ${counted(count, 'message')}: ${message}`);
  if (job.state === 'cancelled') remark('Stopped before the end.');
  if (job.error) remark(`hoofbeat: ${job.error}`);
  if (job.state === 'done' && job.skipped.length === 0) return;
  process.exitCode = job.affected > 0 ? EXIT.partial : EXIT.failed;
}

function countChosen(remote: Remote, choice: Query): Promise<Count> {
  return withProgress('Counting', 'count', (progress) =>
    countAll((from) => remote.call<Count>('GET', 'count', { ...choice, ...from }), progress.update),
  );
}

async function confirmPurge(what: string): Promise<void> {
  const answer = await ask(`Delete ${what}? [y/N] `);
  if (!/^y(es)?$/i.test(answer.trim())) throw new Failure('failed', 'Nothing was deleted.');
}

/** The job runs in the broker, so Ctrl-C has to stop it there. A second one stops only this command. */
function untilEnded(remote: Remote, started: Job): Promise<Job> {
  let method: 'GET' | 'DELETE' = 'GET';
  process.once('SIGINT', () => {
    method = 'DELETE';
  });
  return withProgress(VERBS[started.action].doing, 'count', async (progress) => {
    let job = started;
    let failedPolls = 0;
    for (let waitMs = FIRST_POLL_MS; job.state === 'running'; waitMs = Math.min(2 * waitMs, LONGEST_POLL_MS)) {
      progress.update(job.examined, job.total);
      await sleep(waitMs);
      try {
        job = await remote.call<Job>(method, `jobs/${job.id}`);
        failedPolls = 0;
      } catch (error) {
        if (error instanceof Refusal) throw endedByRestart(job);
        if (!(error instanceof Failure) || error.kind !== 'unreachable') throw error;
        if (++failedPolls < MAX_FAILED_POLLS) continue;
        throw new Failure('unreachable', `${error.message} The job may still be running: see /api/jobs/${job.id}.`);
      }
    }
    return job;
  });
}

/** A broker that has started since does not know the job, so the last poll is all that is known of it. */
function endedByRestart({ action, affected }: Job): Failure {
  const soFar = affected > 0 ? `It had done at least ${counted(affected, 'message')}` : 'It may have done some';
  return new Failure(
    'partial',
    `The broker restarted or changed its leader during the ${action}. ${soFar}, which stay done. Run the command again for the rest.`,
  );
}

export async function setPaused(destination: string, paused: boolean, options: RemoteOptions): Promise<void> {
  await new Remote(options).act('POST', paused ? 'pause' : 'resume', { destination });
  if (options.json) printJson({ destination, paused });
  else print(`${paused ? 'Paused' : 'Resumed'} ${destination}.`);
}
