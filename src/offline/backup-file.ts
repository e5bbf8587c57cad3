import { createReadStream, rmSync } from 'node:fs';
import { type FileHandle, lstat, open, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { isSound } from '../journal/checksum.ts';
import { FORMAT_KEY } from '../journal/keys.ts';
import { flushFolder } from '../journal/leveldb/system-folder.ts';
import type { Entry } from '../journal/store.ts';
import { checkUsable } from '../journal/stored-state.ts';
import { OperatorError, whyUnreadable } from '../runtime/errors.ts';
import { backupPages } from './backup-format.ts';

const READ_BYTES = 1 << 20;
// One flush of a whole backup would hold up the receipts of a broker on the same disk.
const FLUSH_EVERY_BYTES = 16 << 20;
const INTERRUPTIONS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export type OnProgress = (done: number, total?: number) => void;

export interface BackupSummary {
  file: string;
  bytes: number;
  records: number;
  /** The records that were already damaged in the store. */
  damagedRecords: number;
}

/** Writes a backup under another name, and gives it its own only once it is whole, checked and on disk. */
export async function saveBackup(file: string, bytes: AsyncIterable<Buffer>): Promise<BackupSummary> {
  const partial = `${file}.${process.pid}.partial`;
  const interrupted = (signal: NodeJS.Signals): void => {
    rmSync(partial, { force: true });
    process.kill(process.pid, signal);
  };
  for (const signal of INTERRUPTIONS) process.once(signal, interrupted);
  try {
    const existing = await lstat(file).catch(() => undefined);
    if (existing && !existing.isFile()) throw new OperatorError(`${file} is not a plain file. Give a file's name.`);
    // It holds every message, so it is for its owner alone.
    const handle = await open(partial, 'wx', 0o600);
    let summary: BackupSummary;
    try {
      summary = await summarize(file, 'The copy', copiedTo(handle, bytes));
      await handle.sync();
    } finally {
      await handle.close();
    }
    await renameDurably(partial, file);
    return summary;
  } catch (error) {
    await rm(partial, { force: true }).catch(() => {});
    throw asOperatorError(error, `Cannot write ${file}`);
  } finally {
    for (const signal of INTERRUPTIONS) process.off(signal, interrupted);
  }
}

/** Reads a backup through, and rejects unless this version can restore all of it. */
export function checkBackup(file: string, onProgress: OnProgress): Promise<BackupSummary> {
  return summarize(file, file, bytesOf(file, onProgress));
}

export function readBackup(file: string, onProgress: OnProgress): AsyncIterable<Entry[]> {
  return backupPages(bytesOf(file, onProgress), file);
}

export async function renameDurably(from: string, to: string): Promise<void> {
  await rename(from, to);
  await flushFolder(dirname(to));
}

/** Words a failure of the system or the store for the operator. Any other error is a bug, and is left as it is. */
export function asOperatorError(error: unknown, what: string): unknown {
  const { code, message } = error as NodeJS.ErrnoException;
  return code && !code.startsWith('ERR_') ? new OperatorError(`${what}: ${message}`) : error;
}

async function* bytesOf(file: string, onProgress: OnProgress): AsyncGenerator<Buffer> {
  try {
    const stats = await stat(file);
    if (!stats.isFile()) throw new OperatorError(`${file} is not a plain file. A backup is read twice, so it must be.`);
    const stream = createReadStream(file, { highWaterMark: READ_BYTES });
    for await (const chunk of stream) {
      onProgress(stream.bytesRead, stats.size);
      yield chunk;
    }
  } catch (error) {
    throw error instanceof OperatorError ? error : new OperatorError(`Cannot read ${file}: ${whyUnreadable(error)}.`);
  }
}

async function* copiedTo(handle: FileHandle, bytes: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let unflushed = 0;
  let flushing = Promise.resolve();
  for await (const chunk of bytes) {
    await handle.writeFile(chunk);
    yield chunk;
    unflushed += chunk.length;
    if (unflushed < FLUSH_EVERY_BYTES) continue;
    unflushed = 0;
    await flushing;
    flushing = handle.datasync();
    flushing.catch(() => {});
  }
  await flushing;
}

async function summarize(file: string, name: string, bytes: AsyncIterable<Buffer>): Promise<BackupSummary> {
  const summary = { file, bytes: 0, records: 0, damagedRecords: 0 };
  async function* counting(): AsyncGenerator<Buffer> {
    for await (const chunk of bytes) {
      summary.bytes += chunk.length;
      yield chunk;
    }
  }
  for await (const entries of backupPages(counting(), name)) {
    summary.records += entries.length;
    for (const [key, value] of entries) {
      if (!isSound(key, value)) summary.damagedRecords++;
      else if (key === FORMAT_KEY) checkUsable(value);
    }
  }
  return summary;
}
