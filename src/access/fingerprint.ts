import { createHmac, randomBytes } from 'node:crypto';

const KEY = randomBytes(32);

/**
 * A short stand-in for secrets or long text. Its key never leaves this process, so no client can aim at a value,
 * and the time that `===` takes over two of them tells nothing of what they stand for.
 */
export function fingerprint(...parts: unknown[]): string {
  return createHmac('sha256', KEY).update(JSON.stringify(parts)).digest('base64');
}
