import type { Core } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import { flagHeader, wholeNumber } from '../../frames/frame.ts';
import { type Address, isPresence } from '../../names/address.ts';
import type { Subscription } from '../subscription.ts';

/** What a SUBSCRIBE asks of history. */
export interface HistoryRequest {
  readonly topics: Address[];
  readonly lastId: string | undefined;
  /** An epoch time, or 0 for all that is kept. */
  readonly since: number;
}

/** For the RECEIPT of a subscription to topics. */
export type PositionFields = { position: string; recovered?: string };

export function readHistoryRequest(addresses: Address[], headers: Headers): HistoryRequest | undefined {
  const topics = addresses.filter((address) => address.kind === 'topic' && !isPresence(address));
  if (topics.length === 0) return undefined;
  const lastId = headers.get('last-message-id');
  const sinceText = headers.get('since');
  const since = sinceText === undefined ? undefined : wholeNumber('since', sinceText);
  const isRetroactive = flagHeader(headers, 'activemq.retroactive');
  if (lastId === undefined && since === undefined && !isRetroactive) return undefined;
  return { topics, lastId, since: lastId === undefined ? (since ?? 0) : 0 };
}

/** Starts a subscription in its topics' histories. Resolves once `confirm` has been called, and then sends on by itself. */
export async function startInHistory(
  { journal, history }: Pick<Core, 'journal' | 'history'>,
  subscription: Subscription,
  { topics, lastId, since }: HistoryRequest,
  confirm: (fields: PositionFields) => void,
): Promise<void> {
  if (subscription.hasEnded) return;
  const catchUp = subscription.beginCatchUp();
  const after = lastId === undefined ? undefined : history.positions.parse(lastId);
  const { position, isComplete } = await catchUp.open(topics, after, since);
  if (subscription.hasEnded) return;
  confirm({
    position: history.positions.format(position),
    recovered: lastId === undefined ? undefined : String(isComplete),
  });
  journal.background(catchUp.run());
  subscription.start();
}

export function currentPosition({ history: { positions } }: Pick<Core, 'history'>): string {
  return positions.format(positions.current());
}
