import Denque from 'denque';
import type { Address } from '../../names/address.ts';
import { PatternTree } from '../../names/pattern-tree.ts';
import type { Alarm } from '../../runtime/clock.ts';
import type { Publication } from '../../topics/topics.ts';
import type { Uses } from '../context.ts';
import { Message } from '../messages/message.ts';
import { HistoryGaps } from './history-gaps.ts';

const BYTES_PER = { log: 300, message: 150 };
const TRIM_EVERY_MS = 10_000;

/** A message in history. As text its record takes just its own size, where a buffer would keep a whole slab alive. */
interface Kept {
  readonly record: string;
  readonly largeBody: Buffer | undefined;
  readonly number: number;
  readonly senderId: string | undefined;
  readonly at: number;
}

interface Log {
  readonly address: Address;
  readonly kept: Denque<Kept>;
}

export interface Replay {
  /** The number of the first, if there is one. */
  first: number | undefined;
  /** Each is made when its turn comes. */
  publications: Iterable<Publication>;
  /** Whether nothing after the given place is missing from it. */
  isComplete: boolean;
}

/** The latest messages of each topic that has `history`, for subscribers that were away. */
export class History {
  /** The number of the newest message of any topic. */
  position = 0;
  /** The one written to longest ago first. */
  private readonly logs = new Map<string, Log>();
  private readonly names = new PatternTree<Log>();
  private readonly gaps = new HistoryGaps((bytes) => this.charge(bytes));
  private bytes = 0;
  private alarm: Alarm | undefined;

  constructor(private readonly context: Uses<'clock' | 'memory' | 'policies'>) {}

  stop(): void {
    this.alarm?.cancel();
  }

  record(publication: Publication<Message>): void {
    const { address, message, number, senderId } = publication;
    this.position = number;
    if (address.scope === 'temporary') return;
    if (!this.isKept(address)) {
      this.gaps.neverKept(address, number);
      return;
    }
    const log = this.logs.get(address.full) ?? this.newLog(address);
    this.logs.delete(address.full);
    this.logs.set(address.full, log);
    const { record, largeBody } = message;
    const kept = { record: record.toString('latin1'), largeBody, number, senderId, at: this.context.clock.uptime() };
    log.kept.push(kept);
    this.charge(keptBytes(kept));
    this.trim(log);
    if (this.bytes > this.mostBytes) this.makeRoom();
    this.trimLater();
  }

  /** What is kept after the message numbered `after`, or all that is kept if that is not known or some is missing. */
  replay(addresses: readonly Address[], after: number | undefined): Replay {
    const logs = new Set(addresses.flatMap((address) => this.names.within(address)));
    for (const log of logs) this.trim(log);
    const isComplete =
      after !== undefined &&
      after <= this.position &&
      addresses.every((address) => this.gaps.latest(address, !address.isPattern && this.isKept(address)) <= after);
    const from = isComplete ? after : 0;
    const missed = [...logs]
      .flatMap(({ address, kept }) => kept.toArray().flatMap((one) => (one.number > from ? [{ address, one }] : [])))
      .sort((a, b) => a.one.number - b.one.number);
    return { first: missed[0]?.one.number, publications: published(missed), isComplete };
  }

  private get mostBytes(): number {
    return this.context.memory.mostHistoryBytes;
  }

  private isKept(address: Address): boolean {
    return this.context.policies.for(address).history.messages > 0;
  }

  private newLog(address: Address): Log {
    const log = { address, kept: new Denque<Kept>() };
    this.names.add(address, log);
    this.charge(BYTES_PER.log + address.memoryBytes);
    return log;
  }

  private trim(log: Log): void {
    const { messages, maxAge } = this.context.policies.for(log.address).history;
    const tooOld = maxAge > 0 ? this.context.clock.uptime() - maxAge : -Infinity;
    while (log.kept.length > messages || (log.kept.peekFront()?.at ?? Infinity) <= tooOld) this.dropOldest(log);
  }

  private trimLater(): void {
    this.alarm ??= this.context.clock.after(TRIM_EVERY_MS, () => {
      for (const log of this.logs.values()) this.trim(log);
      this.alarm = undefined;
      if (this.logs.size > 0) this.trimLater();
    });
  }

  // More than is needed, so that this is rare.
  private makeRoom(): void {
    for (const log of this.logs.values()) {
      while (log.kept.length > 0) {
        if (this.bytes <= this.mostBytes * 0.95) return;
        this.dropOldest(log);
      }
    }
  }

  private dropOldest(log: Log): void {
    const oldest = log.kept.shift() as Kept;
    this.gaps.dropped(log.address, oldest.number, this.mostBytes / 4);
    this.charge(-keptBytes(oldest));
    if (log.kept.length > 0) return;
    this.logs.delete(log.address.full);
    this.names.delete(log.address, log);
    this.charge(-BYTES_PER.log - log.address.memoryBytes);
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.context.memory.history.charge(bytes);
  }
}

function keptBytes({ record, largeBody }: Kept): number {
  return BYTES_PER.message + record.length + (largeBody ? BYTES_PER.message + largeBody.length : 0);
}

function* published(missed: { address: Address; one: Kept }[]): Generator<Publication> {
  for (const { address, one } of missed) {
    const message = Message.read(Buffer.from(one.record, 'latin1')).withBody(one.largeBody);
    yield { address, message, number: one.number, senderId: one.senderId };
  }
}
