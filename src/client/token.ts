import { ClientError, reasonOf } from './errors.ts';
import type { Link } from './link.ts';
import type { Settings } from './options.ts';

const SHORTEST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 24 * 3600_000;
/** A token that starts later than this is a mistake, and not worth waiting for. */
const LONGEST_START_WAIT_MS = 5 * 60_000;

export async function fetchToken({ token }: Settings): Promise<string | undefined> {
  try {
    return typeof token === 'function' ? await token() : token;
  } catch (cause) {
    throw new ClientError('token-unavailable', `The token function threw: ${reasonOf(cause)}`, { cause });
  }
}

/** Gives the link a new token whenever half of the last one's time is up. Returns a function that stops it. */
export function keepRenewed(link: Link, first: string, settings: Settings): () => void {
  let inForce = first;
  let lastFetched = first;
  let expiresAt = expiryOf(first, false);
  let timer: ReturnType<typeof setTimeout> | undefined;
  let stopped = false;

  function schedule(): void {
    if (stopped || expiresAt === undefined) return;
    timer = setTimeout(renew, Math.min(Math.max((expiresAt - Date.now()) / 2, SHORTEST_WAIT_MS), LONGEST_WAIT_MS));
  }

  async function renew(): Promise<void> {
    const next = await fetchToken(settings).catch(settings.onError);
    if (next && next !== inForce) {
      const nextExpiry = expiryOf(next, next !== lastFetched);
      lastFetched = next;
      const refusal = await link.tell('SEND', { destination: '/auth/renew' }, new TextEncoder().encode(next));
      // After a refusal the old token still holds, so the next try comes when half of what it has left is up.
      if (refusal) settings.onError(refusal);
      else [inForce, expiresAt] = [next, nextExpiry];
    }
    schedule();
  }

  schedule();
  return () => {
    stopped = true;
    clearTimeout(timer);
  };
}

/** When a token expires by this device's clock, which may be far from the issuer's. */
export function expiryOf(token: string, isFresh: boolean, now = Date.now()): number | undefined {
  const { exp, iat } = claimsOf(token);
  if (typeof exp !== 'number') return undefined;
  const stated = exp * 1000;
  if (typeof iat !== 'number') return stated > now ? stated : undefined;
  const ifIssuedNow = now + (exp - iat) * 1000;
  // The broker took the token, so if it looks expired, it is the clock that is wrong.
  return isFresh || stated <= now ? ifIssuedNow : Math.min(stated, ifIssuedNow);
}

/** Whether a token is not valid yet by this device's clock, but soon will be. */
export function startsSoon(token: string, now = Date.now()): boolean {
  const { nbf } = claimsOf(token);
  return typeof nbf === 'number' && nbf * 1000 > now && nbf * 1000 - now <= LONGEST_START_WAIT_MS;
}

function claimsOf(token: string): { exp?: unknown; iat?: unknown; nbf?: unknown } {
  try {
    return { ...JSON.parse(atob((token.split('.')[1] ?? '').replaceAll('-', '+').replaceAll('_', '/'))) };
  } catch {
    return {};
  }
}
