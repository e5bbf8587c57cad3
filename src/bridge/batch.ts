import type Denque from 'denque';
import type { BrokerLink, Problem } from './broker-link.ts';
import { type Delivery, sendHeaders } from './translation.ts';

/** An open transaction counts towards a queue's memory limit in ActiveMQ, and one that outgrew it would never end. */
const MOST = { messages: 200, bytes: 256 * 1024 };

/** Takes the next transaction's messages from the front of `unsent`: at least one, and at most `window`. */
export function takeBatch<Item extends Delivery>(unsent: Denque<Item>, window: number): Item[] {
  const batch: Item[] = [];
  let bytes = 0;
  for (
    let next = unsent.peekFront();
    next && batch.length < Math.min(window, MOST.messages);
    next = unsent.peekFront()
  ) {
    bytes += next.message.size;
    if (batch.length > 0 && bytes > MOST.bytes) break;
    batch.push(unsent.shift() as Item);
  }
  return batch;
}

/**
 * Sends messages to ActiveMQ in one transaction, since it flushes each send that stands alone. It also goes on after a
 * refusal, and would commit the others, so COMMIT waits until each SEND has been taken.
 */
export function sendBatch(
  link: BrokerLink,
  batch: readonly Delivery[],
  now: number,
  events: { committed(): void; refused(refusal: Problem, culprit: Delivery | undefined): void },
): void {
  const transaction = 'batch';
  let waiting = batch.length;
  const commit = (): void =>
    link.send('COMMIT', [['transaction', transaction]], (refusal) =>
      refusal ? events.refused(refusal, undefined) : events.committed(),
    );
  link.send('BEGIN', [['transaction', transaction]]);
  for (const delivery of batch) {
    const answered = (refusal: Problem | undefined): void => {
      if (refusal) events.refused(refusal, delivery);
      else if (--waiting === 0) commit();
    };
    const headers = sendHeaders(delivery, link.product, now).set('transaction', transaction);
    link.send('SEND', headers, answered, delivery.message.body);
  }
}
