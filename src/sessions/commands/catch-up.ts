import type { Core } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import { flagHeader } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import type { Publication } from '../../topics/topics.ts';

// A message's id: the start of the broker, the sender's connection, and the message's number.
const ID = /^(\w+)-\w+-(\d{1,15})$/;

export interface CatchUp {
  /** For the RECEIPT. */
  fields: { position: string; recovered?: string };
  publications: Iterable<Publication>;
}

/** Reads what a SUBSCRIBE asks of history. Call the result at the moment that the subscription starts. */
export function catchUp(
  core: Pick<Core, 'history' | 'bootId'>,
  addresses: Address[],
  headers: Headers,
): (() => CatchUp) | undefined {
  const topics = addresses.filter(({ kind }) => kind === 'topic');
  if (topics.length === 0) return undefined;
  const { history } = core;
  const lastId = headers.get('last-message-id');
  const isRetroactive = flagHeader(headers, 'activemq.retroactive');
  const [, bootId, number] = ID.exec(lastId ?? '') ?? [];
  const after = bootId === core.bootId ? Number(number) : undefined;

  return () => {
    const replay = lastId !== undefined || isRetroactive ? history.replay(topics, after) : undefined;
    const publications = replay?.publications ?? [];
    // A client that is cut off in the middle of the replay must not skip the rest when it comes back.
    const position = positionAt(core, replay?.first ? replay.first - 1 : history.position);
    return {
      fields: { position, recovered: lastId === undefined ? undefined : String(replay?.isComplete) },
      publications,
    };
  };
}

/** A position has the form of a message's id, so that either can be sent as `last-message-id`. */
export function positionAt({ bootId }: Pick<Core, 'bootId'>, number: number): string {
  return `${bootId}-0-${number}`;
}
