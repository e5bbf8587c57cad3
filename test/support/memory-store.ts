import { withoutChecksum } from '../../src/journal/checksum.ts';
import { decodeNumber, encodeNumber, KeyPrefix, PREFIX_BYTES, STATE_KEY } from '../../src/journal/keys.ts';
import { recordInMemory } from '../../src/journal/log-record.ts';
import type { Entry, KeyRange, LoggedRecord, ReadLimit, Store, Write, WriteLog } from '../../src/journal/store.ts';
import type { Clock } from '../../src/runtime/clock.ts';

const SNAPSHOT_PAGE = 1000;

type Unflushed = 'forget' | 'keep';

/** The way that a disk's reads, or its writes, go. */
export class Lane {
  /** How long each takes. Anything but 0 needs the disk to have a clock. */
  delayMs: () => number = () => 0;
  /** While this is set, each one is rejected with it. */
  failure: Error | undefined;
  /** How many have been asked for. */
  count = 0;
  private held: (() => void)[] | undefined;

  constructor(private readonly clock: Clock | undefined) {}

  /** None finishes until `release`. */
  hold(): void {
    this.held ??= [];
  }

  release(): void {
    const held = this.held ?? [];
    this.held = undefined;
    for (const resume of held) resume();
  }

  async pass(): Promise<void> {
    this.count++;
    const ms = this.delayMs();
    if (ms > 0) await new Promise<void>((resolve) => (this.clock as Clock).after(ms, resolve));
    if (this.held) await new Promise<void>((resolve) => this.held?.push(resolve));
    if (this.failure) throw this.failure;
  }
}

/** What outlives a store: its entries, and the faults that it is to have. */
export class MemoryDisk {
  readonly entries = new Map<string, Buffer>();
  /** The records of its own log, if it has one. */
  readonly logged = new Map<string, Buffer>();
  /** As a data folder has, and PostgreSQL has not. */
  hasLog = true;
  recoveryStepBytes = 32 << 20;
  readonly writes: Lane;
  /** Checkpoints pass through this before `writes`. */
  readonly checkpoints: Lane;
  readonly reads: Lane;
  freeBytes = 2 ** 40;
  /** A write that reports failure may have reached the disk all the same. */
  keepsFailedWrites = false;
  private store: MemoryStore | undefined;

  constructor(clock?: Clock) {
    this.writes = new Lane(clock);
    this.checkpoints = new Lane(clock);
    this.reads = new Lane(clock);
  }

  get isWriting(): boolean {
    return (this.store?.inFlight.size ?? 0) > 0;
  }

  open(): MemoryStore {
    this.store = new MemoryStore(this);
    return this.store;
  }

  /** Cuts the power: the open store never answers again. Each write in flight is whole or absent, as asked. */
  crash(unflushed: Unflushed | (() => Unflushed) = 'forget'): void {
    for (const land of this.store?.cutOff() ?? []) {
      if ((typeof unflushed === 'string' ? unflushed : unflushed()) === 'keep') land();
    }
    for (const lane of [this.writes, this.checkpoints, this.reads]) lane.release();
  }

  apply(writes: readonly Write[], to = this.entries): void {
    for (const [key, value] of writes) {
      if (value) to.set(key, value);
      else to.delete(key);
    }
  }

  async loggedAfter(after: number): Promise<LoggedRecord[]> {
    return [...this.logged].flatMap(([key, stored]) => {
      const [number, record] = [decodeNumber(key, PREFIX_BYTES), withoutChecksum(key, stored)];
      return record && number > after ? [recordInMemory(number, record)] : [];
    });
  }

  /** Copies of the entries in a range, in key order. */
  between({ from, to }: KeyRange, limit: ReadLimit = { count: Infinity, bytes: Infinity }): Entry[] {
    const found: Entry[] = [];
    let bytes = 0;
    for (const key of [...this.entries.keys()].filter((key) => key >= from && key < to).sort()) {
      const value = Buffer.from(this.entries.get(key) as Buffer);
      found.push([key, value]);
      bytes += value.length;
      if (found.length >= limit.count || bytes > limit.bytes) break;
    }
    return found;
  }
}

