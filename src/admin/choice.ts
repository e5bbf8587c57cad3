import type { Message } from '../destinations/message.ts';
import type { Queue, QueuePage } from '../destinations/queue/queue.ts';
import { type Queued, slotOf } from '../destinations/queue/queued.ts';
import { readSelection } from '../destinations/selection.ts';
import type { Core } from '../sessions/core.ts';
import type { Choice } from './api/jobs.ts';

export const STEP = { count: 1024, bytes: 2 << 20 };

type Filter = Partial<Pick<Choice, 'selector' | 'origin' | 'cause' | 'id'>>;

/** Gives some entries as they are at the moment of the call. Act on them before any wait. */
export type Step = () => Queued[];

export const originOf = (message: Message): string => message.header('original-destination') ?? '';
export const causeOf = (message: Message): string => message.header('dlqDeliveryFailureCause') ?? '';

export const positionOf = (slot: string): string => Buffer.from(slot, 'latin1').toString('hex');
export const slotAt = (position: string): string => Buffer.from(position, 'hex').toString('latin1');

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
    else yield await stepTo(core, queue, [...new Set([positions].flat())].map(slotAt));
  } finally {
    release();
  }
}

async function* stepsThroughAll(core: Core, queue: Queue): AsyncGenerator<Step, undefined> {
  const startedAt = core.journal.nextId();
  for (const { priority } of [...queue.lanes]) {
    for (let from: string | undefined = slotOf(priority, 0); from !== undefined; ) {
      const take: () => QueuePage = await queue.page(from, STEP, slotOf(priority, startedAt));
      yield () => {
        const { entries, next } = take();
        from = next;
        return entries;
      };
    }
  }
}

async function stepTo({ journal }: Core, queue: Queue, slots: string[]): Promise<Step> {
  const find = await journal.reader.lookUp(slots.sort().map((slot) => [queue.shelf, slot]));
  return () =>
    slots.flatMap((slot) => {
      const record = find(queue.shelf, slot);
      const entry = record && queue.entryAt(slot, record);
      return entry && queue.hasShown(entry) ? [entry] : [];
    });
}
