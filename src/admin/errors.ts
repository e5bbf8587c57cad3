import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { type ErrorCode, StompError } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';

/** The codes that only HTTP has. */
export const HTTP_CODES = {
  'bad-request': 400,
  'not-found': 404,
  'message-in-flight': 409,
  'count-outdated': 409,
  'too-many-jobs': 429,
  'too-many-streams': 429,
  'internal-error': 500,
  'not-serving': 503,
} as const;

/** The codes of ERROR frames that are not a 400. */
const STOMP_STATUS: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  'login-failed': 401,
  'token-expired': 401,
  forbidden: 403,
  'destination-prepared': 409,
  'frame-too-large': 413,
  'headers-too-large': 431,
  'login-throttled': 429,
  'destination-full': 429,
  'quota-exceeded': 429,
  'transaction-too-large': 413,
  'login-unavailable': 503,
  'authorization-unavailable': 503,
  'memory-full': 503,
  'shutting-down': 503,
  'store-unavailable': 503,
  'disk-full': 507,
  'too-many-destinations': 507,
};

/** An error that is sent to the caller. Its message gives the cause and the cure, on one line. */
export class HttpError extends Error {
  constructor(
    readonly code: keyof typeof HTTP_CODES,
    message: string,
  ) {
    super(message);
  }
}

/** What to tell the caller. The details of an unexpected error go only to the log. */
export function refusalFor(error: unknown, log: Log): HttpError | StompError {
  if (error instanceof HttpError || error instanceof StompError) return error;
  log.error({ err: error }, 'an HTTP request failed');
  return new HttpError('internal-error', 'The broker failed to answer. Its log says why.');
}

export function statusOf(refusal: HttpError | StompError): ContentfulStatusCode {
  return refusal instanceof HttpError ? HTTP_CODES[refusal.code] : (STOMP_STATUS[refusal.code] ?? 400);
}
