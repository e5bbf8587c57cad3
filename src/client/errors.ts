/** `code` is that of the broker's ERROR frame, or one of the client's own, which docs/client.md lists. */
export class ClientError extends Error {
  override readonly name = 'ClientError';

  constructor(
    readonly code: string,
    message: string,
    options?: { cause: unknown },
  ) {
    super(message, options);
  }
}

/** These tell of the broker's state or the connection's, so the same frames may well succeed on a new connection. */
const TRANSIENT = new Set([
  'authorization-unavailable',
  'closed-by-operator',
  'connect-timeout',
  'connection-lost',
  'destination-deleted',
  'heart-beat-timeout',
  'login-throttled',
  'login-unavailable',
  'shutting-down',
  'slow-consumer',
  'store-unavailable',
  'token-expired',
  'token-unavailable',
  'too-many-connections',
]);

export function isTransient(error: ClientError): boolean {
  return TRANSIENT.has(error.code);
}

/** The authorizer did not say whether one name is allowed. The connection is sound, so only that frame is tried again. */
export function isAuthorizerDown(error: ClientError): boolean {
  return error.code === 'authorization-unavailable';
}

const SHORTAGES = new Set(['disk-full', 'memory-full', 'quota-exceeded', 'too-many-destinations']);

/** The broker, or this user's quota, has no room just now. */
export function isShortage(error: ClientError): boolean {
  return SHORTAGES.has(error.code);
}

const LONGEST_REASON = 500;

/** Whatever was thrown, as text that is fit for a header. */
export function reasonOf(thrown: unknown): string {
  const text = typeof thrown === 'object' && thrown !== null ? (thrown as Error).message : String(thrown);
  const reason = typeof text === 'string' && text !== '' ? text : 'No reason was given';
  return reason.slice(0, LONGEST_REASON).replaceAll('\0', ' ');
}

export function handlerFailed(subject: string, cause: unknown): ClientError {
  return new ClientError('handler-failed', `The handler for ${subject} threw: ${reasonOf(cause)}`, { cause });
}

export function closedError(): ClientError {
  return new ClientError('closed', 'The client has been closed.');
}

export function jobUnconfirmed(id: string | undefined, cause: ClientError): ClientError {
  const message = `The connection ended before job ${id} was confirmed. It may be delivered again.`;
  return new ClientError('job-unconfirmed', message, { cause });
}

export function transactionUnconfirmed(cause: ClientError): ClientError {
  const message = 'The connection ended before the transaction was confirmed. All of it took effect, or none.';
  return new ClientError('transaction-unconfirmed', message, { cause });
}
