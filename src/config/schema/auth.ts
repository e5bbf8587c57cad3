import { z } from 'zod';
import { claimNamedBy } from '../../access/claims.ts';
import { ASSIGNED } from '../../access/groups.ts';
import { isPasswordHash } from '../../access/password-hash.ts';
import { parseMatch } from '../../names/address.ts';
import { quote } from '../../runtime/errors.ts';
import type { AuthConfig, UserConfig } from '../config.ts';
import type { AuthorizeSettings, JwtSettings } from '../settings.ts';
import { checking, exactlyOne, flag, list, match, problemWithMatch, section, text, whole } from './values.ts';

/** RFC 7518, section 3.2: an HMAC key is at least as long as the hash. */
const SHORTEST_SECRET_BYTES = 32;

const user = section({
  name: text.describe('The login.'),
  password: text.optional().describe('The passcode, best read from the environment.'),
  passwordHash: text
    .refine(isPasswordHash, 'is not a password hash. Make one with: hoofbeat hash-password')
    .optional()
    .describe('The output of hoofbeat hash-password, instead of password.'),
  groups: list(text).optional().describe('Groups that rules name. The group admins may do anything.'),
}).check(exactlyOne<UserConfig>('password', 'passwordHash'));

const users = list(user).superRefine((all, context) => {
  const seen = new Set<string>();
  for (const [index, { name }] of all.entries()) {
    const message = `repeats ${quote(name)}. Give each user one entry.`;
    if (seen.has(name)) context.addIssue({ code: 'custom', path: [index, 'name'], message });
    seen.add(name);
  }
});

function problemWithAudience({ jwksUrl, audience }: Partial<JwtSettings>): string | undefined {
  if (jwksUrl === undefined || audience !== undefined) return undefined;
  return "has jwksUrl and no audience, so the signer's tokens for any other application would pass. Add audience, with the aud of the tokens meant for this broker.";
}

const jwt = section({
  secret: text
    .refine(
      (secret) => Buffer.byteLength(secret) >= SHORTEST_SECRET_BYTES,
      `is short enough to guess. Use at least ${SHORTEST_SECRET_BYTES} bytes, such as from: openssl rand -base64 32`,
    )
    .describe(`The shared secret that signs tokens, of at least ${SHORTEST_SECRET_BYTES} bytes.`),
  publicKey: text.describe("The signer's public key, as PEM text or the path of a PEM file."),
  jwksUrl: z
    .url({ protocol: /^https?$/, error: 'must be an https:// or http:// URL.' })
    .describe("The signer's key set."),
  algorithms: list(text)
    .min(1, 'is empty, so no token could pass. Name one, or remove the key.')
    .describe('Accepts only these algorithms. By default, all that fit the key.'),
  issuer: text.describe('The iss that a token must have.'),
  audience: text.describe('The aud that a token must have, or with no aud its client_id or azp. jwksUrl needs it.'),
  groupsClaim: z
    .union(
      [text, list(text).min(1, 'is empty. Name a claim, or remove the key.')],
      "must be a claim's name, or a list of the parts of a path.",
    )
    .describe(
      "The claim that lists a user's groups: a name such as scope, a path with dots, or a path's parts as a list.",
    ),
  adminGroups: list(
    text.refine(
      (group) => !ASSIGNED.includes(group),
      'is a group that no token can claim. Name one that only operators have.',
    ),
  ).describe('A token with one of these groups is an admin. No other is.'),
})
  .partial()
  .check(exactlyOne<Partial<JwtSettings>>('secret', 'publicKey', 'jwksUrl'), checking(problemWithAudience));

const BRACE = /[{}]/;

function problemWithClaims(pattern: string): string | undefined {
  if (problemWithMatch(pattern)) return undefined;
  const { segments } = parseMatch(pattern);
  if (segments.some((segment) => BRACE.test(segment) && !/^\S+$/.test(claimNamedBy(segment) ?? ''))) {
    return "has a brace that is not part of a {claim}. That stands alone between dots, and the claim's name has no dot or space, as in /topic/order.{orders}";
  }
  if (!claimNamedBy(segments[0] as string)) return undefined;
  return 'starts with a {claim}, so a token could name any destination. Put a segment before it, as in /topic/org.{org}';
}

const rule = section({
  match: match
    .check(checking(problemWithClaims))
    .describe(
      'A destination or a pattern, such as /topic/news.>. A segment after the first may be {claim}: that claim of the token.',
    ),
  read: list(text).optional().describe('The groups that may subscribe. everyone is any logged-in user.'),
  write: list(text).optional().describe('The groups that may send. everyone is any logged-in user.'),
});

