import type { Damage } from '../damage.ts';
import type { StoppedStore } from '../stopped-journal.ts';
import type { Entry, LoggedRecord } from '../store.ts';
import { readNotes, scanFolder } from './damage-checks.ts';
import { byKeyThenNewest, type KeyVersion } from './format/encoding.ts';
import type { Table } from './format/manifest.ts';
import { tableBlocks } from './format/table.ts';
import { readJournalFiles } from './journal-files.ts';
import { fileIn, SystemFolder } from './system-folder.ts';
import { pagesWithValues } from './value-file.ts';

const PAGE = { count: 2048, bytes: 2 << 20 };

/** A sorted source in the merge: its next version, and the rest. */
interface Run {
  version: KeyVersion;
  rest: Iterator<KeyVersion>;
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
    private readonly logged: KeyVersion[],
  ) {}

  static async open(folder: string): Promise<StoppedFolder> {
    const { tables, logged, damage } = await scanFolder(folder);
    const placed: Required<Table>[] = [];
    for (const table of tables) placed.push({ ...table, keys: table.keys ?? (await keysOf(folder, table)) });
    placed.sort((a, b) => (a.keys[0] < b.keys[0] ? -1 : 1));
    const stopped = new StoppedFolder(folder, placed, logged().sort(byKeyThenNewest));
    for (const each of [...(await readNotes(folder)), ...damage]) stopped.found.set(each.what, each);
    return stopped;
  }

  /** The damage that has been found so far. Reading pages may add to it. */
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
      if (table && (!least || table.keys[0] <= least.version.key)) {
        waiting.pop();
        advance(runs, this.versionsOf(await fileIn(this.folder, table.name), table));
        continue;
      }
      const { version, rest } = runs.pop() as Run;
      advance(runs, rest);
      if (lastKey !== undefined && version.key <= lastKey) continue;
      lastKey = version.key;
      if (!version.value || version.key < from) continue;
      page.push([version.key, version.value]);
      bytes += version.value.length;
      if (page.length < PAGE.count && bytes < PAGE.bytes) continue;
      yield page;
      page = [];
      bytes = 0;
    }
    if (page.length > 0) yield page;
  }

  private *versionsOf(file: Buffer, table: Table): Generator<KeyVersion> {
    for (const { versions, damage } of tableBlocks(file, table)) {
      if (damage) this.found.set(damage.what, damage);
      yield* versions();
    }
  }
}

/** Inserts a run by its next version, if it has one. The run with the least version is kept last. */
function advance(runs: Run[], rest: Iterator<KeyVersion>): void {
  const { done, value: version } = rest.next();
  if (done) return;
  let at = runs.length;
  for (; at > 0 && byKeyThenNewest((runs[at - 1] as Run).version, version) < 0; at--) runs[at] = runs[at - 1] as Run;
  runs[at] = { version, rest };
}

async function keysOf(folder: string, table: Table): Promise<[string, string]> {
  const blocks = [...tableBlocks(await fileIn(folder, table.name), table)];
  const first = blocks.find(({ versions }) => versions().length > 0);
  const last = blocks.findLast(({ versions }) => versions().length > 0);
  return [first?.versions()[0]?.key ?? '', last?.versions().at(-1)?.key ?? ''];
}
