import { errors, type JWTPayload, jwtVerify } from 'jose';
import type { JwtSettings } from '../config/settings.ts';
import type { Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Identity } from './access.ts';
import { fingerprint } from './fingerprint.ts';
import { ADMINS, tokenGroups } from './groups.ts';
import { loadTokenKeys, type TokenKeys } from './token-keys.ts';

// Half a surrogate pair is stored as U+FFFD, so two names that differed only there would share an inbox.
const USER_NAME = /^[^\p{Cc}\p{Cs}]{1,255}$/u;

/** Logs in the holders of JSON Web Tokens. */
export class Tokens {
  readonly basis: string;

  private constructor(
    private readonly jwt: JwtSettings,
    private readonly keys: TokenKeys,
    private readonly clock: Clock,
  ) {
    const { secret, publicKey, jwksUrl, issuer, audience, groupsClaim } = jwt;
    this.basis = fingerprint(secret, publicKey, jwksUrl, issuer, audience, groupsClaim, keys.algorithms);
  }

  static async load(jwt: JwtSettings, clock: Clock): Promise<Tokens> {
    return new Tokens(jwt, await loadTokenKeys(jwt), clock);
  }

  async logIn(token: string): Promise<Identity> {
    const claims = await this.verify(token);
    const { sub, exp } = claims;
    if (typeof sub !== 'string' || !USER_NAME.test(sub)) {
      throw refused('its "sub" claim must name the user, as a string of 1 to 255 printable characters');
    }
    const claimed = groupsIn(claims, this.jwt.groupsClaim);
    return {
      user: sub,
      groups: tokenGroups(claimed, claimed.includes(ADMINS)),
      expiresAt: exp === undefined ? undefined : exp * 1000,
      basis: this.basis,
    };
  }

  private async verify(token: string): Promise<JWTPayload> {
    const { issuer, audience } = this.jwt;
    const { keyFor, algorithms } = this.keys;
    try {
      const currentDate = new Date(this.clock.now());
      return (await jwtVerify(token, keyFor, { algorithms, issuer, audience, currentDate })).payload;
    } catch (error) {
      if (error instanceof StompError) throw error;
      if (error instanceof errors.JWTExpired)
        throw new StompError('token-expired', 'The token has expired. Get a new one.');
      if (error instanceof errors.JWTClaimValidationFailed) throw refused(error.message);
      if (error instanceof errors.JOSEAlgNotAllowed) throw refused(`it must be signed with ${algorithms.join(', ')}`);
      // jose's other messages may quote the token, which must stay out of the log.
      throw refused('it is malformed, or not signed with a key that the broker knows');
    }
  }
}

/** `claim` is a claim's name, or else a path such as Keycloak's `realm_access.roles`. */
function groupsIn(claims: JWTPayload, claim: string): string[] {
  const value = claims[claim] ?? claim.split('.').reduce<unknown>((at, step) => (at as JWTPayload)?.[step], claims);
  return [value].flat().filter((group) => typeof group === 'string');
}

function refused(problem: string): StompError {
  return new StompError('login-failed', `The token was refused: ${problem}. Check it against auth.jwt.`);
}
