import { type JSX, render } from 'preact';
import { useEffect } from 'preact/hooks';
import { Frame } from './frame.tsx';
import { get, hasCredentials, refusals, type WhoAmI } from './live/api.ts';
import { usePoll } from './live/poll.ts';
import { useStore } from './live/store.ts';
import { askToSignIn, Login, signedOut } from './login.tsx';
import { keepFocus } from './parts/focus.ts';
import { Pending } from './parts/text.tsx';
import './styles/theme.css';
import './styles/frame.css';
import './styles/controls.css';
import './styles/data.css';
import './styles/overlays.css';

const NOBODY: WhoAmI = { auth: true, user: null, groups: [], admin: false };

function App(): JSX.Element {
  const ended = useStore(signedOut);
  return ended ? <Login reason={ended.reason} /> : <Console />;
}

function Console(): JSX.Element {
  // A refusal is an answer, and is not asked again: each try would count as a guess at the password.
  const caller = usePoll(
    `caller ${useStore(refusals)}`,
    (signal) =>
      get<WhoAmI>('/whoami', {}, signal).catch((error) => (error.status === 401 ? NOBODY : Promise.reject(error))),
    () => false,
  );
  useEffect(() => {
    if (caller.data?.admin === false)
      askToSignIn(hasCredentials() ? 'You are no longer signed in. Sign in again.' : '');
  }, [caller.data]);
  if (caller.data?.admin) return <Frame caller={caller.data} />;
  return (
    <main class="alone">
      <Pending of={caller} />
    </main>
  );
}

const root = document.getElementById('app') as HTMLElement;
keepFocus(root);
render(<App />, root);
