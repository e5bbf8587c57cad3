import { type Client, ClientError, connect, type Status } from 'hoofbeat/client';
import { type JSX, render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { findBroker } from './broker.ts';
import { Inbox } from './inbox.tsx';
import { Orders } from './orders.tsx';
import { Shop } from './shop.tsx';
import './page.css';
import './push.css';
import './orders.css';

function App(): JSX.Element {
  const [url, setUrl] = useState<string>();
  const [shop, setShop] = useState<Client>();
  const [status, setStatus] = useState<Status>();
  const [failure, setFailure] = useState<Error>();

  useEffect(() => {
    async function start(): Promise<void> {
      const found = await findBroker();
      // Failed jobs are the point of the demo, and are drawn on the page.
      const onError = (error: ClientError): unknown => error.code === 'handler-failed' || console.warn(error.message);
      setShop(await connect(found, { login: 'shop', onStatus: setStatus, onError }));
      setUrl(found);
    }
    start().catch(setFailure);
  }, []);

  return (
    <>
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
        <Trouble failure={failure} status={status} />

        <section aria-labelledby="push-title">
          <h2 id="push-title">Push that catches up</h2>
          <p class="intro">Push an offer. Then switch Ann offline, push a few more, and bring her back.</p>
          <div class="pair">
            <Shop client={shop} />
            <Inbox url={url} onFailure={setFailure} />
          </div>
        </section>

        <section aria-labelledby="orders-title">
          <h2 id="orders-title">Jobs that are retried, and never lost</h2>
          <p class="intro">A job that fails comes back after a wait. One that always fails becomes a dead letter.</p>
          <Orders client={shop} onFailure={setFailure} />
        </section>
      </main>
    </>
  );
}

// A browser does not tell a page why its WebSocket was refused, so the page cannot tell these apart.
const UNANSWERED =
  'The broker is not answering, or its auth and allowedOrigins shut this page out. The page keeps trying.';

function Trouble({ failure, status }: { failure?: Error; status?: Status }): JSX.Element | null {
  if (!failure && status !== 'reconnecting') return null;
  const needsLogin = failure instanceof ClientError && ['login-failed', 'forbidden'].includes(failure.code);
  const problem = needsLogin
    ? 'This broker asks for logins. The demo needs one with no auth in its config.'
    : undefined;
  return (
    <p class="trouble" role="alert">
      {problem ?? failure?.message ?? UNANSWERED}
    </p>
  );
}

// A page that comes back from the browser's cache has given up its subscription.
addEventListener('pageshow', (event) => event.persisted && location.reload());
render(<App />, document.getElementById('app') as HTMLElement);
