import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Brand } from './brand.tsx';
import { get, hasCredentials, setCredentials, type WhoAmI } from './live/api.ts';
import { refresh } from './live/poll.ts';
import { Problem } from './parts/text.tsx';

export function signOut(): void {
  setCredentials(undefined);
  refresh();
}

export function Login(): JSX.Element {
  const [problem, setProblem] = useState(hasCredentials() ? 'Your login is no longer accepted. Sign in again.' : '');
  const user = useRef<HTMLInputElement>(null);
  const secret = useRef<HTMLInputElement>(null);

  useEffect(() => {
    setCredentials(undefined);
    document.title = 'Sign in · Hoofbeat';
    user.current?.focus();
  }, []);

  async function signIn(event: Event): Promise<void> {
    event.preventDefault();
    setCredentials(authorizationOf(user.current?.value ?? '', secret.current?.value ?? ''));
    try {
      const { admin } = await get<WhoAmI>('/whoami');
      if (!admin) throw new Error('That login is right, but only the group admins may use the console.');
      refresh();
    } catch (error) {
      setCredentials(undefined);
      setProblem((error as Error).message);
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
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}

function authorizationOf(user: string, secret: string): string {
  // A real token is unchanged by this; other text might not fit in a header.
  if (user === '') return `Bearer ${encodeURIComponent(secret.trim())}`;
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${secret}`)))}`;
}
