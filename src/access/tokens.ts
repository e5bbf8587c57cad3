import { base64url, errors, type JWTPayload, jwtVerify } from 'jose';
import type { JwtSettings } from '../config/settings.ts';
import type { Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import { fingerprint } from './fingerprint.ts';
import { groupsIn, groupsToKeep, tokenGroups } from './groups.ts';
import type { Identity } from './identity.ts';
import { loadTokenKeys, type TokenKeys } from './token-keys.ts';

// Half a surrogate pair is stored as U+FFFD, so two names that differed only there would share an inbox.
const USER_NAME = /^[^\p{Cc}\p{Cs}]{1,255}$/u;
/** How far the signer's clock may be ahead of the broker's. */
const LEEWAY_MS = 30_000;
/** A CONNECT can hold no longer one, but the body of a renewal could. */
const LONGEST_TOKEN = 64 * 1024;

/** Logs in the holders of JSON Web Tokens. */
export class Tokens {
  readonly basis: string;

  private constructor(
    private readonly jwt: JwtSettings,
    private readonly keys: TokenKeys,
    private readonly groupsInUse: ReadonlySet<string>,
    private readonly clock: Clock,
  ) {
    const { secret, publicKey, jwksUrl, issuer, audience, groupsClaim, adminGroups } = jwt;
    this.basis = fingerprint(secret, publicKey, jwksUrl, issuer, audience, groupsClaim, adminGroups, keys.algorithms);
  }

  /** `groupsInUse` are those that a rule or a quota names. `previous` hands on the keys that it has fetched. */
  static async load(
    jwt: JwtSettings,
    groupsInUse: ReadonlySet<string>,
    clock: Clock,
    previous?: Tokens,
  ): Promise<Tokens> {
    return new Tokens(jwt, await loadTokenKeys(jwt, clock, previous?.keys), groupsInUse, clock);
  }

  async logIn(token: string): Promise<Identity> {
    if (token.length > LONGEST_TOKEN) throw refused(`it is longer than ${LONGEST_TOKEN} characters`);
    const claims = await this.verify(token);
    this.checkAudience(claims);
    this.checkTimes(claims);
    const { sub, exp } = claims;
    if (typeof sub !== 'string' || !USER_NAME.test(sub)) {
      throw refused('its "sub" claim must name the user, as a string of 1 to 255 printable characters');
    }
    const claimed = groupsIn(claims, this.jwt.groupsClaim);
    const isAdmin = claimed.some((group) => this.jwt.adminGroups?.includes(group));
    return {
      user: sub,
      groups: tokenGroups(groupsToKeep(claimed, this.groupsInUse), isAdmin),
      isVisitor: !isAdmin,
      expiresAt: exp === undefined ? undefined : exp * 1000,
      basis: this.basis,
      claims: new TextDecoder().decode(base64url.decode(token.split('.')[1] as string)),
    };
  }

  private async verify(token: string): Promise<JWTPayload> {
    const { keyFor, algorithms } = this.keys;
    // jose applies one tolerance to both `nbf` and `exp`, and `exp` must have none. So `checkTimes` compares the times.
    const options = { algorithms, issuer: this.jwt.issuer, clockTolerance: Number.MAX_SAFE_INTEGER };
    try {
      return (await jwtVerify(token, keyFor, options)).payload;
    } catch (error) {
      if (error instanceof StompError) throw error;
      if (error instanceof errors.JWTClaimValidationFailed) throw refused(error.message);
      if (error instanceof errors.JOSEAlgNotAllowed) throw refused(`it must be signed with ${algorithms.join(', ')}`);
      // jose's other messages may quote the token, which must stay out of the log.
      throw refused('it is malformed, or not signed with a key that the broker knows');
    }
  }

  /** Some signers' access tokens, such as Amazon Cognito's, have no `aud` and name the application instead. */
  private checkAudience({ aud, client_id, azp }: JWTPayload): void {
    const { audience } = this.jwt;
    const meantFor = aud === undefined ? [client_id, azp] : [aud].flat();
    if (audience === undefined || meantFor.includes(audience)) return;
    throw refused('its "aud" claim, or without one its "client_id" or "azp", is not the audience');
  }

  private checkTimes(claims: JWTPayload): void {
    const now = this.clock.now();
    if ((claims.exp ?? Infinity) * 1000 <= now) {
      throw new StompError('token-expired', 'The token has expired. Get a new one.');
    }
    for (const name of ['nbf', 'iat'] as const) {
      const aheadMs = (claims[name] ?? 0) * 1000 - now;
      if (aheadMs <= LEEWAY_MS) continue;
      const problem = `The token was refused: its "${name}" claim is ${Math.ceil(aheadMs / 1000)} s ahead of the broker's clock`;
      throw new StompError('login-failed', `${problem}. Give it in seconds, and check both clocks.`);
    }
  }
}

function refused(problem: string): StompError {
  return new StompError('login-failed', `The token was refused: ${problem}. Check it against auth.jwt.`);
}
