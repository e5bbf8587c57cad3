import { createHmac, randomBytes } from 'node:crypto';

const KEY = randomBytes(32);

/**
 * A short keyed hash of secrets or long text. The key is random and stays in this process, so a client cannot predict
 * a fingerprint, and comparing two with `===` leaks nothing about the secrets through its timing.
 */
export function fingerprint(...parts: unknown[]): string {
  return createHmac('sha256', KEY).update(JSON.stringify(parts)).digest('base64');
}
