export const ERROR_CODES = [
  'bad-frame',
  'bad-header',
  'missing-header',
  'unknown-command',
  'unsupported-version',
  'not-connected',
  'already-connected',
  'bad-destination',
  'bad-selector',
  'duplicate-subscription',
  'duplicate-transaction',
  'duplicate-xid',
  'unknown-transaction',
  'out-of-sequence',
  'sequence-too-old',
  'delivery-not-held',
  'login-failed',
  'login-throttled',
  'login-unavailable',
  'token-expired',
  'forbidden',
  'authorization-unavailable',
  'quota-exceeded',
  'frame-too-large',
  'headers-too-large',
  'selector-too-large',
  'transaction-too-large',
  'too-many-connections',
  'too-many-destinations',
  'too-many-subscriptions',
  'too-many-transactions',
  'connect-timeout',
  'heart-beat-timeout',
  'slow-consumer',
  'memory-full',
  'disk-full',
  'destination-full',
  'destination-deleted',
  'destination-prepared',
  'closed-by-operator',
  'shutting-down',
  'store-unavailable',
] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

/** A refusal that a client is told of. Its message gives the cause and the cure, on one line. */
export class StompError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}

export function storeUnavailable(): StompError {
  return new StompError('store-unavailable', 'The store is not available. Connect again shortly.');
}

export function shuttingDown(): StompError {
  return new StompError('shutting-down', 'The broker is shutting down. Connect again shortly.');
}

/** Something that the operator must put right. It is shown as one line, with no stack trace, and no retry cures it. */
export class OperatorError extends Error {}

const LONGEST_QUOTE = 80;

/** A client's text, made short and printable, for use in an error message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}…` : text);
}

const READ_FAILURES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'this user may not read it',
};

export function whyUnreadable(error: unknown): string {
  const { code = 'unknown error' } = error as { code?: string };
  return READ_FAILURES[code] ?? code;
}
