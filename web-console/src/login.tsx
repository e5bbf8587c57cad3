import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Brand } from './brand.tsx';
import { ApiError, READ_TIMEOUT_MS, request, setCredentials, type WhoAmI } from './live/api.ts';
import { Observable } from './live/observable.ts';
import { hrefOf } from './live/route.ts';
import { Problem } from './parts/text.tsx';

/** Set once no one is signed in, with the reason if that was not their choice. Only a reload ends it. */
export const signedOut = new Observable<{ reason: string } | undefined>(undefined);

/** This makes no request, so the screen is cleared at once even while the broker is out of reach. */
export function askToSignIn(reason = ''): void {
  setCredentials(undefined);
  signedOut.set({ reason });
}

export function signOut(): void {
  askToSignIn();
  // The address may hold what was searched for.
  location.replace(hrefOf(''));
}

export function Login({ reason }: { reason: string }): JSX.Element {
  const [problem, setProblem] = useState(reason);
  const [isBusy, setBusy] = useState(false);
  const user = useRef<HTMLInputElement>(null);
  const secret = useRef<HTMLInputElement>(null);

  useEffect(() => {
    document.title = 'Sign in · Hoofbeat';
    user.current?.focus();
  }, []);

  async function signIn(event: Event): Promise<void> {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setProblem('');
    const name = user.current?.value ?? '';
    const authorization = authorizationOf(name, secret.current?.value ?? '');
    try {
      await checkAdmin(authorization);
      setCredentials(authorization);
      // A new page has nothing of the last user's, such as notices, drafts or requests that are still under way.
      location.reload();
    } catch (error) {
      setBusy(false);
      setProblem(explain(error as Error, name));
      secret.current?.select();
    }
  }

  return (
    <main class="alone">
      <form class="card" onSubmit={signIn}>
        <Brand />
        <h1>Sign in</h1>
        <label>
          User
          <input ref={user} name="username" autocomplete="username" autocapitalize="none" spellcheck={false} />
        </label>
        <label>
          Password or token
          <input ref={secret} name="password" type="password" autocomplete="current-password" required />
        </label>
        <p class="hint">With a token, leave the user empty.</p>
        <Problem text={problem} />
        <button type="submit" class="primary" aria-disabled={isBusy}>
          {isBusy ? 'Signing in…' : 'Sign in'}
        </button>
      </form>
    </main>
  );
}

async function checkAdmin(authorization: string): Promise<void> {
  const response = await request('GET', '/whoami', {}, { authorization, signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  const { admin } = (await response.json()) as WhoAmI;
  if (!admin) throw new Error('That is right, but only the group admins may use the console.');
}

/** The broker words a refusal for those who write a client or its config, and this form has other names for its fields. */
function explain(error: Error, user: string): string {
  if (!(error instanceof ApiError) || error.status !== 401) return error.message;
  if (user !== '') return 'The user or the password is wrong.';
  return 'That token is wrong or has expired. To sign in with a password, fill in User too.';
}

function authorizationOf(user: string, secret: string): string {
  // A real token is unchanged by this; other text might not fit in a header.
  if (user === '') return `Bearer ${encodeURIComponent(secret.trim())}`;
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${secret}`)))}`;
}
