import type { SubscriberView, Topic } from './topics.ts';

/** A subscription as the API lists it. It is JSON, so that an edge can report its own. */
export interface SubscriberRow {
  connection: string;
  user: string | null;
  subscription: string;
  ack: SubscriberView['options']['ack'];
  selector: string | null;
  prefetch: number;
  inFlight: number;
}

export function rowOf({ client, id, options, inFlightCount }: SubscriberView): SubscriberRow {
  return {
    connection: client.id,
    user: client.identity.user ?? null,
    subscription: id,
    ack: options.ack,
    selector: options.selection.text || null,
    prefetch: options.prefetch,
    inFlight: inFlightCount,
  };
}

/** Leaves out the subscribers that stand for edges. */
export function firstRowsOf(topic: Topic | undefined, most: number): SubscriberRow[] {
  const rows: SubscriberRow[] = [];
  for (const subscriber of topic?.subscribers ?? [])
    if (!subscriber.isRelay && rows.push(rowOf(subscriber)) >= most) break;
  return rows;
}
