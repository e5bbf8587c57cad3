import { END } from '../keys.ts';
import { pagesOf } from '../pages.ts';
import type { Entry } from '../store.ts';
import type { Database } from './database.ts';
import { readPointer } from './pointer.ts';
import { withValues } from './value-file.ts';
import type { ValueFiles } from './value-files.ts';

const PAGE = { count: 4096, bytes: 4 << 20 };
// A sweep reads every pointer, so it waits until a share of the store is dead: a smaller one as the disk fills.
const DEAD_SHARE = { usual: 1 / 2, least: 1 / 64 };
// Files with less than this share alive are emptied, once that would free so much, and such a share of all files.
const SPARSE = { liveShare: 1 / 2, leastBytes: 8 << 20, leastShare: 1 / 4 };

/** Stores the entries that `read` gives, with no other write between the two. */
export type Rewrite = (read: () => Promise<Entry[]>) => Promise<void>;

export function isSweepDue(deadBytes: number, storeBytes: number, freeBytes: number): boolean {
  return deadBytes >= Math.min(DEAD_SHARE.usual * storeBytes, Math.max(freeBytes / 4, DEAD_SHARE.least * storeBytes));
}

/** Reads every pointer, and deletes the value files that few or none point to. No count is kept that could go wrong. */
export async function sweep(db: Database, files: ValueFiles, freeBytes: number, rewrite: Rewrite): Promise<void> {
  // Pointers to these files can only go, so a scan that runs beside writes counts too many, never too few.
  const sizes = [...files.sizes];
  const liveBytes = new Map<number, number>();
  for await (const entries of pagesOf(db)) {
    for (const [, stored] of entries) {
      const pointer = readPointer(stored);
      if (pointer) liveBytes.set(pointer.file, (liveBytes.get(pointer.file) ?? 0) + pointer.bytes);
    }
  }
  await files.remove(sizes.map(([file]) => file).filter((file) => !liveBytes.has(file)));

  const sparse = new Set<number>();
  let [deadBytes, roomBytes] = [0, freeBytes / 2];
  for (const [file, bytes] of sizes) {
    const live = liveBytes.get(file);
    if (!live || live >= SPARSE.liveShare * bytes) continue;
    roomBytes -= live;
    if (roomBytes >= 0) sparse.add(file);
    deadBytes += bytes - live;
  }
  if (sparse.size === 0 || deadBytes < Math.max(SPARSE.leastBytes, SPARSE.leastShare * files.bytes)) return;
  await moveOutOf(sparse, db, files, rewrite);
  await files.remove(sparse);
}

async function moveOutOf(sparse: Set<number>, db: Database, { folder }: ValueFiles, rewrite: Rewrite): Promise<void> {
  for (let from = ''; from !== END; ) {
    await rewrite(async () => {
      const page = await db.read({ from, to: END }, PAGE);
      const stranded = page.filter(([, stored]) => sparse.has(readPointer(stored)?.file ?? 0));
      const moved = await withValues(folder, stranded, PAGE.bytes);
      const last = (moved.length < stranded.length ? moved : page).at(-1);
      from = last ? `${last[0]}\0` : END;
      return moved;
    });
  }
}
