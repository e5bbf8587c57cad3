import { vi } from 'vitest';
import { embed } from '../broker/support.ts';

export const DLQ = '/queue/ActiveMQ.DLQ';
export const TEXT = '折扣 50% 🐎';

/** A broker on real sockets that retries twice, without waiting. */
export async function impatientBroker() {
  const redelivery = { maximumRedeliveries: 2, initialRedeliveryDelay: 0, redeliveryDelay: 0 };
  return (await embed({ destinations: [{ match: '/queue/>', redelivery }] })).urls;
}

/** Resolves with the list once it has this many items. */
export const filled = <Item>(list: Item[], count: number) =>
  vi.waitUntil(() => list.length >= count && list, { timeout: 20_000, interval: 5 });
