// Reads a queue's visible messages from the store, whatever their state. Each read resolves with a function, whose
// result takes in every change up to its call. So act on that result before any `await`.
import { END, LARGEST_NUMBER } from '../../journal/keys.ts';
import type { ReadLimit } from '../../journal/store.ts';
import type { Queue, QueueEntry } from './queue.ts';
import { positionOf, suffixAt, suffixOf } from './queue-order.ts';

/** Which messages `readPages` reads. By default, all of them. */
export interface PagingOptions {
  /** The position to start at: an entry's, or a page's `next`. */
  from?: string | undefined;
  priority?: number;
  /** Only the messages whose numbers are lower. With the journal's next, a reading ends however busy the queue is. */
  before?: number | undefined;
  /** Only the messages at these positions, in one page. The other options, but for `before`, are then ignored. */
  positions?: readonly string[] | undefined;
  /** Another limit for the first page, for a reader who expects to need no more. */
  firstLimit?: ReadLimit;
}

export interface QueuePage {
  entries: QueueEntry[];
  /** Where to read on from, or undefined at the end. */
  next: string | undefined;
}

/** Goes through a queue in the order of delivery. Call each page before asking for the next. Its `next` is a position. */
export async function* readPages(
  queue: Queue,
  limit: ReadLimit,
  options: PagingOptions = {},
): AsyncGenerator<() => QueuePage, undefined> {
  const release = queue.hold();
  try {
    if (options.positions) {
      const take = await readEntries(queue, [...new Set(options.positions)].map(suffixAt).sort());
      const { before = LARGEST_NUMBER } = options;
      yield () => ({ entries: take().filter(({ number }) => number < before), next: undefined });
      return;
    }
    const ranges = rangesOf(queue, options);
    for (let range = ranges[0], size = options.firstLimit ?? limit; range; range = ranges[0], size = limit) {
      const { to } = range;
      const take = await readPage(queue, range.from, size, to);
      yield () => {
        const { entries, next } = take();
        if (next === undefined) ranges.shift();
        else ranges[0] = { from: next, to };
        return { entries, next: ranges[0] && positionOf(ranges[0].from) };
      };
    }
  } finally {
    release();
  }
}

/** Reads one page. `from`, `to` and the page's `next` are suffixes. */
export async function readPage(queue: Queue, from: string, limit: ReadLimit, to = END): Promise<() => QueuePage> {
  const take = await queue.context.core.journal.reader.page(queue.prefix, from, to, limit).finally(queue.hold());
  return () => {
    const { entries, next } = take();
    const visible: QueueEntry[] = [];
    for (const [suffix, record] of entries) {
      const entry = queue.entryAt(suffix, record);
      if (queue.isVisible(entry)) visible.push(entry);
    }
    return { entries: visible, next };
  };
}

/** Reads the messages that have these suffixes. */
export async function readEntries(queue: Queue, suffixes: readonly string[]): Promise<() => QueueEntry[]> {
  const keys = suffixes.map((suffix) => [queue.prefix, suffix] as const);
  const release = queue.hold();
  const find = await queue.context.core.journal.reader.lookUp(keys);
  release();
  return () =>
    keys.flatMap(([prefix, suffix]) => {
      const record = find(prefix, suffix);
      const entry = record && queue.entryAt(suffix, record);
      return queue.isVisible(entry) ? entry : [];
    });
}

/** The ranges of suffixes that `readPages` reads, in order. */
function rangesOf({ levels }: Queue, { from = '', priority, before }: PagingOptions): { from: string; to: string }[] {
  const start = suffixAt(from);
  if (priority === undefined && before === undefined) return [{ from: start, to: END }];
  return (priority === undefined ? levels : [{ priority }])
    .map((level) => ({ from: suffixOf(level.priority, 0), to: suffixOf(level.priority, before ?? LARGEST_NUMBER) }))
    .filter(({ to }) => start < to)
    .map((range) => (start > range.from ? { ...range, from: start } : range));
}
