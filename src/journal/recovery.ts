import { OperatorError } from '../runtime/errors.ts';
import { CHECKSUM_BYTES, withChecksum, withoutChecksum } from './checksum.ts';
import { damagedStore } from './damage.ts';
import { decodeNumber, END, encodeNumber, KeyPrefix, PREFIX_BYTES } from './keys.ts';
import { Operation, type Piece, piecesOf, recordInMemory } from './log-record.ts';
import { Memtable } from './memtable.ts';
import { type Entry, type LoggedRecord, pagesOf, type Store, type Write, type WriteLog } from './store.ts';
import { decodeState, STATE_KEYS, type State, stateEntries } from './stored-state.ts';

// Each replayed change takes memory however small its value is, so a step is limited by count as well as by bytes.
const MOST_CHANGES_IN_A_STEP = 1 << 17;

export interface Recovered {
  state: State;
  /** The number of the last log record. */
  lastWrite: number;
  /** The replayed changes that are not in the store yet. */
  memtable: Memtable;
}

/** Reads the last checkpoint and replays the log after it. Rejects if either is damaged. */
export async function recover(store: Store): Promise<Recovered> {
  const { playedBytes, ...state } = await readState(store);
  const recovered = { state, lastWrite: state.checkpoint, memtable: new Memtable() };
  const check = new LogCheck(state.checkpoint, (what) => {
    throw damagedStore(what);
  });
  await replayKeys(store, check, recovered);
  if (store.log) await replayLog(store, store.log, check, recovered, playedBytes);
  if (!state.closedCleanly) state.crashedAtId = state.lastId;
  return recovered;
}

/**
 * Decides which log records are replayed, and what is damage. A start and `verify` both use it, and differ only in
 * whether `onDamage` throws. Give it the records that are kept as keys, and then those of the store's `WriteLog`.
 */
export class LogCheck {
  /** The number of the last record that was accepted, or else the checkpoint's. */
  lastAccepted: number;
  private previous: number | undefined;

  /** `checkpoint` is undefined if it cannot be read. */
  constructor(
    private readonly checkpoint: number | undefined,
    private readonly onDamage: (what: string) => void,
  ) {
    this.previous = checkpoint;
    this.lastAccepted = checkpoint ?? 0;
  }

  /** The records to replay among a page of the store's entries. */
  acceptKeys(entries: Entry[]): LoggedRecord[] {
    return entries.flatMap(([key, stored]) => {
      if (!key.startsWith(KeyPrefix.log)) return [];
      const [number, bytes] = [decodeNumber(key, PREFIX_BYTES), withoutChecksum(key, stored)];
      if (bytes) return this.accept([recordInMemory(number, bytes)]);
      this.onDamage(`write ${number} fails its checksum`);
      // The damage may be in the number, so the record is taken to be the one that was expected.
      if (this.previous !== undefined) this.previous++;
      return [];
    });
  }

  /** The records to replay among some that have passed their checksums. */
  accept(records: LoggedRecord[]): LoggedRecord[] {
    return records.filter(({ number }) => {
      const expected = this.previous === undefined ? number : this.previous + 1;
      if (number < expected) this.onDamage(`write ${number} is in the log after its checkpoint`);
      if (number > expected) this.onDamage(`writes ${expected} to ${number - 1} are missing`);
      if (number <= (this.checkpoint ?? 0)) return false;
      this.previous = this.lastAccepted = number;
      return true;
    });
  }
}

/** Even a store with a `WriteLog` has log records as keys, if it was restored from a store without one. */
async function replayKeys(store: Store, check: LogCheck, recovered: Recovered): Promise<void> {
  for await (const entries of pagesOf(store, KeyPrefix.log, KeyPrefix.log + END)) {
    for (const record of check.acceptKeys(entries)) {
      for await (const piece of piecesOf(record)) replay(piece, recovered);
      recovered.memtable.delete(KeyPrefix.log, encodeNumber(record.number), record.bytes + CHECKSUM_BYTES);
      recovered.lastWrite = record.number;
    }
  }
}

/** A long log is saved in steps. Each stores how far it got, so an interrupted start resumes from there. */
async function replayLog(
  store: Store,
  log: WriteLog,
  check: LogCheck,
  recovered: Recovered,
  playedBytes: number | undefined,
): Promise<void> {
  let from = playedBytes;
  let stepBytes = 0;
  // All are checked before the first is replayed, so no step is saved of a log that is then refused.
  for (const record of check.accept(await log.read(check.lastAccepted))) {
    for await (const piece of piecesOf(record, from, log.recoveryStepBytes)) {
      replay(piece, recovered);
      stepBytes += piece.end - (from ?? 0);
      from = piece.end;
      if (stepBytes < log.recoveryStepBytes && recovered.memtable.count < MOST_CHANGES_IN_A_STEP) continue;
      const state = { ...recovered.state, checkpoint: recovered.lastWrite, playedBytes: piece.end };
      await store.write([...writesOf(recovered.memtable), ...stateEntries(state)]);
      recovered.memtable = new Memtable();
      stepBytes = 0;
    }
    recovered.lastWrite = record.number;
    from = undefined;
  }
}

async function readState(store: Store): Promise<State> {
  const values = await store.get(STATE_KEYS);
  const { state, damage } = decodeState(values);
  if (state && damage.length === 0) return state;
  const [format] = values;
  if (format) throw damagedStore('its format version or last checkpoint cannot be read');
  const others = await store.read({ from: '', to: END }, { count: 1, bytes: 1 });
  if (others.length === 0) return { checkpoint: 0, lastId: 0, crashedAtId: 0, closedCleanly: true };
  throw new OperatorError("The store has data but no format version, so it is damaged or not Hoofbeat's. Use another.");
}

function replay({ changes, lastId }: Piece, { state, memtable }: Recovered): void {
  state.lastId = lastId;
  for (const { operation, prefix, suffix, value } of changes) {
    if (operation === Operation.delete) memtable.delete(prefix, suffix, 0);
    else memtable.set(prefix, suffix, value, operation === Operation.add, false);
  }
}

function* writesOf(memtable: Memtable): Generator<Write> {
  for (const [prefix, suffixes] of memtable.prefixes) {
    for (const [suffix, { value }] of suffixes) {
      yield [prefix + suffix, value && withChecksum(prefix + suffix, value)];
    }
  }
}
