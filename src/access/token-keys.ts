import { createPublicKey, type KeyObject, subtle } from 'node:crypto';
import type { JWTVerifyGetKey } from 'jose';
import type { JwtSettings } from '../config/settings.ts';
import type { Clock } from '../runtime/clock.ts';
import { OperatorError } from '../runtime/errors.ts';
import { KeySet } from './key-set.ts';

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

// Given bytes, jose would import them again for each token.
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
