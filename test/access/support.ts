import { type JWTPayload, SignJWT } from 'jose';
import { createAccess } from '../../src/access/create-access.ts';
import type { AuthSettings } from '../../src/config/settings.ts';
import { type Clock, systemClock } from '../../src/runtime/clock.ts';

export const SECRET = 'the tests sign their tokens with these words';

export function accessWith(auth: Partial<AuthSettings>, clock: Clock = systemClock) {
  return createAccess({ auth: { users: [], rules: [], quotas: [], anonymous: false, ...auth } }, clock);
}

export function sign(claims: object, key: Parameters<SignJWT['sign']>[0] = Buffer.from(SECRET), header = {}) {
  return new SignJWT(claims as JWTPayload).setProtectedHeader({ alg: 'HS256', ...header }).sign(key);
}

/** The user whom an attempt lets in, or the code that it is refused with. */
export async function outcomeOf(attempt: () => unknown): Promise<string | undefined> {
  try {
    return ((await attempt()) as { user?: string }).user;
  } catch (error) {
    return (error as { code: string }).code;
  }
}
