import type { Fields, Need, NeededValue } from './terms.ts';

// Each takes a set.
const MOST_VALUES = 16;

/** The items that need one field, by the value that they need of it. */
interface Drawer<Item> {
  read: Need['read'];
  byValue: Map<NeededValue | undefined, Set<Item>>;
}

/** Items with selectors, filed so that a message meets few but those that select it, such as `userId = 7`. */
export class SelectorIndex<Item> {
  private readonly unfiled = new Set<Item>();
  private filed: Map<Item, Need> | undefined = undefined;
  private drawers: Map<string, Drawer<Item>> | undefined = undefined;

  get size(): number {
    return this.unfiled.size + (this.filed?.size ?? 0);
  }

  *[Symbol.iterator](): Generator<Item> {
    yield* this.unfiled;
    yield* this.filed?.keys() ?? [];
  }

  add(item: Item, needs: readonly Need[]): void {
    if (this.filed?.has(item)) return;
    // The need that the fewest others share tells the most.
    const few = needs.filter(({ values }) => values.length <= MOST_VALUES);
    const [need] = few.sort((one, other) => this.countSharing(one) - this.countSharing(other));
    if (!need) return void this.unfiled.add(item);
    this.filed ??= new Map();
    this.drawers ??= new Map();
    const drawer = this.drawers.get(need.field) ?? { read: need.read, byValue: new Map() };
    this.filed.set(item, need);
    this.drawers.set(need.field, drawer);
    for (const value of need.values) drawer.byValue.set(value, (drawer.byValue.get(value) ?? new Set()).add(item));
  }

  /** Returns whether it was here. */
  delete(item: Item): boolean {
    const need = this.filed?.get(item);
    if (!need) return this.unfiled.delete(item);
    const byValue = this.drawers?.get(need.field)?.byValue;
    for (const value of need.values) {
      const items = byValue?.get(value);
      if (items?.delete(item) && items.size === 0) byValue?.delete(value);
    }
    if (byValue?.size === 0) this.drawers?.delete(need.field);
    this.filed?.delete(item);
    return true;
  }

  /** Visits each item that may select `fields`, once. */
  forEachCandidate(fields: Fields, visit: (item: Item) => void): void {
    for (const item of this.unfiled) visit(item);
    if (!this.drawers) return;
    for (const { read, byValue } of this.drawers.values()) {
      for (const item of byValue.get(read(fields)) ?? []) visit(item);
    }
  }

  private countSharing({ field, values }: Need): number {
    const byValue = this.drawers?.get(field)?.byValue;
    return values.reduce<number>((count, value) => count + (byValue?.get(value)?.size ?? 0), 0);
  }
}
