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
