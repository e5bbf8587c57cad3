export const GOODS = { good: 'Leather saddle', flaky: 'Wool blanket', poison: 'Unicorn bridle' };
export type Kind = keyof typeof GOODS;

/** The body of a message on the queue. */
export interface Order {
  id: string;
  number: number;
  kind: Kind;
  placedAt: number;
}

export interface Attempt {
  number: number;
  startedAt: number;
  endedAt?: number;
  failure?: string;
}

/** `sending` and `unsent` are known only to the tab that placed the order. The others come from the broker. */
export type OrderEvent = { order: Order } & (
  | { step: 'sending' | 'queued' }
  | { step: 'unsent'; reason: string }
  | { step: 'started' | 'failed' | 'shipped'; attempt: Attempt }
);

/** What the events of one order add up to. Nothing in it is worked out from the retry policy. */
export interface Progress {
  order: Order;
  step: OrderEvent['step'];
  attempts: Attempt[];
  reason?: string;
  replayedAt?: number;
}

const MOST_KEPT = 200;

/** Anyone may send to the queue or the topic, so a body may be anything. */
export function checkOrder(order: Order): Order {
  if (Object.hasOwn(GOODS, order?.kind) && typeof order.id === 'string' && typeof order.number === 'number')
    return order;
  throw new Error('This is not an order of the demo');
}

/** The latest first. */
export function withEvent(all: Progress[], event: OrderEvent): Progress[] {
  const { order } = event;
  const before = all.find((one) => one.order.id === order.id) ?? { order, step: 'sending', attempts: [] };
  const timeOf = (one: Progress): number => one.replayedAt ?? one.order.placedAt;
  return [advance(before, event), ...all.filter((one) => one !== before)]
    .sort((a, b) => timeOf(b) - timeOf(a))
    .slice(0, MOST_KEPT);
}

function advance(before: Progress, event: OrderEvent): Progress {
  // A worker may start on an order before the shop's `queued` event has come.
  if (!('attempt' in event)) return before.step === 'sending' ? { ...before, ...event } : before;
  const { step, attempt } = event;
  const attempts = [...before.attempts.filter(({ number }) => number < attempt.number), attempt];
  // Only a replay from the dead-letter queue starts the count again.
  const isReplay = attempt.number === 1 && before.attempts.some(({ number }) => number > 1);
  return { ...before, step, attempts, replayedAt: isReplay ? attempt.startedAt : before.replayedAt };
}
