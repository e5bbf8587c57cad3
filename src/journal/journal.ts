import Denque from 'denque';
import { NO_BYTES } from '../frames/frame.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import { coalesce } from '../runtime/concurrency.ts';
import { type StompError, storeUnavailable } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { Checkpoints } from './checkpoints.ts';
import { cannotOpen } from './damage.ts';
import { DiskSpace } from './disk-space.ts';
import { FlushQueue, GroupCommitDelay } from './group-commit.ts';
import { encodeNumber, KeyPrefix, printableKey } from './keys.ts';
import { LogRecord, Operation } from './log-record.ts';
import { Reader } from './reader.ts';
import { type Recovered, recover } from './recovery.ts';
import { SpaceReclaimer } from './space-reclaimer.ts';
import type { Entry, Store } from './store.ts';
import type { State } from './stored-state.ts';

// A change that no one waits for goes out with the next write, or after this long.
const LAZY_WRITE_MS = 5;
// If no write is in flight, a record of this size is written at once, without waiting for the other sockets to be read.
const EARLY_RECORD_BYTES = 32 << 10;
const FULL_RECORD_BYTES = 4 << 20;
// While one checkpoint is being saved, the changes for the next may reach this multiple of its usual size.
const FULL_CHECKPOINT = 1.25;

/**
 * - `log`: durable with the next write.
 * - `memory`: written only if it is still there at the next checkpoint.
 */
export type Keep = 'log' | 'memory';

/**
 * The broker's durable state: keys and values, changed at once in memory and made durable in groups.
 * A write starts only between turns of the event loop, so changes made without an `await` between them are atomic.
 */
export class Journal {
  readonly reader: Reader;
  readonly disk: DiskSpace;
  readonly reclaimer: SpaceReclaimer;
  /** Resolves when the store fails. From then on nothing is confirmed. */
  readonly failed: Promise<Error>;
  /** Ids up to this one are from before this start. */
  readonly startId: number;
  /** Ids up to this one are from before the latest crash. */
  readonly crashedAtId: number;
  damagedRecords = 0;
  /** Called just before each write, to add the records that are saved once per write, such as counts. */
  beforeWrite: () => void = () => {};
  afterWrite: (tookMs: number) => void = () => {};

  private readonly checkpoints: Checkpoints;
  private readonly delay: GroupCommitDelay;
  private readonly flushQueue = new FlushQueue();
  private readonly waitingForRoom = new Denque<() => void>();
  private readonly pendingRejects = new Set<(error: Error) => void>();
  private readonly writeSoon: () => void;
  private readonly writeEarly = coalesce(queueMicrotask, () => this.write());
  private readonly state: State;
  private lastWrite: number;
  private record = new LogRecord();
  private spareRecord = new LogRecord();
  private isWriting = false;
  private appendingBytes = 0;
  private lazyWrite: Alarm | undefined;
  private refusal: StompError | undefined;
  private reportFailure: (error: Error) => void = () => {};

  static async open(store: Store, clock: Clock, log: Log): Promise<Journal> {
    let journal: Journal | undefined;
    try {
      journal = new Journal(store, clock, log, await recover(store));
      journal.state.closedCleanly = false;
      await journal.checkpointed();
      await journal.reclaimer.watch();
      return journal;
    } catch (error) {
      throw cannotOpen('The store', journal?.stop(error).cause ?? error);
    }
  }

