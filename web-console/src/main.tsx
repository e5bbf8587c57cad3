import { type JSX, render } from 'preact';
import { useEffect } from 'preact/hooks';
import { Layout } from './layout.tsx';
import { get, hasCredentials, loginRefusals, type WhoAmI } from './live/api.ts';
import { useObservable } from './live/observable.ts';
import { usePoll } from './live/poll.ts';
import { askToSignIn, Login, signedOut } from './login.tsx';
import { keepFocus } from './parts/focus.ts';
import { Pending } from './parts/text.tsx';
import './styles/theme.css';
import './styles/layout.css';
import './styles/controls.css';
import './styles/data.css';
import './styles/overlays.css';

const NOBODY: WhoAmI = { auth: true, user: null, groups: [], admin: false };

function App(): JSX.Element {
  const ended = useObservable(signedOut);
  return ended ? <Login reason={ended.reason} /> : <Console />;
}

function Console(): JSX.Element {
  // A refusal is an answer, and is not asked again: each try would count as a guess at the password.
  const caller = usePoll(
    `caller ${useObservable(loginRefusals)}`,
    (signal) =>
      get<WhoAmI>('/whoami', {}, signal).catch((error) => (error.status === 401 ? NOBODY : Promise.reject(error))),
    () => false,
  );
  useEffect(() => {
    if (caller.data?.admin === false)
      askToSignIn(hasCredentials() ? 'You are no longer signed in. Sign in again.' : '');
  }, [caller.data]);
  if (caller.data?.admin) return <Layout caller={caller.data} />;
  return (
    <main class="alone">
      <Pending of={caller} />
    </main>
  );
}

const root = document.getElementById('app') as HTMLElement;
keepFocus(root);
render(<App />, root);
