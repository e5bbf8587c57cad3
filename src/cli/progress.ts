import { formatBytes, formatCount, printable } from './terminal.ts';

export interface Progress {
  /** `total` may be an estimate, and may change. */
  update(done: number, total?: number): void;
}

const NO_PROGRESS_BAR: Progress = { update: () => {} };

/** Runs `work` under a bar on stderr, if that is a terminal. Until a total is known, only the amount shows. */
export async function withProgress<Result>(
  label: string,
  unit: 'bytes' | 'count',
  work: (progress: Progress) => Promise<Result>,
): Promise<Result> {
  if (!process.stderr.isTTY) return work(NO_PROGRESS_BAR);
  const { SingleBar, Format } = (await import('cli-progress')).default;
  const amount = unit === 'bytes' ? formatBytes : formatCount;
  const bar = new SingleBar({
    barsize: 30,
    barCompleteChar: '█',
    barIncompleteChar: '░',
    clearOnComplete: true,
    // Otherwise it turns the terminal's wrapping off, and Ctrl-C would leave it so.
    linewrap: true,
    format: (options, { progress, value, total }) =>
      total > 0
        ? `${printable(label)} ${Format.BarFormat(progress, options)} ${amount(value)} of ${amount(total)}`
        : `${printable(label)} ${amount(value)}`,
  });
  bar.start(0, 0);
  try {
    return await work({
      update(done, total) {
        if (total !== undefined) bar.setTotal(Math.max(total, done));
        bar.update(done);
      },
    });
  } finally {
    bar.stop();
  }
}
