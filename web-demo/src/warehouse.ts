import type { Client, Job, RetryPolicy } from 'hoofbeat/client';
import { ORDER_EVENTS, ORDERS } from './broker.ts';
import { checkOrder, type Kind, type Order, type OrderEvent } from './order.ts';
import { warn } from './use-client.ts';

export const RETRY = {
  maximumRedeliveries: 3,
  initialRedeliveryDelay: 600,
  useExponentialBackOff: true,
  backOffMultiplier: 2,
} satisfies RetryPolicy;

const WORK_MS = 450;

/** Every open tab is a worker, and may get any order. So the orders' events go to a topic, from which each tab draws. */
export async function openWarehouse(client: Client, show: (event: OrderEvent) => void): Promise<void> {
  await client.listen(
    ORDER_EVENTS,
    (message) => {
      const event = message.json<OrderEvent>();
      checkOrder(event.order);
      show(event);
    },
    { retroactive: true },
  );
  await client.work(ORDERS, (job) => ship(client, job), { concurrency: 8, retry: RETRY });
}

export async function placeOrder(client: Client, order: Order, show: (event: OrderEvent) => void): Promise<void> {
  show({ order, step: 'sending' });
  try {
    await client.send(ORDERS, order, { orderId: order.id });
    sendEvent(client, { order, step: 'queued' });
  } catch (error) {
    show({ order, step: 'unsent', reason: (error as Error).message });
  }
}

async function ship(client: Client, job: Job): Promise<void> {
  const order = checkOrder(job.json<Order>());
  const started = { number: job.attempt, startedAt: Date.now() };
  sendEvent(client, { order, step: 'started', attempt: started });

  await new Promise((resolve) => setTimeout(resolve, WORK_MS));
  const attempt = { ...started, endedAt: Date.now(), failure: failureOf(order.kind, job.attempt) };
  if (attempt.failure) {
    sendEvent(client, { order, step: 'failed', attempt });
    throw new Error(attempt.failure);
  }
  // `job.send` commits with the ACK, so no page says "Shipped" until the broker has stored both.
  job.send(ORDER_EVENTS, { order, step: 'shipped', attempt } satisfies OrderEvent);
}

function sendEvent(client: Client, event: OrderEvent): void {
  client.send(ORDER_EVENTS, event).catch(warn);
}

function failureOf(kind: Kind, attempt: number): string | undefined {
  if (kind === 'poison') return 'No such product';
  return kind === 'flaky' && attempt < 3 ? 'The payment service timed out' : undefined;
}
