import type { Failure } from '../policy/verdict.ts';
import type { ErrorCode, StompError } from '../runtime/errors.ts';

/** How a subscription or a connection ended, which decides which of its deliveries have failed. */
export type Ending = 'orderly' | 'by-broker' | 'lost';

export const RETURNED: Failure = { kind: 'returned', cause: '' };
// What an ending gives back returns at once and in order, whether or not it has failed.
export const LOST: Failure = {
  kind: 'failed',
  cause: "The consumer's connection was lost.",
  waitMs: 0,
  failedInBatch: true,
};
export const ABANDONED: Failure = {
  kind: 'failed',
  cause: 'The connection closed with its transaction open.',
  waitMs: 0,
};

const NOT_THE_CLIENTS_FAULT = new Set<ErrorCode>([
  'login-unavailable',
  'token-expired',
  'too-many-destinations',
  'memory-full',
  'disk-full',
  'destination-full',
  'destination-deleted',
  'closed-by-operator',
  'shutting-down',
  'store-unavailable',
]);

export function endingFor({ code }: StompError): Ending {
  return NOT_THE_CLIENTS_FAULT.has(code) ? 'by-broker' : 'lost';
}
