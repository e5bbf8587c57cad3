const BYTES_PER = { segments: 250, claim: 250, value: 70 };

/** Who a client is. */
export interface Identity {
  /** Undefined for a client that gave no name. */
  readonly user: string | undefined;
  readonly groups: readonly string[];
  /** It is anonymous, or came with a token and is no admin. With no `auth`, no one is. */
  readonly isVisitor?: boolean;
  /** Epoch time at which its token ends, if it came with one. */
  readonly expiresAt: number | undefined;
  /** A fingerprint of the password or key that let it in. A reload that changes that ends the connection. */
  readonly basis?: string;
  /** Its token's claims, as JSON. Long ones are kept only while the config uses claims. */
  readonly claims?: string | undefined;
  /** For each claim that a rule names, the segments that it stands for. */
  readonly segments?: ReadonlyMap<string, ReadonlySet<string>>;
  /** The claims that a rule names, and that have a value which cannot be a segment. */
  readonly ignoredClaims?: readonly string[];
}

/** About the memory that it takes beyond what every connection does. */
export function memoryBytesOf({ user = '', groups, claims = '', segments }: Identity): number {
  let bytes = 2 * groups.reduce((sum, group) => sum + group.length, user.length + claims.length);
  for (const values of segments?.values() ?? []) {
    bytes += BYTES_PER.claim;
    for (const value of values) bytes += BYTES_PER.value + 2 * value.length;
  }
  return bytes + (segments ? BYTES_PER.segments : 0);
}
