import { Fragment, type JSX } from 'preact';
import { useEffect, useReducer, useState } from 'preact/hooks';
import { ORDERS } from './broker.ts';
import { type Attempt, GOODS, type Kind, type Progress, withEvent } from './order.ts';
import { type Connected, warn } from './use-client.ts';
import { DEAD_LETTERS_IN_CONSOLE, useDeadLetters } from './use-dead-letters.ts';
import { openWarehouse, placeOrder, RETRY } from './warehouse.ts';

const MOST_SHOWN = 8;
/** The waiting that fills a whole track, with a little to spare. */
const TRACK_MS = 1.05 * RETRY.initialRedeliveryDelay * (RETRY.backOffMultiplier ** RETRY.maximumRedeliveries - 1);

export function Orders(shop: Connected): JSX.Element {
  const { client } = shop;
  const [isOpen, setOpen] = useState(false);
  const [orders, show] = useReducer(withEvent, []);
  const deadLetters = useDeadLetters(shop, Math.max(0, ...orders.map(({ replayedAt = 0 }) => replayedAt)));

  useEffect(() => {
    if (client) openWarehouse(client, show).then(() => setOpen(true), warn);
  }, [client]);

  function place(kind: Kind): void {
    const id = crypto.getRandomValues(new Uint32Array(2)).join('-');
    const number = Math.max(1000, ...orders.map(({ order }) => order.number)) + 1;
    if (client) void placeOrder(client, { id, number, kind, placedAt: Date.now() }, show);
  }

  return (
    <div class="card">
      <div class="card-head actions">
        <button type="button" class="primary" disabled={!isOpen} onClick={() => place('good')}>
          Send an order
        </button>
        <button type="button" disabled={!isOpen} onClick={() => place('flaky')}>
          Send a flaky order
        </button>
        <button type="button" disabled={!isOpen} onClick={() => place('poison')}>
          Send a poison order
        </button>
        <code class="hint">{ORDERS}</code>
      </div>
      {orders.length === 0 ? (
        <p class="empty">No orders yet. Send a poison one, and watch the broker give up on it.</p>
      ) : (
        <ol class="orders" aria-label="Orders">
          {orders.slice(0, MOST_SHOWN).map((progress) => (
            <OrderView key={progress.order.id} progress={progress} deadCause={deadLetters.get(progress.order.id)} />
          ))}
        </ol>
      )}
      <footer class="card-foot">
        The worker asks for {RETRY.maximumRedeliveries} retries, the first after {seconds(RETRY.initialRedeliveryDelay)}{' '}
        and each wait twice the last. The broker does the rest; the times above are measured.
        {orders.length > MOST_SHOWN && ` These are the latest ${MOST_SHOWN} orders.`}
      </footer>
    </div>
  );
}

type End = 'shipped' | 'dead' | 'unsent' | 'out-of-retries';

function outcomeOf(
  { step, attempts, reason }: Progress,
  deadCause?: string,
): { end?: End; label: string; note?: string } {
  const last = attempts.at(-1);
  const note = attempts.findLast(({ failure }) => failure)?.failure;
  if (step === 'shipped') return { end: 'shipped', label: 'Shipped', note: `Acknowledged on attempt ${last?.number}.` };
  if (deadCause !== undefined) return { end: 'dead', label: 'ActiveMQ.DLQ', note: deadCause };
  if (step === 'unsent') return { end: 'unsent', label: 'Not sent', note: reason };
  if (!last) return { label: step === 'sending' ? 'Sending…' : 'Queued' };
  const isLastFailed = step === 'failed' && last.number > RETRY.maximumRedeliveries;
  return isLastFailed
    ? { end: 'out-of-retries', label: 'Out of retries', note }
    : { label: `Attempt ${last.number}`, note };
}

function OrderView({ progress, deadCause }: { progress: Progress; deadCause?: string }): JSX.Element {
  const { order, attempts, replayedAt } = progress;
  const { end, label, note } = outcomeOf(progress, deadCause);
  return (
    <li class="order" data-end={end}>
      <p class="goods">
        <b>{GOODS[order.kind]}</b>
        <span class="hint">
          Order {order.number} {replayedAt && <span class="tag">replayed</span>}
        </span>
      </p>
      <div class="track">
        {attempts.map((attempt, index) => {
          const next = attempts[index + 1];
          const isWaiting = next || (attempt.endedAt && !end);
          return (
            <Fragment key={attempt.number}>
              <AttemptView attempt={attempt} isOver={Boolean(next || end)} />
              {isWaiting && <Wait from={attempt.endedAt ?? attempt.startedAt} until={next?.startedAt} />}
            </Fragment>
          );
        })}
        {end && <span class="lead-out" />}
      </div>
      <output class="ending">{label}</output>
      <p class="note hint">
        {note}
        {end === 'dead' && ' · '}
        {end === 'dead' && (
          <a href={DEAD_LETTERS_IN_CONSOLE} target="_blank" rel="noopener">
            Replay it in the console
          </a>
        )}
      </p>
    </li>
  );
}

/** An attempt that is over but never ended was interrupted, as by a reload of its worker's tab. */
function AttemptView({
  attempt: { number, endedAt, failure },
  isOver,
}: {
  attempt: Attempt;
  isOver: boolean;
}): JSX.Element {
  const ifEnded = failure ? 'failed' : 'done';
  const ifNotEnded = isOver ? 'interrupted' : 'running';
  const state = endedAt === undefined ? ifNotEnded : ifEnded;
  const name = `Attempt ${number}: ${state}`;
  return (
    <span class="attempt" data-state={state} role="img" aria-label={name} title={name}>
      {{ running: number, interrupted: '!', failed: '✕', done: '✓' }[state]}
    </span>
  );
}

/** Drawn to scale, and growing until the next attempt starts. */
function Wait({ from, until }: { from: number; until: number | undefined }): JSX.Element {
  const [now, setNow] = useState(from);
  useEffect(() => {
    if (until !== undefined) return;
    let frame = requestAnimationFrame(function tick(): void {
      setNow(Date.now());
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
