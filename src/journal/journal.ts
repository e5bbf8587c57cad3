import Denque from 'denque';
import { NO_BYTES } from '../frames/frame.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import { type StompError, storeUnavailable } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { once } from '../runtime/once.ts';
import { Batch } from './batch.ts';
import { Disk } from './disk.ts';
import { FORMAT_KEY, FORMAT_VERSION, numberSlot, printableKey, Shelf, STATE_KEY } from './keys.ts';
import { Operation } from './log-record.ts';
import { Reader } from './reader.ts';
import { Recent } from './recent.ts';
import { type Recovered, recover, type State } from './recovery.ts';
import type { Store, Write } from './store.ts';
import { Turns } from './turns.ts';

// A change that no one waits for rides with the next write, or goes after this long.
const UNHURRIED_MS = 5;
// An idle disk starts on this much while the other sockets are still being read.
const EARLY_BATCH_BYTES = 32 << 10;
const FULL_BATCH_BYTES = 4 << 20;
// A checkpoint comes at the first of these. The count keeps it to a few milliseconds of the event loop.
const CHECKPOINT = { changes: 8192, heldBytes: 8 << 20, logBytes: 32 << 20, logRecords: 512, ms: 3000 };

/**
 * - `log`: durable with the next write.
 * - `store`: the same, but straight under its own key, for what is large or will stay. Unreadable until that write is done.
 * - `memory`: written only if it is still there at the next checkpoint.
 */
export type Keep = 'log' | 'store' | 'memory';

/**
 * The broker's durable state: keys and values, changed at once in memory and made durable in groups.
 * A write starts only between turns of the event loop, so changes made without an `await` between them are atomic.
 */
export class Journal {
  readonly reader: Reader;
  readonly disk: Disk;
  /** Resolves when the store fails. From then on nothing is confirmed. */
  readonly failed: Promise<Error>;
  /** Ids up to this one are from before this start. */
  readonly startId: number;
  /** Ids up to this one are from before the latest crash. */
  readonly crashedAtId: number;
  damagedRecords = 0;
  /** Adds what is worked out once a write, such as counts. */
  beforeWrite: () => void = () => {};
  afterWrite: (tookMs: number) => void = () => {};

  private readonly turns = new Turns();
  private readonly waitingForRoom = new Denque<() => void>();
  private readonly unflushed = new Set<(error: Error) => void>();
  private readonly writeSoon: () => void;
  private readonly writeEarly = once(queueMicrotask, () => this.write());
  private state: State;
  private lastWrite: number;
  private recent: Recent;
  private unsaved: Recent;
  private batch = new Batch();
  private lastBatch = new Batch();
  private logBytes = 0;
  private isWriting = false;
  private isCheckpointDue = true;
  private unhurried: Alarm | undefined;
  private checkpointAlarm: Alarm | undefined;
  private refusal: StompError | undefined;
  private reportFailure: (error: Error) => void = () => {};

  static async open(store: Store, clock: Clock, log: Log): Promise<Journal> {
    const journal = new Journal(store, clock, log, await recover(store));
    await journal.disk.watch();
    await journal.checkpointed(false);
    return journal;
  }

