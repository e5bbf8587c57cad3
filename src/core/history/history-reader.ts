import type { Address } from '../../names/address.ts';
import { parseAddress } from '../../names/address.ts';
import { nextTurn } from '../../runtime/clock.ts';
import { lowerBound } from '../../runtime/collections.ts';
import type { Publication } from '../../topics/topics.ts';
import type { Uses } from '../context.ts';
import type { Message } from '../messages/message.ts';
import type { HistoryIndex } from './history-index.ts';
import type { HistoryTrimmer } from './history-trimmer.ts';
import type { Positions } from './positions.ts';
import type { Kept, TopicHistory } from './topic-history.ts';
import { byNumber, storedAt } from './topic-history.ts';

const BATCH = { topics: 32, count: 512, bytes: 256 << 10 };
const LEAST_COUNT = 4;
const TOPICS_A_TURN = 512;
const CURSOR_BYTES = 120;
const ONE = { count: 1, bytes: 1 };

/** How far a reader has got in one topic. It has only the name, since a wildcard may match very many. */
interface Cursor {
  readonly name: string;
  /** It has been given every message below this number. */
  next: number;
  /** How many to read at a time, which follows how many were wanted last time. */
  count: number;
  /** The history's `lostThrough` when the subscriber was told whether anything is missing. */
  lostThrough: number;
  /** Whether the subscriber now counts on every message from `next` on. */
  isPromised: boolean;
}

export interface HistoryParts {
  readonly index: HistoryIndex;
  readonly trimmer: Pick<HistoryTrimmer, 'isDue' | 'trim'>;
  readonly positions: Pick<Positions, 'current' | 'wereAllKept' | 'forgottenThrough'>;
}

/** Reads the histories of one subscription's topics as one, in the order in which their messages were shown. */
export class HistoryReader {
  /** It reads up to this number. Later messages reach the subscriber live, or through `extend`. */
  through: number;
  /** A message that the subscriber counts on was dropped before it could be read. */
  hasGap = false;
  /** How many topics `open` has compared with the subscription's names. */
  namesSearched = 0;
  /** The one to be read next is last. */
  private cursors: Cursor[] = [];
  /** It follows how many of the last batch's topics had something that could be sent, so that few reads are wasted. */
  private topicsAtOnce = BATCH.topics;
  private since = 0;
  private chargedBytes = 0;
  private isClosed = false;

  constructor(
    private readonly context: Uses<'clock' | 'memory' | 'bodies' | 'counters'>,
    private readonly parts: HistoryParts,
    private readonly charge: (bytes: number) => void,
  ) {
    this.through = parts.positions.current();
  }

  get topicCount(): number {
    return this.cursors.length;
  }

  /**
   * Starts after the message numbered `after`, and resolves true. If that is unknown or something after it is missing,
   * it starts at the oldest message sent at or after `since`.
   */
  async open(addresses: readonly Address[], after: number | undefined, since: number): Promise<boolean> {
    const { index, positions } = this.parts;
    const newest: number[] = [];
    let missingThrough = 0;
    let trimming: Promise<void>[] = [];
    const add = (history: TopicHistory): void => {
      const { lostThrough, trimmedThrough, oldestNumber: next, queue } = history;
      missingThrough = Math.max(missingThrough, lostThrough, trimmedThrough);
      if (history.messages === 0) return;
      this.cursors.push({ name: queue.name, next, count: BATCH.count, lostThrough, isPromised: false });
      newest.push(history.newest);
    };
    for (const topic of topicsAmong(addresses, index)) {
      const history = topic && index.find(topic);
      if (history && this.parts.trimmer.isDue(history)) trimming.push(this.trimAndThen(history, add));
      else if (history) add(history);
      if (++this.namesSearched % TOPICS_A_TURN > 0 && trimming.length < BATCH.topics) continue;
      await Promise.all([...trimming, nextTurn(this.context.clock)]);
      trimming = [];
      if (this.isClosed) break;
      this.chargeCursors();
    }
    await Promise.all(trimming);

    // A history that has been forgotten may have been any topic's that has none now.
    if (addresses.some((address) => address.isPattern || !index.find(address)))
      missingThrough = Math.max(missingThrough, positions.forgottenThrough);
    const isComplete =
      after !== undefined && after >= missingThrough && addresses.every((one) => positions.wereAllKept(one, after));
    if (isComplete) {
      this.cursors = this.cursors.filter((_, at) => (newest[at] as number) > after);
      for (const cursor of this.cursors)
        Object.assign(cursor, { next: Math.max(cursor.next, after + 1), isPromised: true });
    } else if (since > 0) {
      this.since = since;
      for (const cursor of this.cursors) if (!this.isClosed) await this.skipOlder(cursor);
    }
    this.setCursors(this.cursors);
    return isComplete;
  }

