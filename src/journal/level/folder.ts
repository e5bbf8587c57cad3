import { appendFile, mkdir, mkdtemp, open, readdir, readFile, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Level } from 'level';
import { OperatorError } from '../../runtime/errors.ts';
import { type Damage, unopened } from '../damage.ts';

/** Damage whose traces LevelDB will erase, a line to each, so that it is still reported afterwards. */
export const NOTES_FILE = 'DAMAGE';
const FATAL = 'fatal: ';
const DESCRIPTOR_WAIT = { tries: 3000, ms: 20 };

/** A store deletes files as it goes, so to be missing is no error. */
export function ifMissing<Value>(value: Value): (error: NodeJS.ErrnoException) => Value {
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
  // Windows cannot.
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
  if (cause.code !== 'LEVEL_LOCKED') return unopened(`The data folder ${folder}`, cause);
  return new OperatorError(
    `The data folder ${folder} is locked: another broker is using it. Stop that one, or choose another with --data.`,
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
