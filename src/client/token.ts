import { ClientError, reasonOf } from './errors.ts';
import { frameOf } from './frames.ts';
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

/** Gives one link a new token whenever half of the last one's time is up, and when asked to. */
export class TokenRenewal {
  private lastFetched: string;
  private expiresAt: number | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private latest: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly link: Link,
    private inForce: string,
    private readonly settings: Settings,
  ) {
    this.lastFetched = inForce;
    this.expiresAt = expiryOf(inForce, false);
    this.schedule();
  }

  /** Renewals run one at a time, so that a token which was slow to fetch cannot replace a newer one. */
  renew(): Promise<void> {
    const renewed = this.latest.then(() => this.fetchAndSend());
    // After a failure the old token still holds, so the next try comes when half of what it has left is up.
    const schedule = (): void => this.schedule();
    this.latest = renewed.then(schedule, schedule);
    return renewed;
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private schedule(): void {
    clearTimeout(this.timer);
    if (!this.link.isOpen || this.expiresAt === undefined) return;
    const wait = Math.min(Math.max((this.expiresAt - Date.now()) / 2, SHORTEST_WAIT_MS), LONGEST_WAIT_MS);
    this.timer = setTimeout(() => this.renew().catch(this.settings.onError), wait);
  }

  private async fetchAndSend(): Promise<void> {
    const next = await fetchToken(this.settings);
    if (!next) throw new ClientError('token-unavailable', 'The token function returned no token.');
    if (next === this.inForce) return;
    const expiresAt = expiryOf(next, next !== this.lastFetched);
    this.lastFetched = next;
    const refusal = await this.link.request(frameOf('SEND', { destination: '/auth/renew' }, next));
    if (refusal) throw refusal;
    this.inForce = next;
    this.expiresAt = expiresAt;
  }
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
