import { lowerBound } from '../../runtime/collections.ts';
import { END } from '../keys.ts';
import { type Entry, type KeyRange, PAGE, pagesOf } from '../store.ts';
import type { Database } from './database.ts';
import { readPointer, withValues } from './value-file.ts';
import { extendRanges, type ValueFiles } from './value-files.ts';

// A sweep reads every pointer, so it waits until a share of the store is dead: a smaller one as the disk fills.
const DEAD_SHARE = { usual: 1 / 2, least: 1 / 64 };
const LEAST_FRESH_SHARE = 1 / 4;
// Files that are mostly dead are emptied, once that would free this share of all files.
const LEAST_SPARSE_SHARE = 1 / 4;
// When space is short, files with even this much dead are emptied, until what stays dead is little beside the room.
const URGENT = { leastDeadShare: 1 / 16, deadShareOfRoom: 1 / 8 };
const EVERY_KEY = { from: '', to: END };

/** How many of one file's bytes keys still point to, and how many are dead. */
interface FileUsage {
  file: number;
  live: number;
  dead: number;
}

/** Stores the entries that `read` gives, with no other write between the two. */
export type Rewrite = (read: () => Promise<Entry[]>) => Promise<void>;

/**
 * Deletes the value files that few or no keys point to. A file goes only just after all the keys that could point to it
 * have been read, so no count is kept that could go wrong and lose a value.
 */
export class ValueFileCollector {
  /** `fresh` is what has died since the last sweep, and `left` is what that sweep could not free. */
  private deadBytes = { fresh: 0, left: 0 };
  /** What the last sweeps found, by file. It only chooses which files to empty. */
  private usages = new Map<number, FileUsage>();

  constructor(
    private readonly db: Database,
    private readonly files: ValueFiles,
    private readonly rewrite: Rewrite,
    private readonly leastSparseBytes: number,
  ) {}

  /** Counts more as dead, and sweeps if that makes it worth the work. */
  async reclaim(deadBytes: number, storeBytes: number, freeBytes: number): Promise<void> {
    this.deadBytes.fresh += deadBytes;
    const { fresh, left } = this.deadBytes;
    const due = dueBytes(storeBytes, freeBytes);
    if (this.files.bytes === 0 || fresh + left < due || fresh < LEAST_FRESH_SHARE * due) return;
    this.deadBytes = { fresh: 0, left: await this.sweep(freeBytes) };
  }

  /**
   * Frees all that is worth freeing on a disk that is nearly full. `roomBytes` gives what may be written meanwhile.
   * It runs often, so it counts only the files that have keys among the `changed`, unless more has died elsewhere.
   */
  async sweepUrgently(changed: readonly KeyRange[], roomBytes: () => Promise<number>): Promise<void> {
    if (this.files.bytes === 0) return;
    const kept = await this.removeUnused(this.deadBytes.fresh > 0 ? [EVERY_KEY] : mergeRanges(changed));
    const deadShare = ({ live, dead }: FileUsage): number => dead / (live + dead);
    let sparse = kept.filter((usage) => deadShare(usage) >= URGENT.leastDeadShare);
    sparse.sort((a, b) => deadShare(b) - deadShare(a));
    let left = deadIn(kept);
    for (let room = await roomBytes(); deadIn(sparse) > URGENT.deadShareOfRoom * room; room = await roomBytes()) {
      const emptied = await this.emptyWithin(sparse, room);
      if (emptied.length === 0) break;
      left -= deadIn(emptied);
      sparse = sparse.slice(emptied.length);
    }
    this.deadBytes = { fresh: 0, left };
  }

  /** Gives the dead bytes that it leaves. */
  private async sweep(freeBytes: number): Promise<number> {
    const kept = await this.removeUnused([EVERY_KEY]);
    const sparse = kept.filter(({ live, dead }) => live < dead);
    if (deadIn(sparse) < Math.max(this.leastSparseBytes, LEAST_SPARSE_SHARE * this.files.bytes)) return deadIn(kept);
    return deadIn(kept) - deadIn(await this.emptyWithin(sparse, freeBytes));
  }