function problemWithUrl(url: unknown): string | undefined {
  if (typeof url === 'function') return undefined;
  if (url === undefined) return 'is missing. Add it.';
  const parsed = typeof url === 'string' && URL.canParse(url) ? new URL(url) : undefined;
  if (!parsed || !/^https?:$/.test(parsed.protocol)) return 'must be an https:// or http:// URL.';
  return parsed.username || parsed.password ? 'has a user or a password. Remove them, and use secret.' : undefined;
}

function problemWithSecret({ url, secret }: AuthorizeSettings): string | undefined {
  if (typeof url !== 'string' || secret !== undefined) return undefined;
  return 'has no secret, by which the application knows that the broker is asking. Add one, such as from: openssl rand -base64 32';
}

const authorize = section({
  match: list(
    match.refine((pattern) => !BRACE.test(pattern), 'has a brace, and only a rule takes a {claim}. Use * here.'),
  )
    .min(1, 'is empty, so nothing would be asked. Name a pattern, or remove authorize.')
    .describe('The patterns of the names that the application is asked about.'),
  // A JSON Schema cannot describe the function that the library also takes.
  url: z
    .any()
    .check(checking(problemWithUrl))
    .meta({ type: 'string', format: 'uri', description: 'Where each question is posted.' }),
  secret: text
    .trim()
    .refine((secret) => /^[ -~]+$/.test(secret), 'goes in an HTTP header, so it must be one line of ASCII.')
    .optional()
    .describe('Sent as Authorization: Bearer, so that the application knows who is asking.'),
}).check(checking(problemWithSecret));

const most = (unit: string): z.ZodType<number> => whole(unit, -1);

const rate = (unit: string): z.ZodType<number> =>
  most(unit).refine(
    (value) => value !== 0,
    'is 0, so the client could never be read. Give 1 or more, or -1 for no limit.',
  );

const quotaFields = section({
  connections: most('connections').describe('Open connections.'),
  subscriptions: most('subscriptions').describe(
    'Subscriptions, counting each name of a composite and each queue of a wildcard.',
  ),
  durableSubscriptions: most('subscriptions').describe('Durable subscriptions that exist, attached or not.'),
  searches: most('searches').describe('LIKE patterns in selectors that search a whole header.'),
  schedules: most('schedules').describe('Delayed, repeated and cron sends that have not finished.'),
  messageBytes: most('bytes').describe('The largest frame.'),
  memoryBytes: most('bytes').describe(
    'Open transactions, partial frames, subscriptions, selectors and temporary destinations.',
  ),
  storedBytes: most('bytes').describe(
    'What durable subscriptions hold, with their dead letters. Beyond it the oldest are dropped.',
  ),
  framesPerSecond: rate('frames').describe('A client that sends more frames is slowed.'),
  bytesPerSecond: rate('bytes').describe('A client that sends more bytes is slowed.'),
}).partial();

const quota = section({
  group: text.describe(
    'Each user in this group has the quota. visitors is anonymous clients, and holders of tokens who are not admins.',
  ),
  ...quotaFields.shape,
});

/** An empty list of users is taken as meant. */
function problemWithLogins({ users, jwt, anonymous }: AuthConfig): string | undefined {
  return users || jwt || anonymous ? undefined : 'lets no one in. Add users, jwt or "anonymous: true".';
}

export const auth = section({
  users: users.describe('Those who log in with a name and a password.'),
  jwt: jwt.describe('Accepts JSON Web Tokens. Give one of secret, publicKey and jwksUrl.'),
  anonymous: flag.describe('Also lets in clients with no credentials, as the group anonymous.'),
  rules: list(rule).describe('All that no rule allows is refused. Matching rules add up.'),
  authorize: authorize.describe('Asks the application about some names, when no rule allows.'),
  quotas: list(quota).describe(
    'What each user may take, over all of their connections. -1 is no limit. Of the entries that set a field, the most generous wins.',
  ),
})
  .partial()
  .check(checking(problemWithLogins));

const ORIGIN = /^[a-z][a-z\d+.-]*:\/\/[^\s/?#@*]+\/?$/i;

/** As a browser would send it: with no final slash or default port, and the host in lower case and punycode. */
function asSent(origin: string): string {
  if (!ORIGIN.test(origin) || !URL.canParse(origin)) return origin;
  const { protocol, host } = new URL(origin);
  return `${protocol}//${host}`;
}

export const allowedOrigins = list(
  text
    .overwrite(asSent)
    .refine(
      (origin) => origin === 'null' || (ORIGIN.test(origin) && URL.canParse(origin)),
      'must be an origin such as https://shop.example, with no path or wildcard.',
    ),
);
