import type { DestinationEntry } from '../../config/settings.ts';
import type { Address } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import { VISITORS_SHARE } from '../../runtime/memory.ts';
import type { Publication } from '../../topics/topics.ts';
import type { Message } from '../messages/message.ts';
import type { QueueContext } from '../queues/queue.ts';
import type { Timers } from '../scheduling/timers.ts';
import { HistoryIndex } from './history-index.ts';
import { HistoryReader } from './history-reader.ts';
import { HistoryTrimmer } from './history-trimmer.ts';
import { Positions } from './positions.ts';

/** What an operator is shown of one topic's history. */
export interface HistorySummary {
  readonly topic: string;
  readonly messages: number;
  readonly bytes: number;
  /** How many of the messages are only in memory. */
  readonly inMemory: number;
}

/** The latest messages of each topic that has `history`, for subscribers that were away. */
export class History {
  readonly positions: Positions;
  private readonly index: HistoryIndex;
  private readonly trimmer: HistoryTrimmer;

  constructor(
    private readonly context: QueueContext['core'],
    readonly timers: Timers,
    bootId: string,
  ) {
    this.positions = new Positions(context, bootId);
    this.index = new HistoryIndex(context, this.positions, (history) => this.trimmer.trimSoon(history));
    this.trimmer = new HistoryTrimmer({ ...context, timers }, this.index, this.positions);
  }

  /** Of what is stored. `queues` counts the topics. */
  get totals(): HistoryIndex['totals'] {
    return this.index.totals;
  }

  async load(destinations: readonly DestinationEntry[]): Promise<void> {
    await this.index.load();
    await this.positions.load(destinations);
    this.applyConfig();
    // A position may be given out only once this start is on disk.
    await this.context.journal.flushed();
  }

  reload(destinations: readonly DestinationEntry[]): void {
    this.index.applyPolicies();
    this.positions.configure(destinations);
    this.applyConfig();
  }

  /** Call this before each write. */
  save(): void {
    this.index.save();
    this.positions.saveChanges();
  }

  isKept(address: Address): boolean {
    if (address.kind !== 'topic' || address.scope === 'temporary') return false;
    return this.context.policies.for(address).history.messages > 0;
  }

  /** Throws unless a topic has a history or there is memory for one more. Returns whether it has one. */
  checkRoomFor(topic: Address, isVisitor: boolean): boolean {
    if (this.index.find(topic)) return true;
    const { mostHistoryBytes, limitBytes } = this.context.memory;
    if (this.index.memoryBytes < mostHistoryBytes * (isVisitor ? VISITORS_SHARE : 1)) return false;
    const message = `Topics with history take all their share of limits.memoryBytes, ${limitBytes}. Give their history a shorter maxAge, or raise it.`;
    throw new StompError('memory-full', message);
  }

  /** In the open commit, which must also make the message visible. */
  add(topic: Address, message: Message, number: number): void {
    const { commit } = this.context;
    const history = this.index.find(topic) ?? this.index.create(topic, number);
    const [wasEmpty, wasOverLimit] = [history.messages === 0, history.isOverLimit];
    if (!message.isPersistent && history.newestInMemory === 0) {
      // The next start must know that this history had messages in memory, or it would not report their loss.
      this.index.writeSoon(history);
      this.positions.noteUnstored();
      commit.waitForFlush();
    }
    this.positions.noteInvisible(number);
    history.add(message, number);
    this.trimmer.added(history, wasEmpty, wasOverLimit);
  }

  /** For each message to a topic, as it becomes visible. */
  noteVisible({ address, number, isKept }: Publication): void {
    if (isKept) this.positions.noteKeptVisible(number);
    else if (address.scope !== 'temporary') this.positions.noteUnkeptVisible(address, number);
  }

  /** It reads what is visible now. `charge` is called with each change in the memory that it takes, until the caller closes it. */
  newReader(charge: (bytes: number) => void): HistoryReader {
    return new HistoryReader(
      this.context,
      { index: this.index, trimmer: this.trimmer, positions: this.positions },
      charge,
    );
  }

  /** Every history, in no order. They may come and go meanwhile. */
  *summaries(): Generator<HistorySummary> {
    for (const { name, counts } of this.index.storedCounts()) {
      const { kept = [], bytes = 0 } = this.index.inMemory.of(name) ?? {};
      yield {
        topic: name,
        messages: counts.messages + kept.length,
        bytes: counts.bytes + bytes,
        inMemory: kept.length,
      };
    }
  }

  countIn(topic: Address): number {
    return this.index.find(topic)?.messages ?? 0;
  }

  /** Drops what a topic's history shows now under the number `before`, and resolves once that is on disk. */
  async purge(topic: Address, before = Infinity): Promise<void> {
    const history = this.index.find(topic);
    if (history) await this.trimmer.purge(history, before);
  }

  private applyConfig(): void {
    if (!this.positions.isConfigApplied) this.context.journal.background(this.trimmer.applyConfig());
  }
}