  private constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    log: Log,
    { state, lastWrite, memtable }: Recovered,
  ) {
    this.state = state;
    this.lastWrite = lastWrite;
    this.startId = state.lastId;
    this.crashedAtId = state.crashedAtId;
    this.delay = new GroupCommitDelay(clock);
    this.writeSoon = coalesce(this.delay.schedule.bind(this.delay), () => this.write());
    this.disk = new DiskSpace(store, () => this.record.length + this.appendingBytes + this.checkpoints.unsavedBytes);
    this.reclaimer = new SpaceReclaimer(store, this.disk, clock, (error) => this.fail(error));
    this.checkpoints = new Checkpoints(store, this.disk, this.reclaimer, clock, memtable, this.writeSoon);
    this.reader = new Reader(store, {
      unsaved: () => this.checkpoints.unsaved,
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

  /** A new id, higher than any that is in the store. */
  nextId(): number {
    return ++this.state.lastId;
  }

  /** Sets a key that does not exist. */
  add(prefix: string, suffix: string, value: Buffer, keep: Keep): void {
    const { isVolatile } = this.checkpoints.memtable.set(prefix, suffix, value, true, keep === 'memory');
    if (!isVolatile) this.record.append(Operation.add, prefix, suffix, value);
    this.changed();
  }

  /** Sets a key that may exist. One that is only in memory stays so. */
  put(prefix: string, suffix: string, value: Buffer): void {
    const { isVolatile } = this.checkpoints.memtable.set(prefix, suffix, value, false, false);
    if (!isVolatile) this.record.append(Operation.put, prefix, suffix, value);
    this.changed();
  }

  /** `bytes` is about the size of the value. */
  delete(prefix: string, suffix: string, bytes = 0): void {
    if (this.checkpoints.memtable.delete(prefix, suffix, bytes))
      this.record.append(Operation.delete, prefix, suffix, NO_BYTES);
    this.changed();
  }

  /** Whether a crash now would forget the key. */
  isVolatile(prefix: string, suffix: string): boolean {
    return this.checkpoints.unsaved.latest(prefix, suffix)?.isVolatile === true;
  }

  /** Makes a key that was added to memory durable after all. */
  makeDurable(prefix: string, suffix: string): void {
    const change = this.checkpoints.unsaved.latest(prefix, suffix);
    if (!change?.isVolatile || !change.value) return;
    change.isVolatile = false;
    this.put(prefix, suffix, change.value);
  }

  /** Runs `task` once all changes so far are on disk, and after every task given before it. */
  afterFlush(task: () => void): void {
    if (this.record.isEmpty) {
      this.flushQueue.afterWriteInFlight(task);
      return;
    }
    this.flushQueue.afterNextWrite(task);
    this.writeSoon();
    if (!this.isWriting && this.record.length >= EARLY_RECORD_BYTES) this.writeEarly();
  }

  /** As `afterFlush`, for long work. `step` runs once a turn until it returns true, and later tasks and writes wait. */
  afterFlushInSteps(step: () => boolean): void {
    this.flushQueue.afterNextWrite(() => {
      if (step()) return;
      this.isWriting = true;
      this.flushQueue.repeatTask();
      this.clock.nextTurn(() => this.written());
    });
    this.writeSoon();
  }

  /** Runs `task` after every task given before it, which may be at once. */
  inOrder(task: () => void): void {
    this.flushQueue.afterOthers(task);
  }

  /** Stands for all the tasks given so far, for `afterRound`. */
  get lastRound(): number {
    return this.flushQueue.lastRound;
  }

  /** Runs `task` after the tasks of an earlier `lastRound`, and waits for no later write. That may be at once. */
  afterRound(round: number, task: () => void): void {
    this.flushQueue.afterRound(round, task);
  }

  /** Whether a task given to `afterRound` would have to wait. */
  isWaiting(round: number): boolean {
    return this.flushQueue.isWaiting(round);
  }

  flushed(): Promise<void> {
    return this.promised((task) => this.afterFlush(task));
  }

  /** Every key, as they all stood at one moment after this call. */
  async *snapshot(): AsyncIterable<Entry[]> {
    await this.checkpointed();
    yield* this.store.snapshot();
  }

  /** Above 1, changes are coming faster than the disk takes them. Those who can wait should, through `whenRoom`. */
  get load(): number {
    return Math.max(this.record.length / FULL_RECORD_BYTES, this.checkpoints.load / FULL_CHECKPOINT);
  }

  whenRoom(task: () => void): void {
    this.waitingForRoom.push(task);
    this.requestWrite();
  }

  /** For a long job between its steps. Resolves once its changes so far are on disk, and there is room for more. */
  async room(): Promise<void> {
    await this.flushed();
    if (this.load > 1) await this.promised((task) => this.whenRoom(task));
  }

  /**
   * As `room`, for a job that writes messages again elsewhere. When free space is short, it also waits for the space
   * that its earlier steps freed. That wait always ends, so ask `disk.isTooFullToMove` before the next step.
   */
  async roomToMove(): Promise<void> {
    await this.room();
    if (this.reclaimer.isUrgent(this.checkpoints.unsavedDeadBytes)) await this.checkpointed();
    await this.reclaimer.caughtUp();
    if (this.refusal) throw this.refusal;
  }

  /**
   * For work that no one awaits. It ignores the rejection that a stopped journal causes, and rethrows any other, which
   * is a bug.
   */
  background(work: Promise<unknown>): void {
    work.catch((error: unknown) => {
      if (error !== this.refusal) throw error;
    });
  }

  /** Finishes writing, unless the store has failed, and closes it. */
  async close(): Promise<void> {
    this.state.closedCleanly = true;
    await this.checkpointed().catch(() => {});
    this.stop();
    await this.store.close();
  }

  private checkpointed(): Promise<void> {
    return this.promised((task) => this.checkpoints.afterNext(task));
  }

  /** Resolves when `schedule` runs its task, and rejects if the journal ends first. */
  private promised(schedule: (task: () => void) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.refusal) throw this.refusal;
      this.pendingRejects.add(reject);
      schedule(() => {
        this.pendingRejects.delete(reject);
        resolve();
      });
    });
  }

  private changed(): void {
    if (this.refusal) return;
    this.checkpoints.changed();
    if (!this.lazyWrite && !this.record.isEmpty)
      this.lazyWrite = this.clock.after(LAZY_WRITE_MS, () => this.requestWrite());
  }

  private requestWrite(): void {
    this.afterFlush(() => {});
  }

  private get isWriteWanted(): boolean {
    return this.flushQueue.awaitsNextWrite || this.checkpoints.isReady;
  }

  private write(): void {
    if (this.isWriting || this.refusal || !this.isWriteWanted) return;
    this.beforeWrite();
    this.isWriting = true;
    this.flushQueue.writeStarted();
    const logged = this.record.isEmpty ? Promise.resolve() : this.append();
    logged.then(
      () => this.written(),
      (error: unknown) => this.fail(error),
    );
    if (this.checkpoints.isReady) {
      const state = { ...this.state, checkpoint: this.lastWrite };
      this.checkpoints.save(state, logged).catch((error: unknown) => this.fail(error));
    }
    for (let count = this.waitingForRoom.length; count > 0 && this.load <= 1; count--) this.waitingForRoom.shift()?.();
  }

  /** Adds all that is unwritten to the log, as one record. */
  private async append(): Promise<void> {
    const { record, store, checkpoints } = this;
    const suffix = encodeNumber(++this.lastWrite);
    const parts = record.finish(KeyPrefix.log + suffix, this.state.lastId);
    const startedAt = this.clock.uptime();
    this.record = this.spareRecord;
    this.spareRecord = record;
    this.lazyWrite?.cancel();
    this.lazyWrite = undefined;
    this.appendingBytes = record.length;
    // Where the log is keys like any other, the next checkpoint deletes them.
    if (!store.log) checkpoints.memtable.delete(KeyPrefix.log, suffix, record.length);
    checkpoints.logged(record.length);
    await (store.log?.append(this.lastWrite, parts) ?? store.write([[KeyPrefix.log + suffix, Buffer.concat(parts)]]));
    record.clear();
    this.disk.written(this.appendingBytes);
    this.appendingBytes = 0;
    const tookMs = this.clock.uptime() - startedAt;
    this.delay.written(tookMs, this.flushQueue.awaitingThisWrite);
    this.afterWrite(tookMs);
  }

  private written(): void {
    if (this.refusal) return;
    this.isWriting = false;
    if (this.isWriteWanted) this.writeSoon();
    this.flushQueue.writeDone();
  }

  // After one failed write LevelDB may confirm later ones and lose them, so any failure ends this journal.
  private fail(error: unknown): Error {
    if (!this.refusal) this.reportFailure(error instanceof Error ? error : new Error(String(error)));
    return this.stop(error);
  }

  private stop(cause?: unknown): StompError {
    this.refusal ??= Object.assign(storeUnavailable(), { cause });
    this.lazyWrite?.cancel();
    this.checkpoints.stop();
    this.reclaimer.stop();
    for (const reject of this.pendingRejects) reject(this.refusal);
    this.pendingRejects.clear();
    return this.refusal;
  }
}
