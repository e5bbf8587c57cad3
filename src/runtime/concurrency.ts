import type { Clock } from './clock.ts';

/** Runs each piece of work once all that were given before it have ended, well or badly. */
export class Mutex {
  private last: Promise<unknown> = Promise.resolve();

  run<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(work);
    this.last = result.catch(() => {});
    return result;
  }
}

/** Gives a function that has `schedule` run `task` once, however often it is called before then. */
export function coalesce(schedule: (run: () => void) => unknown, task: () => void): () => void {
  let isScheduled = false;
  const run = (): void => {
    isScheduled = false;
    task();
  };
  return () => {
    if (isScheduled) return;
    isScheduled = true;
    schedule(run);
  };
}

/** Resolves when `work` has ended, well or badly, or after `ms` if that is sooner. It leaves no alarm behind. */
export function waitAtMost(clock: Pick<Clock, 'after'>, ms: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const alarm = clock.after(ms, resolve);
    const end = (): void => resolve(alarm.cancel());
    work.then(end, end);
  });
}
