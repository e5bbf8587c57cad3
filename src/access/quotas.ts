import { DEFAULT_VISITOR_QUOTA, type QuotaEntry, type QuotaField } from '../config/settings.ts';
import { ANONYMOUS, VISITORS } from './groups.ts';
import type { Identity } from './identity.ts';

/** What one user may take, over all of their connections. Infinity is no limit. */
export interface Quota {
  readonly connections: number;
  readonly subscriptions: number;
  readonly durableSubscriptions: number;
  readonly schedules: number;
  readonly messageBytes: number;
  readonly memoryBytes: number;
  readonly storedBytes: number;
  readonly framesPerSecond: number;
  readonly bytesPerSecond: number;
}

const FIELDS = Object.keys(DEFAULT_VISITOR_QUOTA) as QuotaField[];

export const NO_QUOTA: Quota = quotaFrom(() => Infinity);

/** Works out a user's quota from their groups. */
export class Quotas {
  private readonly byIdentity = new WeakMap<Identity, Quota>();
  /** Its size depends on the entries alone, since each value is a default or comes from one of them. */
  private readonly byValues = new Map([[keyOf(NO_QUOTA), NO_QUOTA]]);

  constructor(private readonly entries: readonly QuotaEntry[]) {}

  /** Equal quotas are the same object, so `=== NO_QUOTA` tells that nothing need be counted. */
  of(identity: Identity): Quota {
    let quota = this.byIdentity.get(identity);
    if (!quota) {
      const groups = identity.groups.filter((group) => group !== VISITORS);
      if (identity.isVisitor) groups.push(VISITORS);
      const merged = quotaFrom((field) => this.limitOn(field, groups));
      quota = this.byValues.get(keyOf(merged)) ?? merged;
      this.byValues.set(keyOf(quota), quota);
      this.byIdentity.set(identity, quota);
    }
    return quota;
  }

  private limitOn(field: QuotaField, groups: readonly string[]): number {
    // Each anonymous connection is a new user, so a stranger could collect a visitor's share again and again.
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
