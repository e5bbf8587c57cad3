import type { Damage } from '../damage.ts';
import type { StoppedStore } from '../stopped-journal.ts';
import type { Entry, LoggedRecord } from '../store.ts';
import { fileIn, readNotes } from './folder.ts';
import { byKey, type Item } from './items.ts';
import { readJournalFiles } from './journal-files.ts';
import type { Table } from './manifest.ts';
import { survey } from './survey.ts';
import { SystemFolder } from './system-folder.ts';
import { tableBlocks } from './table-file.ts';
import { pagesWithValues } from './value-file.ts';

const PAGE = { count: 2048, bytes: 2 << 20 };

/** Items in order, and the next of them. */
interface Run {
  item: Item;
  rest: Iterator<Item>;
}

/**
 * Reads a stopped store straight from its files, changing none. LevelDB itself is of no use for a damaged one:
 * it checks no table, lets one bad key hide all that follow, and may abort the process.
 */
export class StoppedFolder implements StoppedStore {
  private readonly found = new Map<string, Damage>();

  private constructor(
    private readonly folder: string,
    readonly tables: Required<Table>[],
    private readonly logged: Item[],
  ) {}

  static async open(folder: string): Promise<StoppedFolder> {
    const { tables, logged, damage } = await survey(folder);
    const placed: Required<Table>[] = [];
    for (const table of tables) placed.push({ ...table, keys: table.keys ?? (await keysOf(folder, table)) });
    placed.sort((a, b) => (a.keys[0] < b.keys[0] ? -1 : 1));
    const stopped = new StoppedFolder(folder, placed, logged().sort(byKey));
    for (const each of [...(await readNotes(folder)), ...damage]) stopped.found.set(each.what, each);
    return stopped;
  }

  /** All that has been met so far. */
  get damage(): Damage[] {
    return [...this.found.values()];
  }

  async *pages(from: string): AsyncGenerator<Entry[]> {
    for await (const stored of this.storedPages(from))
      yield* pagesWithValues(new SystemFolder(this.folder), stored, PAGE.bytes);
  }

  async readLog(after: number): Promise<LoggedRecord[]> {
    const { records, damage } = await readJournalFiles(new SystemFolder(this.folder), after);
    if (damage) this.found.set(damage.what, damage);
    return records;
  }

  /** What LevelDB holds, pointers included. Only tables whose keys overlap are in memory together. */
  async *storedPages(from: string): AsyncGenerator<Entry[]> {
    const waiting = this.tables.filter(({ keys }) => keys[1] >= from).reverse();
    const runs: Run[] = [];
    advance(runs, this.logged.values());
    let page: Entry[] = [];
    let bytes = 0;
    for (let lastKey: string | undefined; runs.length > 0 || waiting.length > 0; ) {
      const table = waiting.at(-1);
      const least = runs.at(-1);
      if (table && (!least || table.keys[0] <= least.item.key)) {
        waiting.pop();
        advance(runs, this.itemsOf(await fileIn(this.folder, table.name), table));
        continue;
      }
      const { item, rest } = runs.pop() as Run;
      advance(runs, rest);
      if (lastKey !== undefined && item.key <= lastKey) continue;
      lastKey = item.key;
      if (!item.value || item.key < from) continue;
      page.push([item.key, item.value]);
      bytes += item.value.length;
      if (page.length < PAGE.count && bytes < PAGE.bytes) continue;
      yield page;
      page = [];
      bytes = 0;
    }
    if (page.length > 0) yield page;
  }

  private *itemsOf(file: Buffer, table: Table): Generator<Item> {
    for (const { items, damage } of tableBlocks(file, table)) {
      if (damage) this.found.set(damage.what, damage);
      yield* items();
    }
  }
}

/** Puts a run back by its next item, if it has one. The run with the least item is kept last. */
function advance(runs: Run[], rest: Iterator<Item>): void {
  const { done, value: item } = rest.next();
  if (done) return;
  let at = runs.length;
  for (; at > 0 && byKey((runs[at - 1] as Run).item, item) < 0; at--) runs[at] = runs[at - 1] as Run;
  runs[at] = { item, rest };
}

async function keysOf(folder: string, table: Table): Promise<[string, string]> {
  const blocks = [...tableBlocks(await fileIn(folder, table.name), table)];
  const first = blocks.find(({ items }) => items().length > 0);
  const last = blocks.findLast(({ items }) => items().length > 0);
  return [first?.items()[0]?.key ?? '', last?.items().at(-1)?.key ?? ''];
}
