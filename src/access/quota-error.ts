import { StompError } from '../runtime/errors.ts';
import type { Quota } from './quotas.ts';

const CURES: Partial<Record<keyof Quota, string>> = {
  connections: 'Close one of them',
  subscriptions: 'Subscribe to fewer names or queues',
  durableSubscriptions: 'Delete one with UNSUBSCRIBE',
  schedules: 'Send the message at once',
  messageBytes: 'Send less in one frame',
  memoryBytes: 'Commit sooner, or use fewer selectors and temporary destinations',
};

/** The refusal of a user who is at their quota. */
export class QuotaError extends StompError {
  constructor(
    readonly field: keyof Quota,
    quota: Quota,
  ) {
    super(
      field === 'connections' ? 'too-many-connections' : 'quota-exceeded',
      `This would exceed the user's quota ${field}, which is ${quota[field]}. ${CURES[field] ?? 'Send more slowly'}, or raise it in auth.quotas.`,
    );
  }
}
