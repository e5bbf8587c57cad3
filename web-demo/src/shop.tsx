import type { Client } from 'hoofbeat/client';
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { alertsFor, OFFERS } from './broker.ts';

const AUDIENCES = [
  {
    name: 'Everyone',
    destination: OFFERS,
    action: 'Push offer',
    samples: ['20% off all saddles until midnight', '全场八折，今晚截止', 'Free delivery on riding boots this weekend'],
  },
  {
    name: 'Only Ann',
    destination: alertsFor('ann'),
    action: 'Push to Ann',
    samples: ['Ann, your order is on its way', 'The blanket you wanted is back in stock'],
  },
  { name: 'Only Bob', destination: alertsFor('bob'), action: 'Push to Bob', samples: ['Bob, Ann will never see this'] },
] as const;

export function Shop({ client }: { client: Client | undefined }): JSX.Element {
  const [audience, setAudience] = useState<(typeof AUDIENCES)[number]>(AUDIENCES[0]);
  const [typed, setTyped] = useState<string>();
  const [sentCount, setSentCount] = useState(0);
  const [receipt, setReceipt] = useState('');
  const text = typed ?? audience.samples[sentCount % audience.samples.length];

  function push(event: Event): void {
    event.preventDefault();
    const startedAt = performance.now();
    setReceipt('Sending…');
    setTyped(undefined);
    setSentCount(sentCount + 1);
    client?.send(audience.destination, text).then(
      () => setReceipt(`Confirmed by the broker in ${Math.ceil(performance.now() - startedAt)} ms`),
      (error: Error) => setReceipt(error.message),
    );
  }

  return (
    <form class="card shop" onSubmit={push} aria-labelledby="shop-title">
      <header class="card-head">
        <h3 id="shop-title">The shop</h3>
      </header>
      <div class="fields">
        <fieldset>
          <legend>Send to</legend>
          <div class="segments">
            {AUDIENCES.map((choice) => (
              <label key={choice.name}>
                <input
                  type="radio"
                  name="audience"
                  checked={choice === audience}
                  onChange={() => setAudience(choice)}
                />
                {choice.name}
              </label>
            ))}
          </div>
          <code class="hint">{audience.destination}</code>
        </fieldset>
        <label class="field">
          Message
          <input required autocomplete="off" value={text} onInput={(event) => setTyped(event.currentTarget.value)} />
        </label>
        <div class="actions">
          <button type="submit" class="primary" disabled={!client}>
            {audience.action}
          </button>
          <output class="hint">{receipt}</output>
        </div>
      </div>
      <footer class="card-foot">
        Any STOMP client can be the shop. From a checkout, try <code>node examples/send.mjs Hello</code>
      </footer>
    </form>
  );
}
