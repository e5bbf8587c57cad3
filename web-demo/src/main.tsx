import { type JSX, render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { findBroker } from './broker.ts';
import { Orders } from './orders.tsx';
import { Push } from './push.tsx';
import { type Connected, useClient } from './use-client.ts';
import './page.css';
import './push.css';
import './orders.css';

function App(): JSX.Element {
  const [url, setUrl] = useState<string>();
  const [failure, setFailure] = useState<Error>();
  const shop = useClient(url, 'shop');
  useEffect(() => void findBroker().then(setUrl, setFailure), []);
  const trouble = failure?.message ?? troubleOf(shop);

  return (
    <>
      {trouble && (
        <p class="trouble" role="alert">
          {trouble}
        </p>
      )}
      <header class="masthead">
        <p class="brand">
          <img src="icon.svg" alt="" width={28} height={28} />
          Hoofbeat
        </p>
        <nav aria-label="Other pages">
          <a href="classic.html">Classic page</a>
          <a href="../console/">Console</a>
        </nav>
      </header>
      <main>
        <h1>
          Messages that arrive, <em>even after a stumble.</em>
        </h1>
        <p class="lede">Everything here goes through the broker that you just started, as STOMP over WebSocket.</p>

        <section aria-labelledby="push-title">
          <h2 id="push-title">Push that catches up</h2>
          <p class="intro">
            Switch Ann offline and push a few messages. Then bring her back, reload, or restart the broker.
          </p>
          <Push url={url} shop={shop} />
        </section>

        <section aria-labelledby="orders-title">
          <h2 id="orders-title">Jobs that are retried, and never lost</h2>
          <p class="intro">A job that fails comes back after a wait. One that always fails becomes a dead letter.</p>
          <Orders {...shop} />
        </section>
      </main>
    </>
  );
}

function troubleOf({ client, status, failure }: Connected): string | undefined {
  if (failure && ['login-failed', 'forbidden'].includes(failure.code)) {
    return 'This broker asks for logins. The demo needs one with no auth in its config.';
  }
  if (status !== 'reconnecting') return failure?.message;
  if (client) return 'The broker has stopped, or is out of reach. The page keeps trying, and will catch up.';
  // A browser does not tell a page why its WebSocket was refused.
  return "The broker's WebSocket port does not answer, or allowedOrigins shuts this page out. The page keeps trying.";
}

render(<App />, document.getElementById('app') as HTMLElement);
