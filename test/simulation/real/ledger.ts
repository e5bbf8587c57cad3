import type { Received } from '../../support/wire.ts';
import { bodyOf } from '../stream.ts';

/** One SEND or one transaction. Each of its parts should come out of the broker once. */
export interface Order {
  number: number;
  parts: string[];
  bytes: number;
  isConfirmed: boolean;
  /** The `message-id` of each part that has come. */
  ids: Map<string, string>;
  acknowledged: Set<string>;
}

/** What went into the broker and what came out. It forgets an order once all of it is confirmed as acknowledged. */
export class Ledger {
  readonly faults: string[] = [];
  readonly totals = { confirmedMessages: 0, confirmedTransactions: 0, deliveries: 0 };
  private readonly open = new Map<number, Order>();
  private lastNumber = 0;

  place(parts: string[], bytes: number): Order {
    const number = ++this.lastNumber;
    const order = { number, parts, bytes, isConfirmed: false, ids: new Map(), acknowledged: new Set<string>() };
    this.open.set(number, order);
    return order;
  }

  confirm(order: Order, isTransaction: boolean): void {
    order.isConfirmed = true;
    this.totals.confirmedMessages += order.parts.length;
    if (isTransaction) this.totals.confirmedTransactions++;
  }

  /** Gives what to call once the message's ACK is confirmed. */
  arrive(part: string, { headers, bytes }: Received): () => void {
    const number = Number(headers.order);
    const id = headers['message-id'];
    const order = this.open.get(number);
    const fault = (what: string) => this.faults.push(`Order ${number}, part ${part}, ${what}.`);
    this.totals.deliveries++;
    if (!order || order.acknowledged.has(part)) fault('came back after its ACK was confirmed');
    if (!order) return () => {};
    if (!order.parts.includes(part)) fault('was never sent');
    if (!bytes.equals(bodyOf(number, order.bytes))) fault('has another body than was sent');
    if ((order.ids.get(part) ?? id) !== id) fault('was stored twice');
    order.ids.set(part, id);
    return () => {
      order.acknowledged.add(part);
      if (order.acknowledged.size === order.parts.length) this.open.delete(number);
    };
  }

  /** All that was confirmed and has yet to come, and the rest of each transaction that has come in part. */
  missing(): string[] {
    return [...this.open.values()]
      .filter(({ isConfirmed, ids }) => isConfirmed || ids.size > 0)
      .flatMap(({ number, parts, ids, isConfirmed }) => {
        const what = isConfirmed ? 'was confirmed and is lost' : 'is missing from a transaction that applied';
        return parts.filter((part) => !ids.has(part)).map((part) => `Order ${number}, part ${part}, ${what}.`);
      });
  }
}
