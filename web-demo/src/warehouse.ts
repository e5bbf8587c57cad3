import type { Client, Job, RetryPolicy } from 'hoofbeat/client';
import { DEAD_LETTERS, ORDERS, TAB } from './broker.ts';

export type Kind = 'good' | 'flaky' | 'poison';

export interface Attempt {
  number: number;
  startedAt: number;
  endedAt?: number;
  failure?: string;
}

/** All of it is what the page saw happen. Nothing is worked out from the policy. */
export interface Order {
  number: number;
  kind: Kind;
  attempts: Attempt[];
  end?: { as: 'shipped' | 'dead' | 'unsent'; note: string };
}

export const GOODS: Record<Kind, string> = { good: 'Leather saddle', flaky: 'Wool blanket', poison: 'Unicorn bridle' };
export const RETRY = {
  maximumRedeliveries: 3,
  initialRedeliveryDelay: 600,
  useExponentialBackOff: true,
  backOffMultiplier: 2,
} satisfies RetryPolicy;

const WORK_MS = 450;
const ORDER_LIFE_MS = 60_000;
const MOST_SHOWN = 6;

/** Places orders, works on them, and watches for them in the dead-letter queue. */
export class Warehouse {
  private orders: Order[] = [];
  private lastNumber = 1000;

  constructor(
    private readonly client: Client,
    private readonly onChange: (orders: Order[]) => void,
  ) {}

  async open(): Promise<void> {
    const own = `hoofbeatDemoTab = '${TAB}'`;
    await this.client.work(ORDERS, (job) => this.ship(job), { selector: own, concurrency: MOST_SHOWN, retry: RETRY });
    // The queue is shared with real services. The selector takes only this tab's orders and those of tabs long closed.
    const abandoned = `hoofbeatDemoTab IS NOT NULL AND JMSTimestamp < ${Date.now() - 10 * ORDER_LIFE_MS}`;
    await this.client.work(DEAD_LETTERS, (job) => this.bury(job), { selector: `${own} OR (${abandoned})` });
  }

  place(kind: Kind): void {
    const number = ++this.lastNumber;
    this.orders = [{ number, kind, attempts: [] }, ...this.orders].slice(0, MOST_SHOWN);
    this.onChange(this.orders);
    this.client
      .send(ORDERS, { number, kind }, { hoofbeatDemoTab: TAB, expiration: ORDER_LIFE_MS })
      .catch((error: Error) => this.update(number, () => ({ end: { as: 'unsent', note: error.message } })));
  }

  private async ship(job: Job): Promise<void> {
    const { number, kind } = job.json<Order>();
    const attempt: Attempt = { number: job.attempt, startedAt: performance.now() };
    const record = (latest: Attempt): void =>
      this.update(number, ({ attempts }) => ({
        attempts: [...attempts.filter((earlier) => earlier.number !== latest.number), latest],
      }));
    record(attempt);
    await new Promise((resolve) => setTimeout(resolve, WORK_MS));
    const failure = failureOf(kind, job.attempt);
    record({ ...attempt, endedAt: performance.now(), failure });
    if (failure) throw new Error(failure);
    this.update(number, () => ({ end: { as: 'shipped', note: `Acknowledged on attempt ${job.attempt}.` } }));
  }

  private bury(job: Job): void {
    if (job.headers.hoofbeatDemoTab !== TAB) return;
    const note = job.headers.dlqDeliveryFailureCause ?? '';
    this.update(job.json<Order>().number, () => ({ end: { as: 'dead', note } }));
  }

  private update(number: number, change: (order: Order) => Partial<Order>): void {
    this.orders = this.orders.map((order) => (order.number === number ? { ...order, ...change(order) } : order));
    this.onChange(this.orders);
  }
}

function failureOf(kind: Kind, attempt: number): string | undefined {
  if (kind === 'poison') return 'No such product';
  return kind === 'flaky' && attempt < 3 ? 'The payment service timed out' : undefined;
}
