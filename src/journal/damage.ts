import { OperatorError } from '../runtime/errors.ts';
import { unsealed } from './checksum.ts';
import { FORMAT_KEY } from './keys.ts';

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

/** Whether an entry is as it was written. */
export function isSound(key: string, stored: Buffer): boolean {
  return key === FORMAT_KEY || unsealed(key, stored) !== undefined;
}
