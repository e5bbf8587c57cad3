/** Who a client is. */
export interface Identity {
  /** Undefined for a client that gave no name. */
  readonly user: string | undefined;
  readonly groups: readonly string[];
  /** It is anonymous, or came with a token and is no admin. With no `auth`, no one is. */
  readonly isVisitor?: boolean;
  /** Epoch time at which its token ends, if it came with one. */
  readonly expiresAt: number | undefined;
  /** A fingerprint of the password or key that let it in, by which a reload knows whether that still stands. */
  readonly basis?: string;
}
