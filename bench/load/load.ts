import type { Headers } from '../stomp/frame.ts';

/** The shape of some traffic. */
export interface Load {
  /** How the destinations' names begin. The rest is new for each run, and ends in `.0`, `.1` and so on. */
  prefix: string;
  destinations: number;
  producers: number;
  consumers: number;
  /** Bytes in a body, from 10 to 4 MiB. */
  size: number;
  persistent: boolean;
  /** How many receipts a producer may be waiting for. With 0 it asks for none. */
  window: number;
  /** How far the producers may be ahead of the consumers, in messages. */
  lag: number;
  ack: 'auto' | 'client' | 'client-individual';
  prefetch: number;
  /** Sends, and ACKs, in each transaction. With 0 there are no transactions. */
  transaction: number;
  /** Messages a second from all producers together. With 0 they send as fast as they may. */
  rate: number;
  /** How many times each message is NACKed before it is accepted. */
  failures: number;
  /** How many consumers get each message. By default 1 on a queue, and all of them on a topic. */
  copies?: number;
  sendHeaders?: Headers | ((message: number) => Headers);
  consumerLogin?: (consumer: number) => Headers;
  subscribeHeaders?: (consumer: number) => Headers;
  /** What a consumer subscribes to, if not the destination itself. */
  source?: (destination: string, consumer: number) => string;
}

export const DEFAULT_LOAD: Load = {
  prefix: '/queue/',
  destinations: 1,
  producers: 1,
  consumers: 1,
  size: 256,
  persistent: true,
  window: 100,
  lag: 5000,
  ack: 'client-individual',
  prefetch: 500,
  transaction: 0,
  rate: 0,
  failures: 0,
};

/** Nothing is stored, confirmed or acknowledged. */
export const FLEETING = { persistent: false, window: 0, ack: 'auto' } as const;

/** Deals `destinations` out to `clients`, so that none of either is left without, and gives one client's share. */
export function shareOf<Item>(destinations: Item[], client: number, clients: number): Item[] {
  const hands = Math.min(destinations.length, clients);
  return destinations.filter((_, index) => index % hands === client % hands);
}
