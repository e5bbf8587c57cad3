import { withoutChecksum } from './checksum.ts';
import { FORMAT_KEY, KeyPrefix, STATE_KEY } from './keys.ts';
import { Operation, piecesOf } from './log-record.ts';
import { LogCheck } from './recovery.ts';
import type { Entry, LoggedRecord, Span, Write } from './store.ts';
import { decodeState, STATE_KEYS, stateEntries } from './stored-state.ts';

/** A store that no broker has. */
export interface StoppedStore {
  /** Its entries from a key on, in order. */
  pages(from: string): AsyncIterable<Entry[]>;
  /** As `WriteLog.read`, if it has one. */
  readLog?(after: number): Promise<LoggedRecord[]>;
}

const PAGE_BYTES = 2 << 20;
// The values of a larger record are not kept, and are read again as they are wanted.
const MOST_KEPT_RECORD_BYTES = 4 << 20;

/** A value that has been left in its log record. */
interface InRecord extends Span {
  record: LoggedRecord;
}

type Found = [key: string, value: Buffer | InRecord | undefined];

/** Reads a store as a start would recover it, but changes nothing, and goes on past damage. */
export class StoppedJournal {
  /** What is wrong with the checkpoint and the log. */
  readonly damage: string[] = [];
  /** The number of the last log record that the checkpoint includes, if the checkpoint can be read. */
  checkpoint: number | undefined;
  /** The log's last change to each key. Undefined deletes it. */
  private readonly changes = new Map<string, Found[1]>();
  private lastId = 0;

  private constructor(private readonly store: StoppedStore) {}

  static async open(store: StoppedStore): Promise<StoppedJournal> {
    const journal = new StoppedJournal(store);
    const found = new Map<string, Buffer>();
    for await (const entries of store.pages(KeyPrefix.state)) for (const entry of entries) found.set(...entry);
    const { state, damage } = decodeState(STATE_KEYS.map((key) => found.get(key)));
    journal.damage.push(...damage);
    journal.checkpoint = state?.checkpoint;
    journal.lastId = state?.lastId ?? 0;
    const check = new LogCheck(journal.checkpoint, (what) => journal.damage.push(what));
    for await (const entries of store.pages(KeyPrefix.log)) {
      for (const record of check.acceptKeys(entries)) await journal.replay(record);
    }
    for (const record of check.accept((await store.readLog?.(check.lastAccepted)) ?? [])) await journal.replay(record);
    return journal;
  }

  /** Every record in key order, without its checksum. One that fails that has no value. */
  async *records(): AsyncGenerator<Write[]> {
    const { changes } = this;
    const added = [...changes.keys()].filter((key) => changes.get(key)).sort();
    const found = (key: string): Found => [key, changes.get(key)];
    let done = 0;
    for await (const entries of this.store.pages('')) {
      const [last] = entries.at(-1) as Entry;
      const page = entries
        .filter(([key]) => !changes.has(key) && !isJournalKey(key))
        .map(([key, stored]): Found => [key, withoutChecksum(key, stored)]);
      while (done < added.length && (added[done] as string) <= last) page.push(found(added[done++] as string));
      yield* pagesWithValues(page.sort(([a], [b]) => (a < b ? -1 : 1)));
    }
    yield* pagesWithValues(added.slice(done).map(found));
  }

  /**
   * The format and state entries for a salvaged store, as if its broker had crashed. `highestId` is the highest id in
   * its records, which may be above `lastId` if writes were lost.
   */
  freshState(highestId: number): Entry[] {
    const lastId = Math.max(this.lastId, highestId);
    return stateEntries({ checkpoint: 0, lastId, crashedAtId: lastId, closedCleanly: false });
  }

  private async replay(record: LoggedRecord): Promise<void> {
    const isKept = record.bytes <= MOST_KEPT_RECORD_BYTES;
    for await (const { lastId, changes } of piecesOf(record)) {
      this.lastId = lastId;
      for (const { operation, prefix, suffix, value, valueAt } of changes) {
        const found = isKept ? value : { record, at: valueAt, bytes: value.length };
        this.changes.set(prefix + suffix, operation === Operation.delete ? undefined : found);
      }
    }
  }
}

/** Reads the values that were left in their records, a page at a time. */
async function* pagesWithValues(found: Found[]): AsyncGenerator<Write[]> {
  for (let done = 0; done < found.length; ) {
    const page: Write[] = [];
    const wanted = new Map<LoggedRecord, (Span & { write: Write })[]>();
    for (let bytes = 0; done < found.length && bytes < PAGE_BYTES; ) {
      const [key, value] = found[done++] as Found;
      const write: Write = [key, Buffer.isBuffer(value) ? value : undefined];
      page.push(write);
      bytes += key.length + (write[1]?.length ?? 0);
      if (!value || Buffer.isBuffer(value)) continue;
      bytes += value.bytes;
      const spans = wanted.get(value.record) ?? [];
      if (spans.push({ at: value.at, bytes: value.bytes, write }) === 1) wanted.set(value.record, spans);
    }
    for (const [record, spans] of wanted) {
      const values = await record.read(spans);
      for (const [index, { write }] of spans.entries()) write[1] = values[index];
    }
    yield page;
  }
}

const isJournalKey = (key: string): boolean => key.startsWith(KeyPrefix.log) || key === FORMAT_KEY || key === STATE_KEY;
