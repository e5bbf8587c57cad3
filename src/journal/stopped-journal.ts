import { unsealed } from './checksum.ts';
import { decodeNumber, FORMAT_KEY, KeyPrefix, PREFIX_BYTES, STATE_KEY } from './keys.ts';
import { Operation, piecesOf, recordInMemory } from './log-record.ts';
import { checkUsable, gapBetween, isKnownFormat, RESTORING_KEY, type State, stateEntries } from './recovery.ts';
import type { Entry, LoggedRecord, Span, Write } from './store.ts';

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

interface InRecord extends Span {
  record: LoggedRecord;
}

type Found = [key: string, value: Buffer | InRecord | undefined];

/** Reads a store as a start would recover it, but changes nothing, and goes on past damage. */
export class StoppedJournal {
  /** What is wrong with the checkpoint and the log. */
  readonly damage: string[] = [];
  /** The number of the last write that it includes, if it can be read. */
  checkpoint: number | undefined;
  /** The last that the log says of each key. Undefined deletes it. */
  private readonly changes = new Map<string, Found[1]>();
  private lastId = 0;

  private constructor(private readonly store: StoppedStore) {}

  static async open(store: StoppedStore): Promise<StoppedJournal> {
    const journal = new StoppedJournal(store);
    journal.checkpoint = await journal.readCheckpoint();
    await journal.playLog(journal.checkpoint);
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
        .filter(([key]) => !changes.has(key) && !isJournals(key))
        .map(([key, stored]): Found => [key, unsealed(key, stored)]);
      while (done < added.length && (added[done] as string) <= last) page.push(found(added[done++] as string));
      yield* pagesWithValues(page.sort(([a], [b]) => (a < b ? -1 : 1)));
    }
    yield* pagesWithValues(added.slice(done).map(found));
  }

  /** What makes a store of those records, as if its broker had crashed. The last id may be in a lost write. */
  freshState(highestId: number): Entry[] {
    const lastId = Math.max(this.lastId, highestId);
    return stateEntries({ checkpoint: 0, lastId, crashedAtId: lastId, closedCleanly: false });
  }

  private async readCheckpoint(): Promise<number | undefined> {
    const own = new Map<string, Buffer>();
    for await (const entries of this.store.pages(KeyPrefix.state)) for (const entry of entries) own.set(...entry);
    const [format, stored] = [own.get(FORMAT_KEY), own.get(STATE_KEY)];
    checkUsable(format, own.get(RESTORING_KEY));
    if (!isKnownFormat(format)) this.damage.push('the format version cannot be read');
    const text = stored && unsealed(STATE_KEY, stored);
    if (!text) return void this.damage.push('the last checkpoint cannot be read');
    const { checkpoint, lastId } = JSON.parse(text.toString()) as State;
    this.lastId = lastId;
    return checkpoint;
  }

  private async playLog(checkpoint: number | undefined): Promise<void> {
    let last = checkpoint;
    for await (const [number, record] of this.logRecords(checkpoint ?? 0)) {
      if (!record) {
        this.damage.push(`write ${number} fails its checksum`);
        // Its number may be what is damaged.
        if (last !== undefined) last++;
        continue;
      }
      const gap = last !== undefined && gapBetween(last, number);
      if (gap) this.damage.push(gap);
      if (number <= (checkpoint ?? 0)) continue;
      await this.play(record);
      last = number;
    }
  }

  private async play(record: LoggedRecord): Promise<void> {
    const isKept = record.bytes <= MOST_KEPT_RECORD_BYTES;
    for await (const { lastId, changes } of piecesOf(record)) {
      this.lastId = lastId;
      for (const { operation, prefix, suffix, value, valueAt } of changes) {
        const found = isKept ? value : { record, at: valueAt, bytes: value.length };
        this.changes.set(prefix + suffix, operation === Operation.delete ? undefined : found);
      }
    }
  }

  /** One that fails its checksum has only its number. */
  private async *logRecords(checkpoint: number): AsyncGenerator<[number, LoggedRecord | undefined]> {
    for await (const entries of this.store.pages(KeyPrefix.log)) {
      for (const [key, stored] of entries.filter(([key]) => key.startsWith(KeyPrefix.log))) {
        const [number, bytes] = [decodeNumber(key, PREFIX_BYTES), unsealed(key, stored)];
        yield [number, bytes && recordInMemory(number, bytes)];
      }
    }
    for (const record of (await this.store.readLog?.(checkpoint)) ?? []) yield [record.number, record];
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

const isJournals = (key: string): boolean => key.startsWith(KeyPrefix.log) || key === FORMAT_KEY || key === STATE_KEY;
