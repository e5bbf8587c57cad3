import { detachedText } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';

const MOST_FAMILIES = 10_000;

/**
 * The newest message, since this start, of the topics that have no history. Those are many, so they are known only by
 * their first segment. Where this has to forget, it errs on the side of reporting a gap.
 */
export class UnkeptMessages {
  private readonly families = new Map<string, number>();
  private forgotten = 0;
  private newestOfAll = 0;

  note({ segments }: Address, number: number): void {
    if (this.families.size >= MOST_FAMILIES) {
      this.families.clear();
      this.forgotten = this.newestOfAll;
    }
    const family = segments[0] as string;
    this.families.set(this.families.has(family) ? family : detachedText(family), number);
    this.newestOfAll = number;
  }

  newest({ segments }: Address): number {
    const family = segments[0] as string;
    if (family === '*' || family === '>') return this.newestOfAll;
    return this.families.get(family) ?? this.forgotten;
  }
}
