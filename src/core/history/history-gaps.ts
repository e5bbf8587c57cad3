import { detachedText } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { PatternTree } from '../../names/pattern-tree.ts';

const MOST_FAMILIES = 10_000;

interface Gap {
  readonly address: Address;
  number: number;
}

/**
 * The newest message that history does not have, for each topic. Where this has to forget, it errs on the side of
 * reporting a gap.
 */
export class HistoryGaps {
  private readonly byName = new Map<string, Gap>();
  private readonly names = new PatternTree<Gap>();
  private forgotten = 0;
  /** Topics with no history are many, so they are known only by their first segment. */
  private readonly families = new Map<string, number>();
  private forgottenOfFamilies = 0;
  private latestOfFamilies = 0;

  private bytes = 0;

  constructor(private readonly charge: (bytes: number) => void) {}

  dropped(address: Address, number: number, mostBytes: number): void {
    const gap = this.byName.get(address.full);
    if (gap) {
      gap.number = number;
      return;
    }
    if (this.bytes > mostBytes) this.forgetOlderHalf();
    const added = { address, number };
    this.byName.set(address.full, added);
    this.names.add(address, added);
    this.count(address.memoryBytes);
  }

  neverKept({ segments }: Address, number: number): void {
    if (this.families.size >= MOST_FAMILIES) {
      this.families.clear();
      this.forgottenOfFamilies = this.latestOfFamilies;
    }
    const family = segments[0] as string;
    this.families.set(this.families.has(family) ? family : detachedText(family), number);
    this.latestOfFamilies = number;
  }

  /** `isKept` says that `address` is one topic, with history. */
  latest(address: Address, isKept: boolean): number {
    const dropped = this.names.within(address).reduce((most, { number }) => Math.max(most, number), this.forgotten);
    if (isKept) return dropped;
    const family = address.segments[0] as string;
    if (family === '*' || family === '>') return Math.max(dropped, this.latestOfFamilies);
    return Math.max(dropped, this.families.get(family) ?? this.forgottenOfFamilies);
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    this.charge(bytes);
  }

  private forgetOlderHalf(): void {
    const gaps = [...this.byName.values()].sort((a, b) => a.number - b.number);
    for (const gap of gaps.slice(0, Math.ceil(gaps.length / 2))) {
      this.count(-gap.address.memoryBytes);
      this.byName.delete(gap.address.full);
      this.names.delete(gap.address, gap);
      this.forgotten = Math.max(this.forgotten, gap.number);
    }
  }
}
