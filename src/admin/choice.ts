import type { Message } from '../core/messages/message.ts';
import type { Queue, QueuePage } from '../core/queues/queue.ts';
import { type QueueEntry, suffixOf } from '../core/queues/queue-entry.ts';
import { readSelection } from '../selectors/selection.ts';
import type { Core } from '../sessions/core.ts';
import type { Choice } from './api/jobs.ts';

export const STEP = { count: 1024, bytes: 2 << 20 };

type Filter = Partial<Pick<Choice, 'selector' | 'origin' | 'cause' | 'id'>>;

/** Gives some entries as they are at the moment of the call. Act on them before any wait. */
export type Step = () => QueueEntry[];

export const originOf = (message: Message): string => message.header('original-destination') ?? '';
export const causeOf = (message: Message): string => message.header('dlqDeliveryFailureCause') ?? '';

export const positionOf = (suffix: string): string => Buffer.from(suffix, 'latin1').toString('hex');
export const suffixAt = (position: string): string => Buffer.from(position, 'hex').toString('latin1');

export function chooser(core: Core, { selector, origin, cause, id }: Filter): (message: Message) => boolean {
  const { selects } = readSelection(selector, core.settings.limits.maxSelectorBytes);
  const ids = id === undefined ? undefined : new Set([id].flat());
  return (message) =>
    (!ids || ids.has(message.id)) &&
    (origin === undefined || originOf(message) === origin) &&
    (cause === undefined || causeOf(message) === cause) &&
    selects(message);
}

/** Goes through what a queue holds now, or only `positions`. It never comes to a message that arrives meanwhile. */
export async function* stepsThrough(
  core: Core,
  queue: Queue,
  positions?: string | string[],
): AsyncGenerator<Step, undefined> {
  const release = queue.hold();
  try {
    if (positions === undefined) yield* stepsThroughAll(core, queue);
    else yield await stepTo(core, queue, [...new Set([positions].flat())].map(suffixAt));
  } finally {
    release();
  }
}

async function* stepsThroughAll(core: Core, queue: Queue): AsyncGenerator<Step, undefined> {
  const startedAt = core.journal.nextId();
  for (const { priority } of [...queue.levels]) {
    for (let from: string | undefined = suffixOf(priority, 0); from !== undefined; ) {
      const take: () => QueuePage = await queue.page(from, STEP, suffixOf(priority, startedAt));
      yield () => {
        const { entries, next } = take();
        from = next;
        return entries;
      };
    }
  }
}

async function stepTo({ journal }: Core, queue: Queue, suffixes: string[]): Promise<Step> {
  const find = await journal.reader.lookUp(suffixes.sort().map((suffix) => [queue.prefix, suffix]));
  return () =>
    suffixes.flatMap((suffix) => {
      const record = find(queue.prefix, suffix);
      const entry = record && queue.entryAt(suffix, record);
      return entry && queue.hasShown(entry) ? [entry] : [];
    });
}
