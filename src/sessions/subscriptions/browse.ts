import { messageOf, readDraft } from '../../core/messages/draft.ts';
import { Sender } from '../../core/messages/sender.ts';
import type { Queue, QueuePage } from '../../core/queues/queue.ts';
import type { Queues } from '../../core/queues/queues.ts';
import { NO_BYTES } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import type { Subscription } from './subscription.ts';

const PAGE = { count: 512, bytes: 256 << 10 };

/** Sends copies of what waits now, as fast as the client reads them, and then a MESSAGE that says `browser:end`. */
export async function browse(subscription: Subscription, durable: Queue | undefined): Promise<void> {
  const { session, addresses } = subscription;
  const { destinations, journal } = session.core;
  const { now } = destinations.context;
  const startedAt = journal.nextId();
  const queues = durable ? [durable] : matchingAny(destinations.queues, addresses);

  for (const queue of queues) {
    if (!durable && !subscription.sources.mayRead(queue.address)) continue;
    await browseQueue(subscription, queue, startedAt).finally(queue.hold());
    if (subscription.hasEnded) return;
  }
  if (subscription.hasEnded) return;
  const draft = readDraft(addresses, new Map(), NO_BYTES, new Sender(`${session.id}-end`), now);
  const name = destinations.nameForReceivers(addresses[0] as Address) as string;
  const end = { ...draft, lines: 'browser:end\n', isPersistent: false };
  subscription.backlog.addCopy(messageOf(end, name, startedAt, now()), true);
}

function* matchingAny(queues: Queues, addresses: Address[]): Generator<Queue> {
  for (const [index, address] of addresses.entries()) {
    const earlier = addresses.slice(0, index);
    for (const queue of queues.matching(address)) {
      if (!earlier.some((one) => one.covers(queue.address) && queues.mayMatch(one, queue))) yield queue;
    }
  }
}

async function browseQueue(subscription: Subscription, queue: Queue, startedAt: number): Promise<void> {
  const { backlog, selection } = subscription;
  for (let from: string | undefined = ''; from !== undefined; ) {
    const { entries, next }: QueuePage = (await queue.page(from, PAGE))();
    if (subscription.hasEnded) return;
    for (const { message, number, isWaiting } of entries) {
      if (isWaiting && number < startedAt && selection.selects(message)) backlog.addCopy(message, true);
    }
    await backlog.emptied();
    from = next;
  }
}
