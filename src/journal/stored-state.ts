import { OperatorError } from '../runtime/errors.ts';
import { withChecksum, withoutChecksum } from './checksum.ts';
import { FORMAT_KEY, FORMAT_VERSION, KeyPrefix, STATE_KEY } from './keys.ts';
import type { Entry } from './store.ts';

/** Written with each checkpoint. */
export interface State {
  /** The number of the last log record that it includes. */
  checkpoint: number;
  lastId: number;
  /** The last id given out before the latest crash. */
  crashedAtId: number;
  closedCleanly: boolean;
  /** How far into the record after `checkpoint` the store has got, if a start was interrupted while replaying it. */
  playedBytes?: number;
}

/** Exists from the first write of a restore until its last. */
export const RESTORING_KEY = `${KeyPrefix.state}restoring`;

/** The entries that are written with each checkpoint. */
export function stateEntries(state: State): Entry[] {
  return [
    [FORMAT_KEY, Buffer.from(String(FORMAT_VERSION))],
    [STATE_KEY, withChecksum(STATE_KEY, Buffer.from(JSON.stringify(state)))],
  ];
}

/** The keys whose values `decodeState` takes. */
export const STATE_KEYS = [FORMAT_KEY, STATE_KEY, RESTORING_KEY];

/** Gives the state if it can be read, and what is damaged. Throws for a store that `checkUsable` refuses. */
export function decodeState([format, stored, restoring]: (Buffer | undefined)[]): { state?: State; damage: string[] } {
  checkUsable(format, restoring);
  const damage = isKnownFormat(format) ? [] : ['the format version cannot be read'];
  const text = stored && withoutChecksum(STATE_KEY, stored);
  if (!text) return { damage: [...damage, 'the last checkpoint cannot be read'] };
  return { state: JSON.parse(text.toString()) as State, damage };
}

/** Each format only adds to the one before, so all are read as they are. */
function isKnownFormat(format: Buffer | undefined): boolean {
  return /^[1-9]\d*$/.test(String(format)) && Number(String(format)) <= FORMAT_VERSION;
}

/** Given the values of FORMAT_KEY and RESTORING_KEY, refuses a store that is not damaged and yet cannot be used. */
export function checkUsable(format: Buffer | undefined, restoring?: Buffer): void {
  if (restoring) throw new OperatorError('A restore into this store did not finish. Run "hoofbeat restore" again.');
  const version = Number(format?.toString());
  if (version > FORMAT_VERSION) {
    throw new OperatorError(
      `The store has format ${version}, and this Hoofbeat reads up to ${FORMAT_VERSION}. Upgrade it.`,
    );
  }
}
