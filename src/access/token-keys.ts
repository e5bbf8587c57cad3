import { createPublicKey, type KeyObject, subtle } from 'node:crypto';
import { createRemoteJWKSet, errors, type JWTVerifyGetKey } from 'jose';
import type { JwtSettings } from '../config/settings.ts';
import type { Clock } from '../runtime/clock.ts';
import { waitAtMost } from '../runtime/concurrency.ts';
import { OperatorError, StompError } from '../runtime/errors.ts';

export interface TokenKeys {
  keyFor: JWTVerifyGetKey;
  /** The config's key decides these, never a token's own header. */
  algorithms: string[];
  keySet?: KeySet;
}

const SECRET_ALGORITHMS = ['HS256', 'HS384', 'HS512'];
const PUBLIC_KEY_ALGORITHMS: Record<string, string[]> = {
  rsa: ['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512'],
  prime256v1: ['ES256'],
  secp384r1: ['ES384'],
  secp521r1: ['ES512'],
  ed25519: ['EdDSA', 'Ed25519'],
};
const MIN_RSA_BITS = 2048;

/** A key set is taken over from `previous`, so that a reload during an outage does not lose the last good keys. */
export async function loadTokenKeys(jwt: JwtSettings, clock: Clock, previous?: TokenKeys): Promise<TokenKeys> {
  const keys = await keysOf(jwt, clock, previous?.keySet);
  const possible = keys.algorithms;
  const algorithms = jwt.algorithms ?? possible;
  const unfit = algorithms.find((algorithm) => !possible.includes(algorithm));
  if (unfit) {
    throw new OperatorError(
      `auth.jwt.algorithms has ${unfit}, which does not fit the key. Use ${possible.join(', ')}.`,
    );
  }
  return { ...keys, algorithms };
}

async function keysOf(
  { secret, publicKey, jwksUrl }: JwtSettings,
  clock: Clock,
  known: KeySet | undefined,
): Promise<TokenKeys> {
  if (secret !== undefined) return fromSecret(secret);
  if (publicKey !== undefined) return fromPublicKey(publicKey);
  return fromKeySet(known && known.url === jwksUrl ? known : new KeySet(jwksUrl as string, clock));
}

// The keys are imported once here. Given the secret's bytes, jose would import them again for each token.
async function fromSecret(secret: string): Promise<TokenKeys> {
  const keys = await Promise.all(
    SECRET_ALGORITHMS.map((algorithm) =>
      subtle.importKey('raw', Buffer.from(secret), { name: 'HMAC', hash: `SHA-${algorithm.slice(2)}` }, false, [
        'verify',
      ]),
    ),
  );
  return {
    algorithms: SECRET_ALGORITHMS,
    keyFor: ({ alg }) => keys[SECRET_ALGORITHMS.indexOf(alg)] as (typeof keys)[0],
  };
}

function fromPublicKey(pem: string): TokenKeys {
  let key: KeyObject;
  try {
    key = createPublicKey(pem);
  } catch {
    throw new OperatorError('auth.jwt.publicKey is not a public key. Give its PEM text, from "-----BEGIN" on.');
  }
  const { namedCurve, modulusLength = MIN_RSA_BITS } = key.asymmetricKeyDetails ?? {};
  const algorithms = PUBLIC_KEY_ALGORITHMS[namedCurve ?? String(key.asymmetricKeyType)];
  if (!algorithms || modulusLength < MIN_RSA_BITS) {
    throw new OperatorError(
      `auth.jwt.publicKey must be RSA of ${MIN_RSA_BITS} bits or more, P-256, P-384, P-521 or Ed25519.`,
    );
  }
  return { algorithms, keyFor: () => key };
}

function fromKeySet(keySet: KeySet): TokenKeys {
  return { algorithms: Object.values(PUBLIC_KEY_ALGORITHMS).flat(), keyFor: keySet.keyFor, keySet };
}

const FRESH_FOR_MS = 10 * 60_000;
const USABLE_FOR_MS = 24 * 3600_000;
/** Anyone can send a token with a made-up `kid`, so such tokens must not each cause a fetch. */
const REFETCH_AFTER_MS = 5000;
/** How long a routine fetch may hold up logins that the keys in hand could serve. */
const LONGEST_HOLD_MS = 1000;

/** The keys at `auth.jwt.jwksUrl`. It fetches only when a token needs it, and one fetch at a time. */
class KeySet {
  private readonly remote: ReturnType<typeof createRemoteJWKSet>;
  private fetchedAt = -Infinity;
  private triedAt = -Infinity;
  /** Why the last fetch failed, if it did. */
  private failure: string | undefined;
  private fetching: Promise<void> | undefined;
  private holding: Promise<void> | undefined;

  constructor(
    readonly url: string,
    private readonly clock: Clock,
  ) {
    // With these jose fetches only on `reload`, and keeps the keys that it has when that fails.
    this.remote = createRemoteJWKSet(new URL(url), { cacheMaxAge: Infinity, cooldownDuration: Infinity });
  }

  readonly keyFor: JWTVerifyGetKey = async (header, token) => {
    const askedAt = this.clock.uptime();
    const fetchedBefore = this.fetchedAt;
    if (askedAt - this.fetchedAt >= USABLE_FOR_MS) {
      await this.fetch();
      if (this.failure) throw unreadable(this.failure);
    } else if (askedAt - this.fetchedAt >= FRESH_FOR_MS && this.mayFetch()) {
      await this.refresh();
    }

    const find = () =>
      this.remote(header, token).catch((error: Error) => {
        if (error instanceof errors.JWKSNoMatchingKey) return undefined;
        throw error instanceof errors.JWKSMultipleMatchingKeys ? error : unreadable(error.message);
      });
    let key = await find();
    if (!key && this.fetchedAt === fetchedBefore) {
      // The signer may have begun to use a new key since the last fetch.
      if (!this.mayFetch()) throw this.failure ? unreadable(this.failure) : notLookedUp();
      await this.fetch();
      if (this.failure) throw unreadable(this.failure);
      key = await find();
    }
    if (key) return key;
    throw new errors.JWKSNoMatchingKey();
  };

  private mayFetch(): boolean {
    return this.clock.uptime() - this.triedAt >= REFETCH_AFTER_MS;
  }

  /** Waits a little for the new keys, so that a withdrawn one lets no one in, unless the server is known to be down. */
  private async refresh(): Promise<void> {
    const fetched = this.fetch();
    if (this.failure) return;
    this.holding ??= waitAtMost(this.clock, LONGEST_HOLD_MS, fetched);
    await this.holding;
  }

  /** Never rejects: it sets `failure` instead. */
  private fetch(): Promise<void> {
    this.fetching ??= this.remote
      .reload()
      .then(
        () => undefined,
        (error: Error) => error.message || error.name,
      )
      .then((failure) => {
        this.fetching = undefined;
        this.holding = undefined;
        this.failure = failure;
        this.triedAt = this.clock.uptime();
        if (!failure) this.fetchedAt = this.triedAt;
      });
    return this.fetching;
  }
}

// The token may well be good, so its client should try again rather than give up.
function unreadable(cause: string): StompError {
  const problem = `The keys at auth.jwt.jwksUrl could not be read (${cause})`;
  return new StompError('login-unavailable', `${problem}. Try again shortly.`);
}

function notLookedUp(): StompError {
  const problem = "The token's key is not among those just fetched from auth.jwt.jwksUrl";
  return new StompError('login-unavailable', `${problem}. Try again in a few seconds, when they can be fetched anew.`);
}
