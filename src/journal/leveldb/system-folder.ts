import { constants, writevSync } from 'node:fs';
import { type FileHandle, mkdir, open, readdir, readFile, rm, stat, statfs } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type File, type Folder, lengthOf } from './folder.ts';

/** A real folder. */
export class SystemFolder implements Folder {
  constructor(private readonly path: string) {}

  names(): Promise<string[]> {
    return namesIn(this.path);
  }

  async sizeOf(name: string): Promise<number> {
    return (await stat(join(this.path, name)).catch(ifMissing(undefined)))?.size ?? 0;
  }

  openToRead(name: string): Promise<File | undefined> {
    return this.open(name, constants.O_RDONLY).catch(ifMissing(undefined));
  }

  openToWrite(name: string): Promise<File> {
    return this.open(name, constants.O_WRONLY | constants.O_CREAT);
  }

  remove(name: string): Promise<void> {
    return rm(join(this.path, name), { force: true });
  }

  flush(): Promise<void> {
    return flushFolder(this.path);
  }

  async space(): Promise<{ freeBytes: number; totalBytes: number }> {
    const { bavail, blocks, bsize } = await statfs(this.path);
    return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
  }

  private async open(name: string, flags: number): Promise<File> {
    return new SystemFile(await whenDescriptorIsFree(() => open(join(this.path, name), flags)));
  }
}

class SystemFile implements File {
  constructor(private readonly handle: FileHandle) {}

  async read(at: number, bytes: number): Promise<Buffer> {
    const { buffer, bytesRead } = await this.handle.read(Buffer.allocUnsafe(bytes), 0, bytes, at);
    return buffer.subarray(0, bytesRead);
  }

  async write(parts: readonly Buffer[], at: number): Promise<void> {
    checkWritten((await this.handle.writev(parts, at)).bytesWritten, parts);
  }

  writeSync(parts: readonly Buffer[], at: number): void {
    checkWritten(writevSync(this.handle.fd, parts, at), parts);
  }

  truncate(bytes: number): Promise<void> {
    return this.handle.truncate(bytes);
  }

  // On macOS libuv makes this an F_FULLFSYNC, which also empties the drive's cache.
  flush(): Promise<void> {
    return this.handle.datasync();
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}

/** A full disk takes part of a write, and reports nothing until the next. */
function checkWritten(written: number, parts: readonly Buffer[]): void {
  const bytes = lengthOf(parts);
  if (written === bytes) return;
  throw Object.assign(new Error(`ENOSPC: the disk took only ${written} of ${bytes} bytes`), { code: 'ENOSPC' });
}

const DESCRIPTOR_WAIT = { tries: 3000, ms: 20 };

/**
 * For `catch`: gives `value` if the file does not exist. A running store deletes files, so one may go at any moment.
 */
function ifMissing<Value>(value: Value): (error: NodeJS.ErrnoException) => Value {
  return (error) => {
    if (error.code === 'ENOENT') return value;
    throw error;
  };
}

/** Waits for up to a minute while the process or the system has no descriptor left. */
export async function whenDescriptorIsFree<Result>(opening: () => Promise<Result>): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await opening();
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if ((code !== 'EMFILE' && code !== 'ENFILE') || tries === DESCRIPTOR_WAIT.tries) throw error;
      await sleep(DESCRIPTOR_WAIT.ms);
    }
  }
}

export const namesIn = (folder: string): Promise<string[]> =>
  whenDescriptorIsFree(() => readdir(folder)).catch(ifMissing([]));

export const fileIn = (folder: string, name: string): Promise<Buffer> =>
  whenDescriptorIsFree(() => readFile(join(folder, name))).catch(ifMissing(Buffer.alloc(0)));

/** Makes the names in a folder survive a power cut. */
export async function flushFolder(folder: string): Promise<void> {
  // Windows cannot flush a folder.
  if (process.platform === 'win32') return;
  const handle = await whenDescriptorIsFree(() => open(folder));
  await handle.sync().finally(() => handle.close());
}

/** Makes a folder and those above it, if they are missing, so that they survive a power cut. */
export async function makeFolder(folder: string): Promise<void> {
  const firstMade = await mkdir(resolve(folder), { recursive: true });
  if (firstMade === undefined) return;
  for (let made = resolve(folder); made.length >= firstMade.length; made = dirname(made)) {
    await flushFolder(dirname(made));
  }
}
