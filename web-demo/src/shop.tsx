import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { addressOf, INBOX, OFFERS } from './broker.ts';
import type { Connected } from './use-client.ts';
import { WhoIsOnline } from './who-is-online.tsx';

const AUDIENCES = [
  {
    name: 'Everyone',
    destination: OFFERS,
    action: 'Push offer',
    samples: ['20% off all saddles until midnight', '全场八折，今晚截止', 'Free delivery on riding boots this weekend'],
  },
  {
    name: 'Only Ann',
    destination: addressOf('ann', INBOX),
    action: 'Push to Ann',
    samples: ['Ann, your order is on its way', 'The blanket you wanted is back in stock'],
  },
  {
    name: 'Only Bob',
    destination: addressOf('bob', INBOX),
    action: 'Push to Bob',
    samples: ['Bob, Ann will never see this'],
  },
] as const;

export function Shop({ client, status }: Connected): JSX.Element {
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
        <WhoIsOnline client={client} status={status} />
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
          <button type="submit" class="primary" disabled={!client} onClick={ignoreSecondClick}>
            {audience.action}
          </button>
          <output class="hint">{receipt}</output>
        </div>
      </div>
      <footer class="card-foot">
        Any STOMP client can be the shop. Try <code>node examples/send.mjs Hello</code>
      </footer>
    </form>
  );
}

/** The first click has put the next sample in the field, and a double click would send that too. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail > 1) event.preventDefault();
}
