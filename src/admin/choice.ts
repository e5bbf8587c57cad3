import type { Core, Message, Queue, QueueEntry, QueuePage } from '../core/core.ts';
import { suffixOf } from '../core/core.ts';
import { readSelection } from '../selectors/selection.ts';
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
  const { selects } = readSelection(selector, core.limits.maxSelectorBytes);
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
    else yield await queue.entriesAt([...new Set([positions].flat())].map(suffixAt).sort());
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
