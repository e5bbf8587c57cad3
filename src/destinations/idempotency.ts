import { hash } from 'node:crypto';
import type { Journal } from '../journal/journal.ts';
import { LARGEST_NUMBER, Shelf } from '../journal/keys.ts';
import type { Lookup } from '../journal/reader.ts';
import type { Address } from '../names/address.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Draft } from './draft.ts';
import type { Timers } from './timers.ts';

const SLOT_BYTES = 16;

export type Keyed = Pick<Draft, 'addresses' | 'idempotencyKey'>;

/** Some idempotency keys, read ahead so that a commit need not wait. It stays true, but is not for keeping. */
export class KnownKeys {
  constructor(
    private readonly slots: Map<string, string>,
    private readonly find: Lookup,
  ) {}

  covers({ addresses, idempotencyKey: key }: Keyed): boolean {
    return key === undefined || addresses.every((address) => this.slots.has(nameOf(address, key)));
  }

  slotOf(address: Address, key: string): string {
    return this.slots.get(nameOf(address, key)) as string;
  }

  isUsed(slot: string, now: number): boolean {
    return endOf(this.find(Shelf.idempotencyKeys, slot)) > now;
  }
}

/** The keys that sends have used, each kept on disk until its `dedupWindow` ends. */
export class IdempotencyKeys {
  constructor(
    private readonly journal: Journal,
    private readonly timers: Timers,
    private readonly clock: Clock,
  ) {
    timers.onValue('idempotencyKey', ([shelf, slot], value) => {
      // It may have been used again since this timer was set.
      if (endOf(value) <= clock.now()) journal.delete(shelf, slot);
    });
  }

  async read(sends: readonly Keyed[]): Promise<KnownKeys> {
    const slots = new Map<string, string>();
    for (const { addresses, idempotencyKey: key } of sends) {
      if (key === undefined) continue;
      for (const address of addresses) {
        const name = nameOf(address, key);
        slots.set(name, hash('sha256', name, 'binary').slice(0, SLOT_BYTES));
      }
    }
    const keys = Array.from(slots.values(), (slot) => [Shelf.idempotencyKeys, slot] as const);
    return new KnownKeys(slots, await this.journal.reader.lookUp(keys));
  }

  use(slot: string, windowMs: number): void {
    const endsAt = Math.min(this.clock.now() + windowMs, LARGEST_NUMBER);
    this.journal.put(Shelf.idempotencyKeys, slot, Buffer.from(String(endsAt)));
    this.timers.put(endsAt, 'idempotencyKey', Shelf.idempotencyKeys + slot);
  }
}

function nameOf({ full }: Address, key: string): string {
  return `${full.length}:${full}${key}`;
}

function endOf(value: Buffer | undefined): number {
  return value ? Number(value.toString()) : 0;
}