/** One process's hold on a MemoryDisk. */
export class MemoryStore implements Store {
  readonly lost: Promise<Error>;
  private state: 'open' | 'closed' | 'lost' | 'cut off' = 'open';
  readonly log: WriteLog | undefined;
  /** For each write in flight, what puts it on the disk. */
  readonly inFlight = new Map<'checkpoint' | 'record', () => void>();
  private appending: string | undefined;
  private reportLoss: (reason: Error) => void = () => {};

  constructor(private readonly disk: MemoryDisk) {
    this.lost = new Promise((resolve) => {
      this.reportLoss = resolve;
    });
    this.log = disk.hasLog ? this.newLog() : undefined;
  }

  write(writes: readonly Write[]): Promise<void> {
    return this.writeTo(this.disk.entries, writes);
  }

  // A read sees the disk as it was when asked, so a slow one comes back stale, as LevelDB's do.
  async read(range: KeyRange, limit: ReadLimit): Promise<Entry[]> {
    const entries = this.disk.between(range, limit);
    await this.through(this.disk.reads);
    return entries;
  }

  async get(keys: string[]): Promise<(Buffer | undefined)[]> {
    const values = keys.map((key) => this.disk.entries.get(key));
    await this.through(this.disk.reads);
    return values.map((value) => value && Buffer.from(value));
  }

  async *snapshot(): AsyncIterable<Entry[]> {
    const entries = this.disk.between({ from: '', to: '\u0100' });
    for (let at = 0; at < entries.length; at += SNAPSHOT_PAGE) {
      await this.through(this.disk.reads);
      yield entries.slice(at, at + SNAPSHOT_PAGE);
    }
  }

  async reclaim(): Promise<boolean> {
    return true;
  }

  async space(): Promise<{ usedBytes: number; freeBytes: number }> {
    let usedBytes = 0;
    for (const [key, value] of [...this.disk.entries, ...this.disk.logged]) usedBytes += key.length + value.length;
    return { usedBytes, freeBytes: this.disk.freeBytes };
  }

  isHeld(): boolean {
    return this.state === 'open';
  }

  async close(): Promise<void> {
    if (this.state !== 'cut off') this.state = 'closed';
  }

  /** As when another broker takes the lease. */
  lose(reason = new Error('Another broker has taken the store.')): void {
    this.state = 'lost';
    this.reportLoss(reason);
  }

  /** For `MemoryDisk.crash`. Gives the writes that were in flight. */
  cutOff(): (() => void)[] {
    const inFlight = this.state === 'open' ? [...this.inFlight.values()] : [];
    this.state = 'cut off';
    return inFlight;
  }

  private newLog(): WriteLog {
    const { disk } = this;
    let beforeCut: string[] = [];
    return {
      recoveryStepBytes: disk.recoveryStepBytes,
      read: (after) => disk.loggedAfter(after),
      append: (number, parts) =>
        this.writeTo(disk.logged, [[KeyPrefix.log + encodeNumber(number), Buffer.concat(parts)]]),
      cut: () => {
        beforeCut = [...disk.logged.keys(), ...(this.appending ? [this.appending] : [])];
      },
      dropBeforeCut: async () => {
        for (const key of beforeCut) disk.logged.delete(key);
      },
    };
  }

  private async writeTo(place: Map<string, Buffer>, writes: readonly Write[]): Promise<void> {
    const kind = writes.some(([key]) => key === STATE_KEY) ? 'checkpoint' : 'record';
    if (this.inFlight.has(kind)) throw new Error(`A ${kind} is already in flight.`);
    if (new Set(writes.map(([key]) => key)).size < writes.length) throw new Error('A write names a key twice.');
    const copies = writes.map(([key, value]): Write => [key, value && Buffer.from(value)]);
    const land = () => this.disk.apply(copies, place);
    this.inFlight.set(kind, land);
    if (place === this.disk.logged) this.appending = writes[0][0];
    try {
      if (kind === 'checkpoint') await this.through(this.disk.checkpoints);
      await this.through(this.disk.writes);
      land();
    } catch (error) {
      if (this.disk.keepsFailedWrites && this.state === 'open') land();
      throw error;
    } finally {
      this.inFlight.delete(kind);
    }
  }

  private async through(lane: Lane): Promise<void> {
    const [outcome] = await Promise.allSettled([lane.pass()]);
    if (this.state === 'cut off') return new Promise(() => {});
    if (this.state !== 'open') throw new Error(`The store is ${this.state}.`);
    if (outcome.status === 'rejected') throw outcome.reason;
  }
}