  /** Passes over the messages up to this number, after `open`. */
  skipThrough(number: number): void {
    for (const cursor of this.cursors) cursor.next = Math.max(cursor.next, number + 1);
    this.setCursors(this.cursors);
  }

  /** Goes on to the present, once it has read all. `firstNumbers` has the first unread message of each topic. */
  extend(firstNumbers: ReadonlyMap<string, number>): void {
    this.through = this.parts.positions.current();
    this.since = 0;
    this.setCursors(
      Array.from(firstNumbers, ([name, next]) => ({
        name,
        next,
        count: BATCH.count,
        lostThrough: 0,
        isPromised: true,
      })),
    );
  }

  /** The next messages, with their bodies. It gives none only at the end. Ask `hasGap` before sending them. */
  async read(): Promise<Publication<Message>[]> {
    while (this.cursors.length > 0) {
      const batch = await this.readBatch();
      if (batch.length > 0) return batch;
      await nextTurn(this.context.clock);
    }
    return [];
  }

  close(): void {
    this.isClosed = true;
    this.setCursors([]);
  }

  private async readBatch(): Promise<Publication<Message>[]> {
    const mostBytes = Math.min(BATCH.bytes, this.context.memory.cacheShareBytes);
    const cursors = this.cursors.splice(-this.topicsAtOnce);
    const total = cursors.reduce((sum, { count }) => sum + count, 0);
    const reads = cursors.map(async (cursor) => {
      const history = this.parts.index.find(parseAddress(cursor.name));
      const release = history?.queue.hold();
      const share = cursor.count / total;
      const limit = {
        count: Math.min(cursor.count, Math.ceil(BATCH.count * share)),
        bytes: Math.ceil(mostBytes * share),
      };
      return { cursor, history, release, take: await history?.read(cursor.next, this.through, limit) };
    });
    const pages = (await Promise.all(reads)).map(({ cursor, history, release, take }) => {
      const page = take?.() ?? { kept: [], through: this.through };
      if (cursor.isPromised && hasLost(history, cursor)) this.hasGap = true;
      return { ...page, cursor, history: history as TopicHistory, release };
    });

    // Only so far is it certain that no other topic has an older message.
    let through = Math.min(this.cursors.at(-1)?.next ?? Infinity, ...pages.map((page) => page.through));
    const found = pages.flatMap(({ kept, cursor, history }) => kept.map((one) => ({ ...one, cursor, history })));
    const chosen: typeof found = [];
    let bytes = 0;
    for (const one of found.sort(byNumber)) {
      if (bytes > mostBytes) through = Math.min(through, one.number - 1);
      if (one.number > through) break;
      if (this.since > 0 && storedAt(one) < this.since) continue;
      chosen.push(one);
      bytes += one.message.size;
    }
    const useful = pages.filter(
      ({ kept, cursor }) => (kept[0]?.number ?? 0) <= through || kept[0]?.number !== cursor.next,
    );
    this.topicsAtOnce = Math.min(BATCH.topics, 2 * useful.length + 1);
    for (const page of pages) this.advance(page.cursor, page.kept, page.through, through);

    const batch = await this.withBodies(chosen);
    for (const { release } of pages) release?.();
    return batch;
  }