  private constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    log: Log,
    recovered: Recovered,
  ) {
    ({ state: this.state, lastWrite: this.lastWrite, recent: this.recent } = recovered);
    this.unsaved = this.recent;
    this.startId = this.state.lastId;
    this.crashedAtId = this.state.crashedAtId;
    this.writeSoon = once(clock.nextTurn.bind(clock), () => this.write());
    this.disk = new Disk(store, clock, (error) => this.fail(error));
    this.reader = new Reader(store, {
      unsaved: () => this.unsaved,
      fail: (error) => this.fail(error),
      damaged: (key) => {
        this.damagedRecords++;
        log.error({ key: printableKey(key) }, 'A stored record is damaged and was passed over. Run "hoofbeat verify".');
      },
    });
    this.failed = new Promise((resolve) => {
      this.reportFailure = resolve;
    });
    void store.lost.then((error) => this.fail(error));
  }

  /** Rises for the life of the store. */
  nextId(): number {
    return ++this.state.lastId;
  }

  /** Sets a key that does not exist. */
  add(shelf: string, slot: string, value: Buffer, keep: Keep): void {
    if (keep === 'store') {
      this.batch.set(shelf + slot, value);
    } else if (!this.recent.set(shelf, slot, value, true, keep === 'memory').isVolatile) {
      this.batch.record.append(Operation.add, shelf, slot, value);
    }
    this.changed();
  }

  /** Sets a key that may exist. One that is only in memory stays so. */
  put(shelf: string, slot: string, value: Buffer): void {
    if (!this.recent.set(shelf, slot, value, false, false).isVolatile)
      this.batch.record.append(Operation.put, shelf, slot, value);
    this.changed();
  }

  /** `bytes` is about the size of the value. */
  delete(shelf: string, slot: string, bytes = 0): void {
    if (this.recent.delete(shelf, slot, bytes)) this.batch.record.append(Operation.delete, shelf, slot, NO_BYTES);
    this.changed();
  }

  /** Makes a key that was added to memory durable after all. */
  makeDurable(shelf: string, slot: string): void {
    const change = this.recent.find(shelf, slot);
    if (!change?.isVolatile || !change.value) return;
    change.isVolatile = false;
    this.add(shelf, slot, change.value, 'log');
  }

  /** Runs `task` once all changes so far are on disk, and after every task given before it. */
  afterFlush(task: () => void): void {
    if (this.hasUnwritten) {
      this.turns.afterNextWrite(task);
      this.writeSoon();
      if (!this.isWriting && this.batch.bytes >= EARLY_BATCH_BYTES) this.writeEarly();
    } else {
      this.turns.afterWriteInFlight(task);
    }
  }

  /** Runs `task` after every task given before it, which may be at once. */
  inTurn(task: () => void): void {
    this.turns.afterOthers(task);
  }

  flushed(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.refusal) throw this.refusal;
      this.unflushed.add(reject);
      this.afterFlush(() => {
        this.unflushed.delete(reject);
        resolve();
      });
    });
  }

  /** Whether changes are coming faster than the disk takes them. Those who can wait should, through `whenRoom`. */
  get isBehind(): boolean {
    const { count, bytes } = this.recent;
    return this.batch.bytes > FULL_BATCH_BYTES || count > 3 * CHECKPOINT.changes || bytes > 3 * CHECKPOINT.heldBytes;
  }

  whenRoom(task: () => void): void {
    this.waitingForRoom.push(task);
    this.writeSoon();
  }

  /** Lets work run that no one waits for. It ends quietly with the journal; any other error is a fault of ours. */
  background(work: Promise<unknown>): void {
    work.catch((error: unknown) => {
      if (error !== this.refusal) throw error;
    });
  }

  /** Finishes writing, unless the store has failed, and closes it. */
  async close(): Promise<void> {
    await this.checkpointed(true).catch(() => {});
    this.stop();
    await this.store.close();
  }

  private get hasUnwritten(): boolean {
    return !this.batch.isEmpty || this.isCheckpointDue;
  }

  private checkpointed(closedCleanly: boolean): Promise<void> {
    this.state.closedCleanly = closedCleanly;
    this.isCheckpointDue = true;
    return this.flushed();
  }

  private changed(): void {
    if (this.refusal) return;
    const { count, bytes, deadBytes } = this.recent;
    if (count >= CHECKPOINT.changes || bytes + deadBytes >= CHECKPOINT.heldBytes) this.checkpointSoon();
    this.checkpointAlarm ??= this.clock.after(CHECKPOINT.ms, () => this.checkpointSoon());
    if (!this.unhurried && this.hasUnwritten) this.unhurried = this.clock.after(UNHURRIED_MS, () => this.hurry());
  }

  private hurry(): void {
    this.unhurried = undefined;
    if (this.hasUnwritten) this.turns.afterNextWrite(() => {});
    this.writeSoon();
  }

  private checkpointSoon(): void {
    this.isCheckpointDue = true;
    this.writeSoon();
  }

  private get isWriteWanted(): boolean {
    return this.turns.awaitsNextWrite || this.isCheckpointDue || this.waitingForRoom.length > 0;
  }

  private write(): void {
    if (this.isWriting || this.refusal || !this.isWriteWanted) return;
    this.beforeWrite();
    const writes = this.seal();
    const saved = this.recent;
    const startedAt = this.clock.uptime();
    this.isWriting = true;
    this.turns.writeStarted();
    this.store.write(writes).then(
      () => {
        if (this.refusal) return;
        this.isWriting = false;
        this.unsaved = saved;
        this.afterWrite(this.clock.uptime() - startedAt);
        if (this.isWriteWanted) this.writeSoon();
        this.turns.writeDone();
      },
      (error: unknown) => this.fail(error),
    );
    for (let count = this.waitingForRoom.length; count > 0 && !this.isBehind; count--) this.waitingForRoom.shift()?.();
  }

  /** Takes all that is unwritten, as a log record or a checkpoint. */
  private seal(): Write[] {
    const { batch } = this;
    this.lastWrite++;
    const isLogLong =
      this.logBytes + batch.record.length > CHECKPOINT.logBytes ||
      this.lastWrite - this.state.checkpoint > CHECKPOINT.logRecords;
    if (this.isCheckpointDue || isLogLong) {
      this.checkpoint(batch);
    } else {
      batch.sealRecord(Shelf.log + numberSlot(this.lastWrite), this.state.lastId);
      this.logBytes += batch.record.length;
    }
    this.disk.freeBytes -= batch.bytes;
    this.batch = this.lastBatch;
    this.batch.reuseBuffers();
    this.lastBatch = batch;
    this.unhurried?.cancel();
    this.unhurried = undefined;
    return batch.writes.splice(0);
  }

  /** Gives each recent change a key of its own, and drops the log that held them. */
  private checkpoint(batch: Batch): void {
    for (const [shelf, slots] of this.recent.shelves) {
      for (const [slot, { value, deadBytes }] of slots.entries) {
        const key = shelf + slot;
        batch.set(key, value);
        if (!value) this.disk.deleted(key, deadBytes);
      }
    }
    for (let number = this.state.checkpoint + 1; number < this.lastWrite; number++) {
      const key = Shelf.log + numberSlot(number);
      batch.set(key, undefined);
      this.disk.deleted(key, this.logBytes);
      this.logBytes = 0;
    }
    if (this.state.checkpoint === 0) batch.writes.push([FORMAT_KEY, Buffer.from(String(FORMAT_VERSION))]);
    this.state.checkpoint = this.lastWrite;
    batch.set(STATE_KEY, Buffer.from(JSON.stringify(this.state)));
    this.recent.later = new Recent();
    this.recent = this.recent.later;
    this.isCheckpointDue = false;
    this.checkpointAlarm?.cancel();
    this.checkpointAlarm = undefined;
  }

  // After one failed write LevelDB may confirm later ones and lose them, so any failure ends this journal.
  private fail(error: unknown): Error {
    if (!this.refusal) this.reportFailure(error instanceof Error ? error : new Error(String(error)));
    return this.stop(error);
  }

  private stop(cause?: unknown): StompError {
    this.refusal ??= Object.assign(storeUnavailable(), { cause });
    this.unhurried?.cancel();
    this.checkpointAlarm?.cancel();
    this.disk.stop();
    for (const reject of this.unflushed) reject(this.refusal);
    this.unflushed.clear();
    return this.refusal;
  }
}
