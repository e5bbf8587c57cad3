import { type File, type Folder, lengthOf } from '../../src/journal/leveldb/folder.ts';
import type { Random } from '../simulation/random.ts';

const NOTHING = Buffer.alloc(0);

/** A write, or with no `bytes` a truncation. */
interface Edit {
  at: number;
  bytes?: Buffer;
}

class Content {
  length = 0;
  private room = NOTHING;

  get bytes(): Buffer {
    return this.room.subarray(0, this.length);
  }

  apply({ at, bytes }: Edit): void {
    const length = bytes ? Math.max(this.length, at + bytes.length) : at;
    if (length > this.room.length) this.room = Buffer.concat([this.bytes], 2 * length);
    if (length > this.length) this.room.fill(0, this.length, length);
    bytes?.copy(this.room, at);
    this.length = length;
  }
}

/** What a process sees of a file, and what the disk has. */
class Inode {
  cached = new Content();
  private readonly durable = new Content();
  private unflushed: Edit[] = [];

  edit(edit: Edit): void {
    this.cached.apply(edit);
    this.unflushed.push(edit);
  }

  flush(): void {
    for (const edit of this.unflushed.splice(0)) this.durable.apply(edit);
  }

  /** Each edit since the last flush is kept, forgotten or torn, whatever became of those before it. */
  cutPower(random: Random): void {
    for (const { at, bytes } of this.unflushed.splice(0)) {
      const fate = random.pick(['kept', 'forgotten', 'torn']);
      if (fate === 'forgotten') continue;
      const from = bytes && fate === 'torn' && random.chance(0.5) ? random.between(0, bytes.length) : 0;
      const to = bytes && fate === 'torn' ? random.between(from, bytes.length) : undefined;
      this.durable.apply({ at: at + from, bytes: bytes?.subarray(from, to) });
    }
    this.cached = new Content();
    this.cached.apply({ at: 0, bytes: this.durable.bytes });
  }
}

export const diskFull = () => Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });

/** How one process's calls go. */
export interface Mount {
  /** Whether the process has died. Its calls then change nothing, and never return. */
  isDead(): boolean;
  /** Lets a flush of that file take time, or fail. */
  flushing(name: string): Promise<void>;
}

/** A folder in memory that keeps only what POSIX promises: content that was flushed, under names that were flushed. */
export class FakeFolder {
  /** Hears each flush of the names. */
  onFlush = (): void => {};
  private files = new Map<string, Inode>();
  private durableFiles = new Map<string, Inode>();

  /** Files take from `space.freeBytes`, and give back to it. */
  constructor(private readonly space = { freeBytes: 2 ** 40 }) {}

  get names(): string[] {
    return [...this.files.keys()];
  }

  contentOf(name: string): Buffer {
    return this.files.get(name)?.cached.bytes ?? NOTHING;
  }

  /** Makes a file as if it had been written and flushed. */
  put(name: string, bytes: Buffer): void {
    const inode = new Inode();
    inode.edit({ at: 0, bytes });
    inode.flush();
    this.files.set(name, inode);
    this.durableFiles.set(name, inode);
  }

  cutPower(random: Random): void {
    const { files, durableFiles } = this;
    this.files = new Map();
    for (const name of new Set([...durableFiles.keys(), ...files.keys()])) {
      const inode = (random.chance(0.5) ? files : durableFiles).get(name);
      inode?.cutPower(random);
      if (inode) this.files.set(name, inode);
    }
    this.durableFiles = new Map(this.files);
  }

  mount(mount: Mount = { isDead: () => false, flushing: async () => {} }): Folder {
    const call = async <Result>(work: () => Result): Promise<Result> =>
      mount.isDead() ? new Promise(() => {}) : work();

    const opened = (name: string, inode: Inode): File => {
      let isClosed = false;
      const use = <Result>(work: () => Result) =>
        call(() => {
          if (isClosed) throw new Error(`EBADF: ${name} is closed`);
          return work();
        });
      return {
        read: (at, bytes) => use(() => Buffer.from(inode.cached.bytes.subarray(at, at + bytes))),
        write: (parts, at) => use(() => this.write(inode, parts, at)),
        writeSync: (parts, at) => void (mount.isDead() || this.write(inode, parts, at)),
        truncate: (bytes) => use(() => this.truncate(inode, bytes)),
        flush: () => use(() => mount.flushing(name)).then(() => call(() => inode.flush())),
        close: () =>
          call(() => {
            isClosed = true;
          }),
      };
    };

    return {
      names: () => call(() => this.names),
      sizeOf: (name) => call(() => this.contentOf(name).length),
      openToRead: (name) => call(() => this.files.get(name)).then((inode) => inode && opened(name, inode)),
      openToWrite: (name) =>
        call(() => {
          const inode = this.files.get(name) ?? new Inode();
          this.files.set(name, inode);
          return opened(name, inode);
        }),
      remove: (name) =>
        call(() => {
          this.space.freeBytes += this.contentOf(name).length;
          this.files.delete(name);
        }),
      flush: () =>
        call(() => {
          this.durableFiles = new Map(this.files);
          this.onFlush();
        }),
      space: () => call(() => ({ freeBytes: this.space.freeBytes, totalBytes: 2 ** 40 })),
    };
  }

  /** A full disk takes what fits. */
  private write(inode: Inode, parts: readonly Buffer[], at: number): void {
    const before = inode.cached.length;
    const bytes = Buffer.concat(parts).subarray(0, Math.max(0, before + this.space.freeBytes - at));
    if (bytes.length > 0) inode.edit({ at, bytes });
    this.space.freeBytes -= inode.cached.length - before;
    if (bytes.length < lengthOf(parts)) throw diskFull();
  }

  private truncate(inode: Inode, bytes: number): void {
    this.space.freeBytes += inode.cached.length - bytes;
    inode.edit({ at: bytes });
  }
}
