import { unsealed } from './checksum.ts';
import { FORMAT_KEY, numberAt, SHELF_BYTES, Shelf, STATE_KEY } from './keys.ts';
import { Recent } from './recent.ts';
import { checkUsable, gapBetween, isKnownFormat, RESTORING_KEY, replay, type State, stateEntries } from './recovery.ts';
import { byKey, type Entry, type Write } from './store.ts';

/** A store that no broker has. */
export interface StoppedStore {
  /** Its entries from a key on, in order. */
  pages(from: string): AsyncIterable<Entry[]>;
  /** As `WriteLog.read`, if it has one. */
  readLog?(after: number): Promise<Entry[]>;
}

/** Reads a store as a start would recover it, but changes nothing, and goes on past damage. */
export class StoppedJournal {
  /** What is wrong with the checkpoint and the log. */
  readonly damage: string[] = [];
  private readonly recent = new Recent();
  private lastId = 0;

  private constructor(private readonly store: StoppedStore) {}

  static async open(store: StoppedStore): Promise<StoppedJournal> {
    const journal = new StoppedJournal(store);
    await journal.playLog(await journal.readCheckpoint());
    return journal;
  }

  /** Every record in key order, without its checksum. One that fails that has no value. */
  async *records(): AsyncGenerator<Write[]> {
    const changes = [...this.recent.shelves].flatMap(([shelf, slots]) =>
      [...slots.entries].map(([slot, { value }]): Write => [shelf + slot, value]),
    );
    const changed = new Set(changes.map(([key]) => key));
    const added = changes.filter(([, value]) => value).sort(byKey);
    for await (const entries of this.store.pages('')) {
      const [last] = entries.at(-1) as Entry;
      const later = added.findIndex(([key]) => key > last);
      yield entries
        .filter(([key]) => !changed.has(key) && !isJournals(key))
        .map(([key, stored]): Write => [key, unsealed(key, stored)])
        .concat(added.splice(0, later < 0 ? added.length : later))
        .sort(byKey);
    }
    yield added;
  }

  /** What makes a store of those records, as if its broker had crashed. The last id may be in a lost write. */
  freshState(highestId: number): Entry[] {
    const lastId = Math.max(this.lastId, highestId);
    return stateEntries({ checkpoint: 0, lastId, crashedAtId: lastId, closedCleanly: false });
  }

  private async readCheckpoint(): Promise<number | undefined> {
    const own = new Map<string, Buffer>();
    for await (const entries of this.store.pages(Shelf.state)) for (const entry of entries) own.set(...entry);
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
    for await (const entries of this.logPages(checkpoint ?? 0)) {
      for (const [key, stored] of entries) {
        const number = numberAt(key, SHELF_BYTES);
        const record = unsealed(key, stored);
        if (!record) {
          this.damage.push(`write ${number} fails its checksum`);
          // Its number may be what is damaged.
          if (last !== undefined) last++;
          continue;
        }
        const gap = last !== undefined && gapBetween(last, number);
        if (gap) this.damage.push(gap);
        if (number <= (checkpoint ?? 0)) continue;
        this.lastId = replay(record, this.recent);
        last = number;
      }
    }
  }

  private async *logPages(checkpoint: number): AsyncGenerator<Entry[]> {
    for await (const entries of this.store.pages(Shelf.log)) yield entries.filter(([key]) => key.startsWith(Shelf.log));
    if (this.store.readLog) yield await this.store.readLog(checkpoint);
  }
}

const isJournals = (key: string): boolean => key.startsWith(Shelf.log) || key === FORMAT_KEY || key === STATE_KEY;
