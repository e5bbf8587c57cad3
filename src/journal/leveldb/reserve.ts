import { Mutex } from '../../runtime/concurrency.ts';
import { isDiskFull } from '../damage.ts';
import { type Folder, withFile } from './folder.ts';

export const RESERVE_FILE = 'RESERVE';
const MOST = { bytes: 128 << 20, shareOfDisk: 1 / 4 };
const UNITS_IN_A_WRITE = 64;

/**
 * A file that only takes up space. When the disk is full it is cut shorter, by just what the next write needs, since
 * whoever filled the disk may take the rest. It is never flushed: a file system sets the space aside at the write.
 */
export class Reserve {
  /** The space that the writes under way are counting on. */
  private promisedBytes = 0;
  private readonly resizing = new Mutex();

  private constructor(
    private readonly folder: Folder,
    private readonly unit: Buffer,
    public bytes: number,
    readonly mostBytes: number,
  ) {}

  /** The file is made of copies of `unit`, which must be random, or a file system that compresses would keep no space. */
  static async open(folder: Folder, unit: Buffer): Promise<Reserve> {
    const { totalBytes } = await folder.space();
    const mostBytes = Math.min(MOST.bytes, Math.floor(MOST.shareOfDisk * totalBytes));
    return new Reserve(folder, unit, await folder.sizeOf(RESERVE_FILE), mostBytes);
  }

  /** The size that covers `neededBytes`. */
  sizeFor(neededBytes: number): number {
    const unitBytes = this.unit.length;
    return Math.min(this.mostBytes, (Math.ceil(neededBytes / unitBytes) + 1) * unitBytes);
  }

  /** Runs `work` with `bytes` free for it, as far as the reserve can make that so. */
  async withRoom<Result>(bytes: number, work: () => Promise<Result>): Promise<Result> {
    // A file takes whole blocks, and its name takes room too.
    const promised = bytes + this.unit.length / 4;
    this.promisedBytes += promised;
    try {
      await this.resizing.run(async () => {
        const lackingBytes = this.promisedBytes - (await this.folder.space()).freeBytes;
        if (lackingBytes > 0) await this.cutTo(this.bytes - lackingBytes);
      });
      return await work();
    } finally {
      this.promisedBytes -= promised;
    }
  }

  /** As `withRoom`, for work that can be repeated. It measures nothing unless the first try finds the disk full. */
  async withRoomIfFull<Result>(bytes: number, work: () => Promise<Result> | Result): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      return this.withRoom(bytes, async () => work());
    }
  }

  /** Grows as far toward `bytes` as leaves `leftFreeBytes` on the disk. */
  async growTo(bytes: number, leftFreeBytes: number): Promise<void> {
    while (await this.resizing.run(() => this.growOnce(bytes, leftFreeBytes)));
  }

  shrinkTo(bytes: number): Promise<void> {
    return this.resizing.run(() => this.cutTo(bytes));
  }

  private async growOnce(bytes: number, leftFreeBytes: number): Promise<boolean> {
    const { folder, unit } = this;
    if (this.bytes >= bytes) return false;
    const spareBytes = (await folder.space()).freeBytes - leftFreeBytes - this.promisedBytes;
    const wantedUnits = Math.ceil((bytes - this.bytes) / unit.length);
    const units = Math.min(wantedUnits, Math.floor(spareBytes / unit.length), UNITS_IN_A_WRITE);
    if (units <= 0) return false;
    try {
      await withFile(folder.openToWrite(RESERVE_FILE), async (file) =>
        file.write(Array(units).fill(unit), await folder.sizeOf(RESERVE_FILE)),
      );
      return true;
    } catch {
      // The store works without a reserve, and its own next write finds whatever is wrong with the disk.
      return false;
    } finally {
      this.bytes = await folder.sizeOf(RESERVE_FILE);
    }
  }

  private async cutTo(bytes: number): Promise<void> {
    const size = Math.max(0, Math.floor(bytes));
    if (size < (await this.folder.sizeOf(RESERVE_FILE))) {
      await withFile(this.folder.openToWrite(RESERVE_FILE), (file) => file.truncate(size));
    }
    this.bytes = await this.folder.sizeOf(RESERVE_FILE);
  }
}
