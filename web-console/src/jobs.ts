// Bulk actions run in the broker, as jobs. This starts them, and shows each in a notice until it ends.
import { counted, whole } from './format.ts';
import { type ApiError, get, type Job, type Page, request } from './live/api.ts';
import { refresh } from './live/poll.ts';
import { dismiss, type Notice, notify } from './parts/notices.tsx';
import { randomId } from './random-id.ts';
import { sleep } from './sleep.ts';

/** The ids of the jobs whose outcome this tab has not yet shown. They are kept across reloads. */
const FOLLOWED_KEY = 'hoofbeat-jobs';
const POLL_MS = 250;
const RETRY_MS = 1000;
const PAST_TENSES = { replay: 'Replayed', move: 'Moved', purge: 'Deleted', retry: 'Retried' };
const UNKNOWN =
  'The broker does not know of this action: it never got it, or has restarted since. What was done stays done, so look at the queue.';

/** Resolves once the job has begun. The id is chosen here, so that the job is found even if that answer is lost. */
export async function startJob(
  action: Job['action'],
  query: Record<string, string | number | undefined>,
): Promise<undefined> {
  const id = randomId();
  setFollowed([...followed(), id]);
  const notice = notify({ text: 'Starting…', tone: 'plain', progress: {} });
  try {
    await request('POST', `/${action}`, { ...query, job: id, wait: 'false' });
  } catch (error) {
    // With no answer, it may have begun all the same.
    if ((error as ApiError).status !== 0) {
      forget(id);
      dismiss(notice);
      throw error;
    }
  }
  void follow(id, notice);
}

/** Shows this tab's jobs from before a reload, and any others that are running. */
export async function followEarlierJobs(): Promise<void> {
  const own = followed();
  for (const id of own) void follow(id);
  // The layout says so if the broker cannot be reached.
  const { items } = await get<Page<Job>>('/jobs').catch(() => ({ items: [] }));
  const others = items.filter(({ id, state }) => state === 'running' && ![...own, ...followed()].includes(id));
  for (const { id } of others) void follow(id);
}

async function follow(id: string, notice?: number): Promise<void> {
  const path = `/jobs/${encodeURIComponent(id)}`;
  const stop = (): Promise<unknown> =>
    request('DELETE', path).catch(({ message }) => notify({ text: `It was not stopped. ${message}`, tone: 'bad' }));
  let result: Notice | undefined;
  let soFar = '';
  while (!result) {
    try {
      const job = await get<Job>(path);
      if (job.state === 'running') {
        soFar = `${doneBy(job)} so far, from ${job.destination}.`;
        notice = notify(
          { text: soFar, tone: 'plain', progress: { share: job.examined / Math.max(job.total, 1), stop } },
          notice,
        );
        await sleep(POLL_MS);
      } else {
        result = resultOf(job);
      }
    } catch (error) {
      // The user has signed out. The next one is shown the jobs that are still running.
      if ((error as ApiError).status === 401) return;
      if ((error as ApiError).status === 404) {
        result = { text: `${soFar} ${UNKNOWN}`.trim(), tone: 'warn' };
      } else {
        notice = notify(
          { text: `${soFar} Waiting for the broker to say how far it is…`.trim(), tone: 'plain', progress: { stop } },
          notice,
        );
        await sleep(RETRY_MS);
      }
    }
  }
  forget(id);
  notify(result, notice);
  refresh();
}

function doneBy({ action, affected, to }: Job): string {
  return `${PAST_TENSES[action]} ${counted(affected, 'message')}${to === null ? '' : ` to ${to}`}`;
}

function resultOf(job: Job): Notice {
  const caveats = [
    ...(job.state === 'cancelled' ? ['It was stopped before the end.'] : []),
    ...job.skipped.map(({ count, message }) => `${whole(count)} stayed: ${message}`),
    ...(job.error ? [job.error] : []),
  ];
  const tone = job.error ? 'bad' : caveats.length > 0 || job.affected === 0 ? 'warn' : 'good';
  return { text: [`${doneBy(job)}.`, ...caveats].join(' '), tone };
}

function followed(): string[] {
  return JSON.parse(sessionStorage.getItem(FOLLOWED_KEY) ?? '[]');
}

function setFollowed(ids: string[]): void {
  if (ids.length > 0) sessionStorage.setItem(FOLLOWED_KEY, JSON.stringify(ids));
  else sessionStorage.removeItem(FOLLOWED_KEY);
}

function forget(id: string): void {
  setFollowed(followed().filter((other) => other !== id));
}
