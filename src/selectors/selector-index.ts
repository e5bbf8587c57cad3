import type { Equality, EqualityValue, Fields } from './terms.ts';

// Each indexed value costs a Set, so a longer IN list is not indexed.
const MAX_INDEXED_VALUES = 16;

/** The items that are indexed under one field, by the value that they require it to have. */
interface FieldIndex<Item> {
  read: Equality['read'];
  byValue: Map<EqualityValue | undefined, Set<Item>>;
}

/** Indexes items by an equality in their selectors, such as `userId = 7`, so that a message is not tried against them all. */
export class SelectorIndex<Item> {
  private readonly unindexed = new Set<Item>();
  private indexed: Map<Item, Equality> | undefined = undefined;
  private fieldIndexes: Map<string, FieldIndex<Item>> | undefined = undefined;

  get size(): number {
    return this.unindexed.size + (this.indexed?.size ?? 0);
  }

  *[Symbol.iterator](): Generator<Item> {
    yield* this.unindexed;
    yield* this.indexed?.keys() ?? [];
  }

  add(item: Item, equalities: readonly Equality[]): void {
    if (this.indexed?.has(item)) return;
    // The equality that the fewest other items share gives the fewest false candidates.
    const few = equalities.filter(({ values }) => values.length <= MAX_INDEXED_VALUES);
    const [equality] = few.sort((one, other) => this.countSharing(one) - this.countSharing(other));
    if (!equality) return void this.unindexed.add(item);
    this.indexed ??= new Map();
    this.fieldIndexes ??= new Map();
    const fieldIndex = this.fieldIndexes.get(equality.field) ?? { read: equality.read, byValue: new Map() };
    this.indexed.set(item, equality);
    this.fieldIndexes.set(equality.field, fieldIndex);
    for (const value of equality.values)
      fieldIndex.byValue.set(value, (fieldIndex.byValue.get(value) ?? new Set()).add(item));
  }

  /** Returns whether it was here. */
  delete(item: Item): boolean {
    const equality = this.indexed?.get(item);
    if (!equality) return this.unindexed.delete(item);
    const byValue = this.fieldIndexes?.get(equality.field)?.byValue;
    for (const value of equality.values) {
      const items = byValue?.get(value);
      if (items?.delete(item) && items.size === 0) byValue?.delete(value);
    }
    if (byValue?.size === 0) this.fieldIndexes?.delete(equality.field);
    this.indexed?.delete(item);
    return true;
  }

  /** Visits each item that may select `fields`, once. */
  forEachCandidate(fields: Fields, visit: (item: Item) => void): void {
    for (const item of this.unindexed) visit(item);
    if (!this.fieldIndexes) return;
    for (const { read, byValue } of this.fieldIndexes.values()) {
      for (const item of byValue.get(read(fields)) ?? []) visit(item);
    }
  }

  private countSharing({ field, values }: Equality): number {
    const byValue = this.fieldIndexes?.get(field)?.byValue;
    return values.reduce<number>((count, value) => count + (byValue?.get(value)?.size ?? 0), 0);
  }
}
