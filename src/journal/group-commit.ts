import type { Clock } from '../runtime/clock.ts';

type Task = () => void;

/** Tasks that wait for the disk. They run in the order in which they were given, which is what keeps receipts in order. */
export class FlushQueue {
  private forNextWrite: Task[] = [];
  /** The tasks that wait for the write in flight, or that are being run because it is done. */
  private inFlight: Task[] | undefined;
  /** The tasks that wait for one write are a round. This is the number of the next write's. */
  private nextRound = 2;
  private isRepeating = false;

  /** The round of the last task that is waiting, or 0 if none is. */
  get lastRound(): number {
    if (this.forNextWrite.length > 0) return this.nextRound;
    return this.inFlight?.length ? this.nextRound - 1 : 0;
  }

  isWaiting(round: number): boolean {
    return round === this.nextRound || (round === this.nextRound - 1 && this.inFlight !== undefined);
  }

  get awaitsNextWrite(): boolean {
    return this.forNextWrite.length > 0;
  }

  get isEmpty(): boolean {
    return this.forNextWrite.length === 0 && !this.inFlight?.length;
  }

  get awaitingThisWrite(): number {
    return this.inFlight?.length ?? 0;
  }

  afterNextWrite(task: Task): void {
    this.forNextWrite.push(task);
  }

  afterWriteInFlight(task: Task): void {
    if (this.forNextWrite.length > 0) this.forNextWrite.push(task);
    else if (this.inFlight) this.inFlight.push(task);
    else task();
  }

  afterOthers(task: Task): void {
    if (this.isEmpty) task();
    else this.afterWriteInFlight(task);
  }

  afterRound(round: number, task: Task): void {
    if (!this.isWaiting(round)) task();
    else if (round === this.nextRound) this.forNextWrite.push(task);
    else this.inFlight?.push(task);
  }

  writeStarted(): void {
    this.nextRound++;
    this.inFlight = this.forNextWrite;
    this.forNextWrite = [];
  }

  /** For the running task, if it has more to do. The next `writeDone` runs it again, and the later ones wait for that. */
  repeatTask(): void {
    this.isRepeating = true;
  }

  writeDone(): void {
    const tasks = this.inFlight ?? [];
    // Tasks may add to the list while it runs.
    for (let at = 0; at < tasks.length; at++) {
      (tasks[at] as Task)();
      if (!this.isRepeating) continue;
      this.isRepeating = false;
      tasks.splice(0, at);
      return;
    }
    this.inFlight = undefined;
  }
}

const DELAY_MS = 1;
// A trial of the delay begins after a period in which writes were this frequent, kept the disk this busy, and each
// served this few tasks.
const WASTEFUL = { overMs: 40, writesPerMs: 1.5, busyShare: 0.2, tasksPerWrite: 4 };
// A trial lasts this long. The next starts no sooner, even if this one is abandoned early.
const TRIAL_MS = 1000;
const LEAST_RATE_SHARE = 0.9;

/**
 * Decides whether each write starts at once or after a short delay. A steady stream of single messages costs a flush
 * each, and the delay lets several share one. But it slows senders who wait for their receipts, so it lasts only while
 * the rate of tasks does not fall.
 */
export class GroupCommitDelay {
  /** Tasks per millisecond just before the trial began, or undefined while writes are not delayed. */
  private rateBefore: number | undefined;
  private nextTrialAt = 0;
  private sample = { since: 0, writes: 0, tasks: 0, busyMs: 0 };

  constructor(private readonly clock: Clock) {}

  schedule(write: () => void): void {
    if (this.rateBefore === undefined) this.clock.nextTurn(write);
    else this.clock.after(DELAY_MS, write);
  }

  /** Called after each write, with the number of tasks that waited for it. */
  written(tookMs: number, tasks: number): void {
    const { sample, rateBefore } = this;
    const now = this.clock.uptime();
    const ms = now - sample.since;
    sample.writes++;
    sample.tasks += tasks;
    sample.busyMs += tookMs;
    if (rateBefore === undefined) {
      if (ms < WASTEFUL.overMs) return;
      if (now >= this.nextTrialAt && this.wasWasteful(ms)) {
        this.rateBefore = sample.tasks / ms;
        this.nextTrialAt = now + TRIAL_MS;
      }
    } else {
      const expected = LEAST_RATE_SHARE * rateBefore * ms;
      // A count of independent arrivals has a standard deviation of its square root, so this allows four of those.
      if (ms < TRIAL_MS && sample.tasks >= expected - 4 * Math.sqrt(expected)) return;
      this.rateBefore = undefined;
    }
    this.sample = { since: now, writes: 0, tasks: 0, busyMs: 0 };
  }

  private wasWasteful(ms: number): boolean {
    const { writes, tasks, busyMs } = this.sample;
    const { writesPerMs, busyShare, tasksPerWrite } = WASTEFUL;
    return writes >= writesPerMs * ms && busyMs >= busyShare * ms && tasks <= tasksPerWrite * writes;
  }
}
