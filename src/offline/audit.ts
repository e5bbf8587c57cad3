import { Inventory } from '../core/records/record-kind.ts';
import { RECORD_KINDS } from '../core/records/record-kinds.ts';
import { printableKey } from '../journal/keys.ts';
import type { Entry, Write } from '../journal/store.ts';
import { OperatorError } from '../runtime/errors.ts';

/**
 * Checks a store's records against each other, by handing each to the check of its kind. An audit reads one store once.
 * Its methods take pages in key order, in which a record with no value has failed its checksum.
 */
export class Audit {
  private readonly inventory = new Inventory();
  /** Complete, like `damage` and `highestId`, once the last page has been read. */
  readonly totals = this.inventory.totals;
  readonly damage = this.inventory.damage;
  /** Sound records of kinds that this version does not know. */
  unknownRecords = 0;
  private firstUnknownKey = '';
  private readonly checks = RECORD_KINDS.map((kind) => ({ ...kind, check: kind.startCheck(this.inventory) }));
  /** By the plural of their kind. */
  private readonly damagedCounts = new Map<string, number>();

  get highestId(): number {
    return this.inventory.highestId;
  }

  async verify(pages: AsyncIterable<Write[]>): Promise<void> {
    for await (const _ of this.readAll(pages));
    if (this.unknownRecords > 0) {
      const example = printableKey(this.firstUnknownKey);
      this.damage.push(
        `this Hoofbeat does not know the kind of ${this.unknownRecords} of the records, such as ${example}`,
      );
    }
  }

  /** Verifies, and gives the entries of a store that is whole again. Their values have no checksum yet. */
  async *salvage(pages: AsyncIterable<Write[]>): AsyncGenerator<Entry[]> {
    for await (const entries of this.readAll(pages)) {
      if (this.unknownRecords > 0) {
        throw new OperatorError(
          `This Hoofbeat does not know the kind of the record ${printableKey(this.firstUnknownKey)}, and a salvage would lose it. ` +
            'Salvage with the version that wrote the store.',
        );
      }
      yield entries;
    }
  }

  private async *readAll(pages: AsyncIterable<Write[]>): AsyncGenerator<Entry[]> {
    for await (const records of pages) yield records.flatMap(([key, value]) => this.read(key, value));
    for (const { check } of this.checks) yield* check.finish?.() ?? [];
    for (const [plural, count] of this.damagedCounts) this.damage.push(`${count} of the ${plural} cannot be read`);
  }

  private read(key: string, value: Buffer | undefined): Entry[] {
    const kind = this.checks.find(({ prefix }) => key.startsWith(prefix));
    if (value && kind) return kind.check.read(key, value);
    if (value) {
      if (this.unknownRecords++ === 0) this.firstUnknownKey = key;
    } else if (kind?.check.readDamaged) {
      kind.check.readDamaged(key);
    } else {
      // The checksum covers the key too, so a damaged record with an unknown prefix is only damage.
      const plural = kind?.plural ?? 'records';
      this.damagedCounts.set(plural, (this.damagedCounts.get(plural) ?? 0) + 1);
    }
    return [];
  }
}
