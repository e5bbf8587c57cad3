import type { Client } from 'hoofbeat/client';
import { Fragment, type JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { ORDERS } from './broker.ts';
import { type Attempt, GOODS, type Order, RETRY, Warehouse } from './warehouse.ts';

const ENDINGS = { shipped: 'Shipped', dead: 'ActiveMQ.DLQ', unsent: 'Not sent' };
/** The waiting that fills a whole track, with a little to spare. */
const TRACK_MS = 1.05 * RETRY.initialRedeliveryDelay * (RETRY.backOffMultiplier ** RETRY.maximumRedeliveries - 1);

export function Orders({ client, onFailure }: { client?: Client; onFailure(error: Error): void }): JSX.Element {
  const [warehouse, setWarehouse] = useState<Warehouse>();
  const [orders, setOrders] = useState<Order[]>([]);

  useEffect(() => {
    if (!client) return;
    const opening = new Warehouse(client, setOrders);
    opening.open().then(() => setWarehouse(opening), onFailure);
  }, [client, onFailure]);

  return (
    <div class="card">
      <div class="card-head actions">
        <button type="button" class="primary" disabled={!warehouse} onClick={() => warehouse?.place('good')}>
          Send an order
        </button>
        <button type="button" disabled={!warehouse} onClick={() => warehouse?.place('flaky')}>
          Send a flaky order
        </button>
        <button type="button" disabled={!warehouse} onClick={() => warehouse?.place('poison')}>
          Send a poison order
        </button>
        <code class="hint">{ORDERS}</code>
      </div>
      {orders.length === 0 ? (
        <p class="empty">No orders yet. Send a poison one, and watch the broker give up on it.</p>
      ) : (
        <ol class="orders" aria-label="Orders">
          {orders.map((order) => (
            <OrderView key={order.number} order={order} />
          ))}
        </ol>
      )}
      <footer class="card-foot">
        The worker asks for {RETRY.maximumRedeliveries} retries, the first after {seconds(RETRY.initialRedeliveryDelay)}{' '}
        and each wait twice the last. The broker does the rest; the times above are measured.
      </footer>
    </div>
  );
}

function OrderView({ order: { number, kind, attempts, end } }: { order: Order }): JSX.Element {
  const last = attempts.at(-1);
  return (
    <li class="order" data-end={end?.as}>
      <p class="goods">
        <b>{GOODS[kind]}</b>
        <span class="hint">Order {number}</span>
      </p>
      <div class="track">
        {attempts.map((attempt, index) => {
          const next = attempts[index + 1];
          const isWaiting = attempt.endedAt !== undefined && (next || !end);
          return (
            <Fragment key={attempt.number}>
              <AttemptView attempt={attempt} />
              {isWaiting && <Wait from={attempt.endedAt as number} until={next?.startedAt} />}
            </Fragment>
          );
        })}
        {end && <span class="lead-out" />}
      </div>
      <output class="ending">{end ? ENDINGS[end.as] : last ? `Attempt ${last.number}` : 'Queued'}</output>
      <p class="note hint">{end?.note ?? attempts.findLast(({ failure }) => failure)?.failure}</p>
    </li>
  );
}

function AttemptView({ attempt: { number, endedAt, failure } }: { attempt: Attempt }): JSX.Element {
  const state = endedAt === undefined ? 'running' : failure ? 'failed' : 'done';
  return (
    <span class="attempt" data-state={state} role="img" aria-label={`Attempt ${number}: ${state}`}>
      {{ running: number, failed: '✕', done: '✓' }[state]}
    </span>
  );
}

/** Drawn to scale, and growing until the next attempt starts. */
function Wait({ from, until }: { from: number; until: number | undefined }): JSX.Element {
  const [now, setNow] = useState(from);
  useEffect(() => {
    if (until !== undefined) return;
    let frame = requestAnimationFrame(function tick(): void {
      setNow(performance.now());
      frame = requestAnimationFrame(tick);
    });
    return () => cancelAnimationFrame(frame);
  }, [until]);
  const waited = (until ?? now) - from;
  return (
    <span class="wait" style={{ '--share': waited / TRACK_MS }}>
      {waited > RETRY.initialRedeliveryDelay / 3 && <span>{seconds(waited)}</span>}
    </span>
  );
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)}\u00a0s`;
}
