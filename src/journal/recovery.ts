import { OperatorError } from '../runtime/errors.ts';
import { sealed, unsealed } from './checksum.ts';
import { damagedStore } from './damage.ts';
import { decodeNumber, END, FORMAT_KEY, FORMAT_VERSION, KeyPrefix, PREFIX_BYTES, STATE_KEY } from './keys.ts';
import { type LoggedChange, Operation, piecesOf, recordInMemory } from './log-record.ts';
import { Memtable } from './memtable.ts';
import { pagesOf } from './pages.ts';
import type { Entry, Store, Write, WriteLog } from './store.ts';

// However small they are, each change takes memory while it is played.
const MOST_CHANGES_IN_A_STEP = 1 << 17;

/** Written with each checkpoint. */
export interface State {
  /** The number of the last log record that it includes. */
  checkpoint: number;
  lastId: number;
  /** The last id given out before the latest crash. */
  crashedAtId: number;
  closedCleanly: boolean;
  /** How far into the record after `checkpoint` the store has got, if a start was cut short while it played that. */
  playedBytes?: number;
}

export interface Recovered {
  state: State;
  lastWrite: number;
  recent: Memtable;
}

/** Is there from the first write of a restore to its last. */
export const RESTORING_KEY = `${KeyPrefix.state}restoring`;

/** Reads the last checkpoint and plays the log after it. */
export async function recover(store: Store): Promise<Recovered> {
  const { playedBytes, ...state } = await readState(store);
  const recovered = { state, lastWrite: state.checkpoint, recent: new Memtable() };
  await playKeys(store, recovered);
  if (store.log) await playLog(store, store.log, recovered, playedBytes);
  if (!state.closedCleanly) state.crashedAtId = state.lastId;
  return recovered;
}

/** Even a store with a log of its own has records as keys, if it was restored from one without. */
async function playKeys(store: Store, recovered: Recovered): Promise<void> {
  for await (const entries of pagesOf(store, KeyPrefix.log, KeyPrefix.log + END)) {
    for (const [key, stored] of entries) {
      const number = decodeNumber(key, PREFIX_BYTES);
      checkFollows(recovered.lastWrite, number);
      const record = unsealed(key, stored);
      if (!record) throw damagedStore(`write ${number} fails its checksum`);
      for await (const { lastId, changes } of piecesOf(recordInMemory(number, record)))
        play(changes, lastId, recovered);
      recovered.recent.delete(KeyPrefix.log, key.slice(PREFIX_BYTES), stored.length);
      recovered.lastWrite = number;
    }
  }
}

/** A long log is saved in steps. Each says how far it got, so a start that is cut short goes on from there. */
async function playLog(store: Store, log: WriteLog, recovered: Recovered, playedBytes?: number): Promise<void> {
  const records = await log.read(recovered.lastWrite);
  records.forEach(({ number }, index) => void checkFollows(recovered.lastWrite + index, number));
  let stepBytes = 0;
  for (const record of records) {
    let from = record === records[0] ? playedBytes : undefined;
    for await (const { lastId, changes, end } of piecesOf(record, from, log.recoveryStepBytes)) {
      play(changes, lastId, recovered);
      stepBytes += end - (from ?? 0);
      from = end;
      if (stepBytes < log.recoveryStepBytes && recovered.recent.count < MOST_CHANGES_IN_A_STEP) continue;
      const state = { ...recovered.state, checkpoint: recovered.lastWrite, playedBytes: end };
      await store.write([...writesOf(recovered.recent), ...stateEntries(state)]);
      recovered.recent = new Memtable();
      stepBytes = 0;
    }
    recovered.lastWrite = record.number;
  }
}

function play(changes: LoggedChange[], lastId: number, { state, recent }: Recovered): void {
  for (const { operation, prefix, suffix, value } of changes) {
    if (operation === Operation.delete) recent.delete(prefix, suffix, 0);
    else recent.set(prefix, suffix, value, operation === Operation.add, false);
  }
  state.lastId = lastId;
}

function* writesOf(recent: Memtable): Generator<Write> {
  for (const [prefix, suffixes] of recent.prefixes) {
    for (const [suffix, { value }] of suffixes.entries)
      yield [prefix + suffix, value && sealed(prefix + suffix, value)];
  }
}

function checkFollows(last: number, next: number): void {
  const gap = gapBetween(last, next);
  if (gap) throw damagedStore(gap);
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
