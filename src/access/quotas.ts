import { DEFAULT_VISITOR_QUOTA, type QuotaEntry, type QuotaField } from '../config/settings.ts';
import { StompError } from '../runtime/errors.ts';
import { ANONYMOUS, VISITORS } from './groups.ts';
import type { Identity } from './identity.ts';

/** What one user may take, over all of their connections. Infinity is no limit. */
export interface Quota {
  readonly connections: number;
  readonly subscriptions: number;
  readonly durableSubscriptions: number;
  readonly searches: number;
  readonly schedules: number;
  readonly messageBytes: number;
  readonly memoryBytes: number;
  readonly storedBytes: number;
  readonly framesPerSecond: number;
  readonly bytesPerSecond: number;
}

const FIELDS = Object.keys(DEFAULT_VISITOR_QUOTA) as QuotaField[];
// Tokens may combine the config's groups in very many ways.
const MOST_REMEMBERED = 1000;

export const NO_QUOTA: Quota = quotaFrom(() => Infinity);

/** Works out a user's quota from their groups. */
export class Quotas {
  private readonly byGroups = new Map<string, Quota>();
  /** It is bounded by the config and not by the number of users, since each value is a default or comes from an entry. */
  private readonly byValues = new Map([[keyOf(NO_QUOTA), NO_QUOTA]]);

  constructor(private readonly entries: readonly QuotaEntry[]) {}

  /** Equal quotas are the same object, so `=== NO_QUOTA` tells that nothing need be counted. */
  of(identity: Identity): Quota {
    const groups = identity.groups.filter((group) => group !== VISITORS);
    if (identity.isVisitor) groups.push(VISITORS);
    const key = JSON.stringify(groups);
    let quota = this.byGroups.get(key);
    if (!quota) {
      const merged = quotaFrom((field) => this.limitOn(field, groups));
      quota = this.byValues.get(keyOf(merged)) ?? merged;
      this.byValues.set(keyOf(quota), quota);
      if (this.byGroups.size < MOST_REMEMBERED) this.byGroups.set(key, quota);
    }
    return quota;
  }

  private limitOn(field: QuotaField, groups: readonly string[]): number {
    // Each anonymous connection is a new user, so with the visitors' default one client could make any number by reconnecting.
    if (field === 'durableSubscriptions' && groups.includes(ANONYMOUS))
      return this.mostGenerous(field, [ANONYMOUS]) ?? 0;
    return this.mostGenerous(field, groups) ?? (groups.includes(VISITORS) ? DEFAULT_VISITOR_QUOTA[field] : Infinity);
  }

  private mostGenerous(field: QuotaField, groups: readonly string[]): number | undefined {
    const limits = this.entries.flatMap((entry) => (groups.includes(entry.group) ? (entry[field] ?? []) : []));
    if (limits.length === 0) return undefined;
    return limits.includes(-1) ? Infinity : Math.max(...limits);
  }
}

function quotaFrom(limitOn: (field: QuotaField) => number): Quota {
  return Object.freeze(
    Object.fromEntries(FIELDS.map((field) => [field, limitOn(field)])) as Record<QuotaField, number>,
  );
}

function keyOf(quota: Quota): string {
  return Object.values(quota).join();
}

const CURES: Partial<Record<keyof Quota, string>> = {
  connections: 'Close one of them',
  subscriptions: 'Subscribe to fewer names or queues',
  durableSubscriptions: 'Delete one with UNSUBSCRIBE',
  searches: 'Use fewer LIKE patterns that have text between two %',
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