  /** Puts a cursor back in its place, past what was taken of its page, unless it has come to the end. */
  private advance(cursor: Cursor, kept: Kept[], pageThrough: number, takenThrough: number): void {
    const left = kept.findIndex(({ number }) => number > takenThrough);
    cursor.next = kept[left]?.number ?? pageThrough + 1;
    cursor.count = Math.min(BATCH.count, Math.max(LEAST_COUNT, left < 0 ? 4 * cursor.count : 2 * left));
    if (cursor.next > this.through || this.isClosed) return;
    const { cursors } = this;
    const place = lowerBound(0, cursors.length, (at) => (cursors[at] as Cursor).next > cursor.next);
    cursors.splice(place, 0, cursor);
  }

  private async withBodies(
    chosen: (Kept & { cursor: Cursor; history: TopicHistory })[],
  ): Promise<Publication<Message>[]> {
    const { bodies, counters } = this.context;
    const loaded = await bodies.load(chosen.map(({ message }) => message));
    return chosen.flatMap(({ number, cursor, history }, at) => {
      const message = loaded[at];
      if (message) {
        if (!cursor.isPromised) Object.assign(cursor, { isPromised: true, lostThrough: history.lostThrough });
        return { address: history.address, message, number, senderId: undefined, isKept: true };
      }
      if (number > history.trimmedThrough) {
        counters.drop('damaged');
        history.lose(number);
      }
      if (cursor.isPromised && number > cursor.lostThrough) this.hasGap = true;
      return [];
    });
  }

  /** Moves a cursor close to the first message that was sent at or after `since`, by halving. */
  private async skipOlder(cursor: Cursor): Promise<void> {
    const history = this.parts.index.find(parseAddress(cursor.name));
    if (!history || history.oldestAt >= this.since || history.messages <= BATCH.count) return;
    const release = history.queue.hold();
    for (let high = Math.min(history.newest, this.through); high - cursor.next > BATCH.count; ) {
      const middle = Math.floor((cursor.next + high) / 2);
      const [probe] = (await history.read(middle, high, ONE))().kept;
      if (probe && storedAt(probe) < this.since) cursor.next = probe.number + 1;
      else high = middle;
    }
    release();
  }

  private async trimAndThen(history: TopicHistory, next: (history: TopicHistory) => void): Promise<void> {
    const release = history.queue.hold();
    await this.parts.trimmer.trim(history);
    next(history);
    release();
  }

  private setCursors(cursors: Cursor[]): void {
    this.cursors = this.isClosed ? [] : cursors.filter(({ next }) => next <= this.through);
    this.cursors.sort((one, other) => other.next - one.next);
    this.chargeCursors();
  }

  private chargeCursors(): void {
    const before = this.chargedBytes;
    this.chargedBytes = CURSOR_BYTES * this.cursors.length;
    this.charge(this.chargedBytes - before);
  }
}

function hasLost(history: TopicHistory | undefined, { next, lostThrough }: Cursor): boolean {
  if (!history) return true;
  return history.trimmedThrough >= next || (history.lostThrough > lostThrough && history.lostThrough >= next);
}

/** Gives each topic that the addresses match once, and undefined for each that it passes over, so that the caller can pause. */
function* topicsAmong(addresses: readonly Address[], index: HistoryIndex): Generator<Address | undefined> {
  for (const [at, address] of addresses.entries()) {
    const earlier = addresses.slice(0, at);
    for (const topic of candidatesFor(address, index)) {
      yield address.covers(topic) && !earlier.some((one) => one.covers(topic)) ? topic : undefined;
    }
  }
}

function* candidatesFor(address: Address, index: HistoryIndex): Generator<Address> {
  if (!address.isPattern) return void (yield address);
  const { stem } = address;
  if (stem) yield stem;
  yield* index.topicsStartingWith(address.fixedStart);
}
