import { detachedText } from '../../frames/frame.ts';
import { decodeNumber, encodeNumber, KeyPrefix } from '../../journal/keys.ts';
import { type Entry, PAGE } from '../../journal/store.ts';
import { lowerBound } from '../../runtime/collections.ts';
import type { Pool } from '../../runtime/memory.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import { DERIVED_PLURAL, type RecordKind } from '../records/record-kind.ts';
import type { Definition } from './definition.ts';
import { QueueCounts } from './queue-counts.ts';

// A change to one queue writes its whole page again, and a start reads every page.
const MOST_PAGE_CHARACTERS = 1536;
const PAGE_OBJECT_BYTES = 150;
const SALVAGED_A_PAGE = 16;

/** The counts of the messages that are not persistent, and the `startId` of the start that they end with. */
export type VolatileCounts = [startId: number, messages: number, bytes: number, delayed: number];

/** All that is kept of a queue while no one uses it. The first counts leave out what is volatile. */
export type PackedQueue = [
  name: string,
  id: number,
  messages: number,
  bytes: number,
  delayed: number,
  priorities: number[],
  scheduledMessages: number,
  scheduledBytes: number,
  idleSince: number,
  volatile?: VolatileCounts,
];

const IDLE_SINCE_AT = 8;
const VOLATILE_AT = 9;

type NamedLine = [name: string, id: number, ...rest: unknown[]];

/** The queues whose names sort from `from` up to the next page's. */
interface PackedPage {
  readonly id: number;
  readonly from: string;
  /** A line of JSON for each queue, with a line feed before it. */
  lines: string;
}

/** A queue, and where its line is. */
interface Located<Line> {
  page: PackedPage;
  index: number;
  start: number;
  end: number;
  queue: Line;
}

/**
 * The queues that no one is using, at about 60 bytes each. They are kept as pages of text, in memory as on disk, so
 * that any of them can be found without a wait, and a start reads one record for every twenty or so.
 */
export class PackedQueues<Line extends NamedLine = PackedQueue> {
  readonly totals = { queues: 0, messages: 0, bytes: 0, delayed: 0 };
  /** In the order of their names. */
  private readonly pages: PackedPage[] = [];
  private readonly changed = new Set<PackedPage>();

  constructor(
    private readonly prefix: string,
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly memory: Pool,
    private readonly countsIn: (queue: Line) => QueueCounts,
  ) {}

  async load(): Promise<void> {
    for await (const take of this.journal.reader.pages(this.prefix, PAGE)) {
      for (const [suffix, value] of take().entries) {
        const page = { id: decodeNumber(suffix), ...decodePage(value) };
        this.pages.push(page);
        this.memory.charge(PAGE_OBJECT_BYTES + textBytes(page.from) + textBytes(page.lines));
        for (const queue of queuesIn<Line>(page)) this.count(queue, 1);
      }
    }
    this.pages.sort((one, other) => (one.from < other.from ? -1 : 1));
  }

  has(name: string): boolean {
    return this.pages[this.indexOf(name)]?.lines.includes(startOfLine(name)) ?? false;
  }

  add(queue: Line): void {
    const found = this.indexOf(queue[0]);
    const index = Math.max(found, 0);
    const page = this.pages[found] ?? this.insertPage(index, '');
    this.count(queue, 1);
    this.setLines(page, `${page.lines}\n${JSON.stringify(queue)}`);
    if (page.lines.length <= MOST_PAGE_CHARACTERS) return;
    const queues = queuesIn<Line>(page).sort(byName);
    const upper = queues.splice(Math.ceil(queues.length / 2));
    if (!upper[0]) return;
    this.setLines(page, linesOf(queues));
    this.setLines(this.insertPage(index + 1, upper[0][0]), linesOf(upper));
  }

  get(name: string): Line | undefined {
    return this.locate(name)?.queue;
  }

  /** For a queue that is here. */
  replace(queue: Line): void {
    this.cut(this.locate(queue[0]) as Located<Line>);
    this.add(queue);
  }

  /** Removes a queue and gives it, if it is here. */
  take(name: string): Line | undefined {
    const found = this.locate(name);
    if (!found) return undefined;
    const { page, index } = found;
    this.cut(found);
    if (page.lines === '') {
      this.pages.splice(index, 1);
      this.memory.charge(-PAGE_OBJECT_BYTES - textBytes(page.from));
    }
    return found.queue;
  }

  /** Those whose names begin with `start`. Queues may come and go meanwhile, and none is given twice. */
  *startingWith(start: string): Generator<Line> {
    for (let from: string | undefined = start; from?.startsWith(start); ) {
      const index = this.indexOf(from);
      const least: string = from;
      const page = this.pages[index];
      from = this.pages[index + 1]?.from;
      if (page) yield* queuesIn<Line>(page).filter(([name]) => name >= least && name.startsWith(start));
    }
  }

  /** As `startingWith`, for those who need only what each queue holds. */
  *countsStartingWith(start: string): Generator<{ name: string; counts: QueueCounts }> {
    for (const queue of this.startingWith(start)) yield { name: queue[0], counts: this.countsIn(queue) };
  }

  /** Those that sort from `from` on, in the next pages that hold about `count`. `next` is where the rest begin. */
  countsFrom(
    from: string,
    count: number,
  ): { queues: { name: string; counts: QueueCounts }[]; next: string | undefined } {
    const lines: Line[] = [];
    let index = Math.max(this.indexOf(from), 0);
    for (let page = this.pages[index]; page && lines.length < count; page = this.pages[++index])
      lines.push(...queuesIn<Line>(page).filter(([name]) => name >= from));
    const queues = lines.map((queue) => ({ name: queue[0], counts: this.countsIn(queue) }));
    return { queues, next: this.pages[index]?.from };
  }

