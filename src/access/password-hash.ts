import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';

// `scrypt:cost:salt:key`, with N = 2^cost, r = 8 and p = 1. It has no `$`, which shells and env files would expand.
const FORMAT = /^scrypt:(1[4-7]):([\w-]{22}):([\w-]{43})$/;
const COST = 15;
const SALT_BYTES = 16;
const KEY_BYTES = 32;
const MAX_MEMORY_BYTES = 256 * 1024 * 1024;

/** The value for a user's `passwordHash`. */
export async function hashPassword(password: string): Promise<string> {
  const salt = randomBytes(SALT_BYTES);
  const key = await derive(password, salt, COST);
  return `scrypt:${COST}:${salt.toString('base64url')}:${key.toString('base64url')}`;
}

export function isPasswordHash(text: string): boolean {
  return FORMAT.test(text);
}

export async function matchesHash(password: string, hash: string): Promise<boolean> {
  const [, cost, salt, key] = FORMAT.exec(hash) ?? [];
  if (!cost || !salt || !key) return false;
  const derived = await derive(password, Buffer.from(salt, 'base64url'), Number(cost));
  return timingSafeEqual(derived, Buffer.from(key, 'base64url'));
}

function derive(password: string, salt: Buffer, cost: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    scrypt(password, salt, KEY_BYTES, { N: 2 ** cost, r: 8, p: 1, maxmem: MAX_MEMORY_BYTES }, (error, key) =>
      error ? reject(error) : resolve(key),
    );
  });
}
