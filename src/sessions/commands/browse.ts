import {
  type Core,
  type Message,
  messageOf,
  type Queue,
  type QueuePage,
  readDraft,
  readPages,
  Sender,
} from '../../core/core.ts';
import { NO_BYTES } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import type { Subscription } from '../subscription.ts';
import type { SessionParts } from './parts.ts';

const PAGE = { count: 512, bytes: 256 << 10 };

/** Sends copies of what waits now, as fast as the client reads them, and then a MESSAGE that says `browser:end`. */
export async function browse(
  { client, core, rights }: Pick<SessionParts, 'client' | 'core' | 'rights'>,
  subscription: Subscription,
  durable: Queue | undefined,
): Promise<void> {
  const { addresses, options } = subscription;
  const { buffer } = subscription.flow;
  const startedAt = core.journal.nextId();
  // In a function of its own, so that the page is not kept while a slow client is waited for.
  const copy = ({ entries }: QueuePage): void => {
    for (const { message, number, isWaiting } of entries) {
      if (isWaiting && number < startedAt && options.selection.selects(message)) buffer.addCopy(message, true);
    }
  };

  for (const queue of durable ? [durable] : matchingAny(core, addresses)) {
    if (!durable && !subscription.names(queue) && !rights.mayRead(queue.address)) continue;
    for await (const take of readPages(queue, PAGE)) {
      if (subscription.hasEnded) return;
      copy(take());
      await buffer.emptied();
    }
    if (subscription.hasEnded) return;
  }

  const name = core.temporaries.nameForReceivers(addresses[0] as Address) as string;
  buffer.addCopy(listing(client.id, name, startedAt, 'browser:end\n', core.now()), true);
}

/** A message that is only header `lines`, which the broker makes for one client that browses. */
export function listing(clientId: string, destination: string, number: number, lines: string, time: number): Message {
  const draft = readDraft([], new Map(), NO_BYTES, new Sender(`${clientId}-end`), () => time);
  return messageOf({ ...draft, lines, isPersistent: false }, destination, number, time);
}

function* matchingAny({ queues: { wildcards } }: Core, addresses: Address[]): Generator<Queue> {
  for (const [index, address] of addresses.entries()) {
    const earlier = addresses.slice(0, index);
    for (const queue of wildcards.matching(address)) {
      if (!earlier.some((one) => one.covers(queue.address) && wildcards.mayMatch(one, queue))) yield queue;
    }
  }
}