  /** Call this before each write. */
  save(): void {
    for (const { id, from, lines } of this.changed) {
      if (lines === '') this.commit.delete(this.prefix, encodeNumber(id));
      else this.commit.put(this.prefix, encodeNumber(id), encodePage(from, lines));
    }
    this.changed.clear();
  }

  private locate(name: string): Located<Line> | undefined {
    const index = this.indexOf(name);
    const page = this.pages[index];
    const start = page?.lines.indexOf(startOfLine(name)) ?? -1;
    if (!page || start < 0) return undefined;
    const next = page.lines.indexOf('\n', start + 1);
    const end = next < 0 ? page.lines.length : next;
    return { page, index, start, end, queue: JSON.parse(page.lines.slice(start, end)) as Line };
  }

  private cut({ page, start, end, queue }: Located<Line>): void {
    this.count(queue, -1);
    this.setLines(page, page.lines.slice(0, start) + page.lines.slice(end));
  }

  /** The index of the page that a name belongs in, or -1 if it sorts before them all. */
  private indexOf(name: string): number {
    return lowerBound(0, this.pages.length, (at) => (this.pages[at] as PackedPage).from <= name) - 1;
  }

  private insertPage(index: number, from: string): PackedPage {
    const page = { id: this.journal.nextId(), from, lines: '' };
    this.pages.splice(index, 0, page);
    this.memory.charge(PAGE_OBJECT_BYTES + textBytes(from));
    return page;
  }

  private setLines(page: PackedPage, lines: string): void {
    this.memory.charge(textBytes(lines) - textBytes(page.lines));
    page.lines = detachedText(lines);
    this.changed.add(page);
  }

  private count(queue: Line, sign: 1 | -1): void {
    const { messages, bytes, delayed } = this.countsIn(queue);
    this.totals.queues += sign;
    this.totals.messages += sign * messages;
    this.totals.bytes += sign * bytes;
    this.totals.delayed += sign * delayed;
  }
}

/** What a packed queue holds in the start that has this `startId`. */
export function countsOf(queue: PackedQueue, startId: number): QueueCounts {
  const [, , messages, bytes, delayed] = queue;
  const volatile = volatileOf(queue, startId);
  return new QueueCounts(messages + volatile.messages, bytes + volatile.bytes, delayed + volatile.delayed);
}

/** The part of that which is not durable. */
export function volatileOf(queue: PackedQueue, startId: number): QueueCounts {
  const volatile = queue[VOLATILE_AT];
  return volatile?.[0] === startId ? new QueueCounts(volatile[1], volatile[2], volatile[3]) : new QueueCounts();
}

/** Whether it may still store messages that were not durable, from an earlier start than this one. */
export function hasStaleVolatile(queue: PackedQueue, startId: number): boolean {
  return (queue[VOLATILE_AT]?.[0] ?? startId) !== startId;
}

export function definitionOf(queue: PackedQueue): Definition {
  return { name: queue[0], idleSince: queue[IDLE_SINCE_AT] || undefined };
}

/** A salvage stores every queue unpacked, through DEFINITION_RECORDS. */
export const PACKED_QUEUE_RECORDS: RecordKind = {
  prefix: KeyPrefix.packedQueues,
  plural: DERIVED_PLURAL,
  startCheck: (inventory) => ({
    read(key, value) {
      inventory.claimId(key);
      for (const packed of readPackedPage<PackedQueue>(value)) {
        const [, id, messages] = packed;
        const queue = inventory.queue(id);
        queue.definition = definitionOf(packed);
        queue.recordedMessages = messages;
      }
      return [];
    },
  }),
};

export function readPackedPage<Line>(value: Buffer): Line[] {
  return queuesIn(decodePage(value));
}

/** What `PackedQueues` would store for these queues, for a salvage. It gives one page at a time. */
export function* packedPageEntries(prefix: string, queues: NamedLine[], nextId: () => number): Generator<Entry[]> {
  queues.sort(byName);
  for (let at = 0; at < queues.length; at += SALVAGED_A_PAGE) {
    const some = queues.slice(at, at + SALVAGED_A_PAGE);
    yield [[prefix + encodeNumber(nextId()), encodePage(at === 0 ? '' : (some[0] as NamedLine)[0], linesOf(some))]];
  }
}

function byName([one]: NamedLine, [other]: NamedLine): number {
  return one < other ? -1 : 1;
}

/** A stored page is its `from` as JSON, and then its lines. */
function encodePage(from: string, lines: string): Buffer {
  return Buffer.from(JSON.stringify(from) + lines);
}

function decodePage(value: Buffer): Pick<PackedPage, 'from' | 'lines'> {
  const end = value.indexOf('\n');
  return { from: JSON.parse(value.toString(undefined, 0, end)) as string, lines: value.toString(undefined, end) };
}

function queuesIn<Line>({ lines }: Pick<PackedPage, 'lines'>): Line[] {
  return JSON.parse(`[${lines.slice(1).replaceAll('\n', ',')}]`) as Line[];
}

function linesOf(queues: NamedLine[]): string {
  return queues.map((queue) => `\n${JSON.stringify(queue)}`).join('');
}

function startOfLine(name: string): string {
  return `\n[${JSON.stringify(name)},`;
}

// One character outside Latin-1 makes V8 use two bytes for each.
function textBytes(text: string): number {
  return text.length * (/[\u0100-\uffff]/.test(text) ? 2 : 1);
}
