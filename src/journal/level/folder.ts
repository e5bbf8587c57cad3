import { appendFile, mkdtemp, open, readdir, readFile, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Level } from 'level';
import { OperatorError } from '../../runtime/errors.ts';
import type { Damage } from '../damage.ts';

/** Damage whose traces LevelDB will erase, a line to each, so that it is still reported afterwards. */
export const NOTES_FILE = 'DAMAGE';
const FATAL = 'fatal: ';

/** A store deletes files as it goes, so to be missing is no error. */
export function ifMissing<Value>(value: Value): (error: NodeJS.ErrnoException) => Value {
  return (error) => {
    if (error.code === 'ENOENT') return value;
    throw error;
  };
}

export const namesIn = (folder: string): Promise<string[]> => readdir(folder).catch(ifMissing([]));

export const fileIn = (folder: string, name: string): Promise<Buffer> =>
  readFile(join(folder, name)).catch(ifMissing(Buffer.alloc(0)));

/** Makes the names in a folder survive a power cut. */
export async function flushFolder(folder: string): Promise<void> {
  // Windows cannot.
  if (process.platform === 'win32') return;
  const handle = await open(folder);
  await handle.sync().finally(() => handle.close());
}

/** A full disk takes part of a write, and reports nothing until the next. */
export function checkWritten(written: number, bytes: number): void {
  if (written < bytes) throw new Error(`The disk took only ${written} of ${bytes} bytes. It may be full.`);
}

export async function readNotes(folder: string): Promise<Damage[]> {
  const lines = new Set((await fileIn(folder, NOTES_FILE)).toString().split('\n').filter(Boolean));
  return [...lines].map((line) => ({ what: line.replace(FATAL, ''), isFatal: line.startsWith(FATAL) }));
}

export function addNote(folder: string, { what, isFatal }: Damage): Promise<void> {
  return appendFile(join(folder, NOTES_FILE), `${isFatal ? FATAL : ''}${what}\n`, { flush: true });
}

export function whyUnopened(folder: string, error: unknown): OperatorError {
  if (error instanceof OperatorError) return error;
  const cause = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
  return new OperatorError(
    cause.code === 'LEVEL_LOCKED'
      ? `The data folder ${folder} is locked: another broker is using it. Stop that one, or choose another with --data.`
      : `The data folder ${folder} cannot be opened: ${cause.message}`,
  );
}

/**
 * Runs `work` while no broker has the folder. Node cannot lock a file, and opening the store would rewrite it,
 * so an empty LevelDB elsewhere takes the lock through a link.
 */
export async function withLock<Result>(folder: string, work: () => Promise<Result>): Promise<Result> {
  const elsewhere = await mkdtemp(join(tmpdir(), 'hoofbeat-lock-'));
  let holder: Level | undefined;
  try {
    await symlink(resolve(folder, 'LOCK'), join(elsewhere, 'LOCK'));
    holder = new Level(elsewhere);
    await holder.open().catch((error: unknown) => {
      throw whyUnopened(folder, error);
    });
    return await work();
  } finally {
    await holder?.close();
    await rm(elsewhere, { recursive: true });
  }
}
