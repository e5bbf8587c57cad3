import { OperatorError } from '../runtime/errors.ts';
import { sealed, unsealed } from './checksum.ts';
import { damagedStore } from './damage.ts';
import { END, FORMAT_KEY, FORMAT_VERSION, numberAt, SHELF_BYTES, Shelf, STATE_KEY } from './keys.ts';
import { Operation, readLogRecord } from './log-record.ts';
import { pagesOf } from './pages.ts';
import { Recent } from './recent.ts';
import type { Entry, Store } from './store.ts';

/** Written with each checkpoint. */
export interface State {
  /** The number of the last log record that it includes. */
  checkpoint: number;
  lastId: number;
  /** The last id given out before the latest crash. */
  crashedAtId: number;
  closedCleanly: boolean;
}

export interface Recovered {
  state: State;
  lastWrite: number;
  recent: Recent;
}

/** Is there from the first write of a restore to its last. */
export const RESTORING_KEY = `${Shelf.state}restoring`;

/** Reads the last checkpoint and plays the log after it. */
export async function recover(store: Store): Promise<Recovered> {
  const state = await readState(store);
  const recent = new Recent();
  let lastWrite = state.checkpoint;
  const play = ([key, stored]: Entry): void => {
    const number = numberAt(key, SHELF_BYTES);
    const gap = gapBetween(lastWrite, number);
    if (gap) throw damagedStore(gap);
    const record = unsealed(key, stored);
    if (!record) throw damagedStore(`write ${number} fails its checksum`);
    state.lastId = replay(record, recent);
    lastWrite = number;
  };
  // Even a store with a log of its own has these, if it was restored from one without.
  for await (const entries of pagesOf(store, Shelf.log, Shelf.log + END)) {
    for (const [key, stored] of entries) {
      play([key, stored]);
      recent.delete(Shelf.log, key.slice(SHELF_BYTES), stored.length);
    }
  }
  for (const entry of (await store.log?.read(lastWrite)) ?? []) play(entry);
  if (!state.closedCleanly) state.crashedAtId = state.lastId;
  return { state, lastWrite, recent };
}

/** What ends each checkpoint. */
export function stateEntries(state: State): Entry[] {
  return [
    [FORMAT_KEY, Buffer.from(String(FORMAT_VERSION))],
    [STATE_KEY, sealed(STATE_KEY, Buffer.from(JSON.stringify(state)))],
  ];
}

/** What is wrong if the log record numbered `next` follows write `last`. */
export function gapBetween(last: number, next: number): string | undefined {
  if (next <= last) return `write ${next} is in the log after its checkpoint`;
  return next > last + 1 ? `writes ${last + 1} to ${next - 1} are missing` : undefined;
}

/** Adds the changes of a log record to `recent`, and gives the last id that it knew of. */
export function replay(record: Buffer, recent: Recent): number {
  const { lastId, changes } = readLogRecord(record);
  for (const { operation, shelf, slot, value } of changes) {
    if (operation === Operation.delete) recent.delete(shelf, slot, 0);
    else recent.set(shelf, slot, value, operation === Operation.add, false);
  }
  return lastId;
}

async function readState(store: Store): Promise<State> {
  const [format, stored, restoring] = await store.get([FORMAT_KEY, STATE_KEY, RESTORING_KEY]);
  checkUsable(format, restoring);
  if (!format) {
    const others = await store.read({ from: '', to: END }, { count: 1, bytes: 1 });
    if (others.length === 0) return { checkpoint: 0, lastId: 0, crashedAtId: 0, closedCleanly: true };
    throw new OperatorError(
      "The store has data but no format version, so it is damaged or not Hoofbeat's. Use another.",
    );
  }
  const state = isKnownFormat(format) && stored && unsealed(STATE_KEY, stored);
  if (!state) throw damagedStore('its format version or last checkpoint cannot be read');
  return JSON.parse(state.toString()) as State;
}

/** Each format only adds to the one before, so all are read as they are. */
export function isKnownFormat(format: Buffer | undefined): boolean {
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