  /** Deletes the files that no key points to, and gives the usage of those that stay. */
  private async removeUnused(changed: KeyRange[]): Promise<FileUsage[]> {
    const { files } = this;
    const touched = [...files.sizes.keys()].filter((file) =>
      this.rangesOf([file]).some((range) => overlapsAny(range, changed)),
    );
    const counted = await this.countUsage(touched);
    await files.remove(counted.filter(({ live }) => live === 0).map(({ file }) => file));
    const kept = [...this.usages.values(), ...counted].filter(({ file }) => files.sizes.has(file));
    this.usages = new Map(kept.map((usage) => [usage.file, usage]));
    return [...this.usages.values()];
  }

  /** Empties and deletes as many of the first files as half of the room allows, and gives those. */
  private async emptyWithin(usages: FileUsage[], roomBytes: number): Promise<FileUsage[]> {
    let copiedBytes = 0;
    const emptied = usages.filter(({ live }) => {
      copiedBytes += live;
      return copiedBytes <= roomBytes / 2;
    });
    if (emptied.length === 0) return [];
    const numbers = new Set(emptied.map(({ file }) => file));
    await this.moveOutOf(numbers);
    await this.files.remove(numbers);
    return emptied;
  }

  /** Where the keys that may point to those files lie, in order. */
  private rangesOf(numbers: Iterable<number>): KeyRange[] {
    return mergeRanges([...numbers].flatMap((file) => this.files.keyRanges.get(file) ?? [EVERY_KEY]));
  }

  // Pointers to the present files can only go, so a scan that runs beside writes counts too many, never too few.
  private async countUsage(numbers: number[]): Promise<FileUsage[]> {
    const { sizes, keyRanges } = this.files;
    const usages = new Map(
      numbers.map((file) => [file, { file, live: 0, dead: sizes.get(file) ?? 0, ranges: [] as KeyRange[] }]),
    );
    for (const { from, to } of this.rangesOf(numbers)) {
      for await (const entries of pagesOf(this.db, from, to)) {
        for (const [key, stored] of entries) {
          const pointer = readPointer(stored);
          const usage = pointer && usages.get(pointer.file);
          if (!usage) continue;
          usage.live += pointer.bytes;
          usage.dead -= pointer.bytes;
          extendRanges(usage.ranges, key);
        }
      }
    }
    for (const { file, ranges } of usages.values()) keyRanges.set(file, ranges);
    return [...usages.values()];
  }

  private async moveOutOf(numbers: Set<number>): Promise<void> {
    for (let { from, to } of this.rangesOf(numbers)) {
      while (from < to) {
        await this.rewrite(async () => {
          const page = await this.db.read({ from, to }, PAGE);
          const toMove = page.filter(([, stored]) => numbers.has(readPointer(stored)?.file ?? 0));
          const moved = await withValues(this.files.folder, toMove, PAGE.bytes);
          const last = (moved.length < toMove.length ? moved : page).at(-1);
          from = last ? `${last[0]}\0` : to;
          return moved;
        });
      }
    }
  }
}

/** How much of a store must be dead for a sweep. */
export function dueBytes(storeBytes: number, freeBytes: number): number {
  return Math.min(DEAD_SHARE.usual * storeBytes, Math.max(freeBytes / 4, DEAD_SHARE.least * storeBytes));
}

const deadIn = (usages: FileUsage[]): number => usages.reduce((sum, { dead }) => sum + dead, 0);

/** The same keys, as ranges that are in order and do not overlap. */
function mergeRanges(ranges: readonly KeyRange[]): KeyRange[] {
  const result: KeyRange[] = [];
  for (const { from, to } of ranges.toSorted((a, b) => (a.from < b.from ? -1 : 1))) {
    const last = result.at(-1);
    if (!last || from > last.to) result.push({ from, to });
    else if (to > last.to) last.to = to;
  }
  return result;
}

/** `sorted` comes from `mergeRanges`. */
function overlapsAny({ from, to }: KeyRange, sorted: readonly KeyRange[]): boolean {
  const first = sorted[lowerBound(0, sorted.length, (at) => (sorted[at] as KeyRange).to <= from)];
  return first !== undefined && first.from < to;
}
