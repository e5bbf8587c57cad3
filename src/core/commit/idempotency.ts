import { hash } from 'node:crypto';
import { KeyPrefix, LARGEST_NUMBER } from '../../journal/keys.ts';
import type { Lookup } from '../../journal/reader.ts';
import type { Address } from '../../names/address.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Draft } from '../messages/draft.ts';
import type { RecordKind } from '../records/record-kind.ts';
import { scheduleKeySuffix } from '../scheduling/schedule-key.ts';
import { decodeSummary, type ScheduleSummary } from '../scheduling/schedule-record.ts';
import { type Timers, timerEntry } from '../scheduling/timers.ts';
import type { Commit, JournalView } from './commit.ts';

const SUFFIX_BYTES = 16;

export type Keyed = Pick<Draft, 'addresses' | 'idempotencyKey' | 'scheduleKey'>;

/** Whether the store must be read before it can be committed. */
export function hasKeys({ idempotencyKey, scheduleKey }: Keyed): boolean {
  return idempotencyKey !== undefined || scheduleKey !== undefined;
}

/**
 * Some idempotency keys and schedule keys, read ahead so that a commit need not wait. Do not keep it long: its lookup
 * keeps every later change in memory.
 */
export class KnownKeys {
  constructor(
    private readonly suffixes: Map<string, string>,
    private readonly scheduleSuffixes: Set<string>,
    private readonly find: Lookup,
  ) {}

  covers({ addresses, idempotencyKey: key, scheduleKey }: Keyed): boolean {
    return addresses.every(
      (address) =>
        (key === undefined || this.suffixes.has(nameOf(address, key))) &&
        (!scheduleKey || this.scheduleSuffixes.has(scheduleKeySuffix(scheduleKey, address))),
    );
  }

  scheduleAt(suffix: string): ScheduleSummary | undefined {
    const value = this.find(KeyPrefix.scheduleKeys, suffix);
    return value && decodeSummary(value);
  }

  suffixOf(address: Address, key: string): string {
    return this.suffixes.get(nameOf(address, key)) as string;
  }

  isUsed(suffix: string, now: number): boolean {
    return endOf(this.find(KeyPrefix.idempotencyKeys, suffix)) > now;
  }
}

/** The keys that sends have used, each kept on disk until its `dedupWindow` ends. */
export class IdempotencyKeys {
  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly timers: Timers,
    private readonly clock: Clock,
  ) {
    timers.onValue('idempotencyKey', ([prefix, suffix], value) => {
      // It may have been used again since this timer was set.
      if (endOf(value) <= clock.now()) commit.delete(prefix, suffix);
    });
  }

  async read(sends: readonly Keyed[]): Promise<KnownKeys> {
    const suffixes = new Map<string, string>();
    const scheduleSuffixes = new Set<string>();
    for (const { addresses, idempotencyKey: key, scheduleKey } of sends) {
      if (scheduleKey) for (const address of addresses) scheduleSuffixes.add(scheduleKeySuffix(scheduleKey, address));
      if (key === undefined) continue;
      for (const address of addresses) suffixes.set(nameOf(address, key), keySuffix(address, key));
    }
    const keys = Array.from(suffixes.values(), (suffix) => [KeyPrefix.idempotencyKeys, suffix] as const);
    for (const suffix of scheduleSuffixes) keys.push([KeyPrefix.scheduleKeys, suffix]);
    return new KnownKeys(suffixes, scheduleSuffixes, await this.journal.reader.lookUp(keys));
  }

  use(suffix: string, windowMs: number): void {
    const endsAt = Math.min(this.clock.now() + windowMs, LARGEST_NUMBER);
    this.commit.put(KeyPrefix.idempotencyKeys, suffix, Buffer.from(String(endsAt)));
    this.timers.put(endsAt, 'idempotencyKey', KeyPrefix.idempotencyKeys + suffix);
  }
}

export const IDEMPOTENCY_KEY_RECORDS: RecordKind = {
  prefix: KeyPrefix.idempotencyKeys,
  plural: 'idempotency keys',
  startCheck: () => ({ read: (key, value) => [[key, value], timerEntry(endOf(value), 'idempotencyKey', key)] }),
};

export function keySuffix(address: Address, key: string): string {
  return hash('sha256', nameOf(address, key), 'binary').slice(0, SUFFIX_BYTES);
}

function nameOf({ full }: Address, key: string): string {
  return `${full.length}:${full}${key}`;
}

function endOf(value: Buffer | undefined): number {
  return value ? Number(value.toString()) : 0;
}
