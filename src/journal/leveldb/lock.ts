import { mkdtemp, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Level } from 'level';
import { OperatorError } from '../../runtime/errors.ts';
import { cannotOpen } from '../damage.ts';

/** Turns a failure to open a data folder into an error for the operator. */
export function cannotOpenFolder(folder: string, error: unknown): OperatorError {
  if (error instanceof OperatorError) return error;
  const cause = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
  if (cause.code !== 'LEVEL_LOCKED') return cannotOpen(`The data folder ${folder}`, cause);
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
      throw cannotOpenFolder(folder, error);
    });
    return await work();
  } finally {
    await holder?.close();
    await rm(elsewhere, { recursive: true });
  }
}
