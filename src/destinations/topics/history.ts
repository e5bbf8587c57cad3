import Denque from 'denque';
import type { Address } from '../../names/address.ts';
import { PatternTree } from '../../names/pattern-tree.ts';
import type { Alarm } from '../../runtime/clock.ts';
import type { Services } from '../services.ts';
import { Losses } from './losses.ts';
import type { Publication } from './topics.ts';

const MEMORY_SHARE = 0.25;
const LOG_BYTES = 600;
const TRIM_EVERY_MS = 10_000;

interface Log {
  readonly address: Address;
  readonly kept: Denque<Publication & { at: number }>;
}

export interface Replay {
  publications: Publication[];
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
  private readonly losses = new Losses();
  private bytes = 0;
  private alarm: Alarm | undefined;

  constructor(private readonly services: Services) {}

  stop(): void {
    this.alarm?.cancel();
  }

  record(publication: Publication): void {
    const { address, message, number } = publication;
    this.position = number;
    if (address.scope === 'temporary') return;
    if (!this.isKept(address)) {
      this.losses.neverKept(address, number);
      return;
    }
    const log = this.logs.get(address.full) ?? this.newLog(address);
    this.logs.delete(address.full);
    this.logs.set(address.full, log);
    log.kept.push({ ...publication, at: this.services.clock.uptime() });
    this.charge(message.memoryBytes);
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
      addresses.every((address) => this.losses.latest(address, !address.isPattern && this.isKept(address)) <= after);
    const from = isComplete ? after : 0;
    const publications = [...logs].flatMap(({ kept }) => kept.toArray().filter(({ number }) => number > from));
    return { publications: publications.sort((a, b) => a.number - b.number), isComplete };
  }

  private get mostBytes(): number {
    return this.services.memory.limitBytes * MEMORY_SHARE;
  }

  private isKept(address: Address): boolean {
    return this.services.policies.for(address).history.messages > 0;
  }

  private newLog(address: Address): Log {
    const log = { address, kept: new Denque<Publication & { at: number }>() };
    this.names.add(address, log);
    this.charge(LOG_BYTES);
    return log;
  }

  private trim(log: Log): void {
    const { messages, maxAge } = this.services.policies.for(log.address).history;
    const tooOld = maxAge > 0 ? this.services.clock.uptime() - maxAge : -Infinity;
    while (log.kept.length > messages || (log.kept.peekFront()?.at ?? Infinity) <= tooOld) this.dropOldest(log);
  }

  private trimLater(): void {
    this.alarm ??= this.services.clock.after(TRIM_EVERY_MS, () => {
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
    const { message, number } = log.kept.shift() as Publication;
    this.losses.dropped(log.address, number);
    this.charge(-message.memoryBytes);
    if (log.kept.length > 0) return;
    this.logs.delete(log.address.full);
    this.names.delete(log.address, log);
    this.charge(-LOG_BYTES);
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.services.memory.charge(bytes);
  }
}
