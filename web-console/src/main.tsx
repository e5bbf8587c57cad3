import { type JSX, render } from 'preact';
import { Frame } from './frame.tsx';
import { get, refusals, type WhoAmI } from './live/api.ts';
import { usePoll } from './live/poll.ts';
import { useStore } from './live/store.ts';
import { Login } from './login.tsx';
import { Pending } from './parts/text.tsx';
import './styles/theme.css';
import './styles/frame.css';
import './styles/controls.css';
import './styles/data.css';
import './styles/overlays.css';

const NOBODY: WhoAmI = { auth: true, user: null, groups: [], admin: false };

function App(): JSX.Element {
  // A refusal is an answer, and is not asked again: each try would count as a guess at the password.
  const caller = usePoll(
    `caller ${useStore(refusals)}`,
    (signal) =>
      get<WhoAmI>('/whoami', {}, signal).catch((error) => (error.status === 401 ? NOBODY : Promise.reject(error))),
    () => false,
  );
  if (caller.data) return caller.data.admin ? <Frame caller={caller.data} /> : <Login />;
  return (
    <main class="alone">
      <Pending of={caller} />
    </main>
  );
}

render(<App />, document.getElementById('app') as HTMLElement);
