import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * A folder with little room. For a user who may mount one, it is a tmpfs, which really fills.
 * For any other, `minFreeDiskBytes` is set just under what the real disk has free.
 */
export class SmallDisk {
  private readonly folder = mkdtempSync(join(tmpdir(), 'hoofbeat-disk-'));
  readonly dataDir = join(this.folder, 'data');
  readonly isMounted: boolean;
  readonly minFreeDiskBytes: number;

  constructor(reserveBytes: number, roomBytes: number) {
    const size = `size=${reserveBytes + roomBytes}`;
    this.isMounted = spawnSync('mount', ['-t', 'tmpfs', '-o', size, 'tmpfs', this.folder]).status === 0;
    this.minFreeDiskBytes = this.freeBytes() - roomBytes;
  }

  /** Takes all that is free, as another program might. A real disk is left alone. */
  fill(): void {
    if (this.isMounted) writeFileSync(join(this.folder, 'ballast'), Buffer.alloc(this.freeBytes()));
  }

  remove(): void {
    if (this.isMounted) execFileSync('umount', ['--lazy', this.folder]);
    rmSync(this.folder, { recursive: true });
  }

  private freeBytes(): number {
    const { bavail, bsize } = statfsSync(this.folder);
    return bavail * bsize;
  }
}
