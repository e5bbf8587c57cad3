import { OperatorError } from '../runtime/errors.ts';

/** Something wrong with the files that hold a store. */
export interface Damage {
  /** A sentence without its full stop. */
  what: string;
  /** Whether what is left can no longer be trusted: records may be hidden, out of order, or back from deletion. */
  isFatal: boolean;
}

export function damagedStore(what: string): OperatorError {
  return new OperatorError(`The store is damaged: ${what}. Run "hoofbeat verify" to see what can be saved.`);
}

/** LevelDB gives only the system's words for an error, and not its code. */
export function isDiskFull(error: unknown): boolean {
  const { code, message } = error as NodeJS.ErrnoException;
  return code === 'ENOSPC' || code === 'EDQUOT' || /No space left|quota exceeded/i.test(message);
}

/** `name` is what the operator calls the store. */
export function cannotOpen(name: string, error: unknown): OperatorError {
  if (error instanceof OperatorError) return error;
  const cure = isDiskFull(error) ? '. Its disk is full. Nothing is lost: free some space, and start again.' : '';
  return new OperatorError(`${name} cannot be opened: ${(error as Error).message}${cure}`, { cause: error });
}
