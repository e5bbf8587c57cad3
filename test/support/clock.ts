import type { Alarm, Clock } from '../../src/runtime/clock.ts';

const MOST_TURNS = 100_000;

interface Timer {
  at: number;
  task: () => void;
}

/** A clock that moves only when it is told to. */
export class TestClock implements Clock {
  private elapsed = 0;
  /** Soonest first, and in the order set among equals. */
  private readonly timers: Timer[] = [];
  /** Several callers may step at once, and none is done while another has tasks to run. */
  private tasksDue = 0;
  private tasksRun = 0;
  private turn: (() => void)[] = [];

  constructor(private startedAt = Date.UTC(2030, 0, 1)) {}

  now(): number {
    return this.startedAt + this.elapsed;
  }

  uptime(): number {
    return this.elapsed;
  }

  /** How many alarms are set. */
  get alarms(): number {
    return this.timers.length;
  }

  after(ms: number, task: () => void): Alarm {
    const timer = { at: this.elapsed + Math.max(1, Math.ceil(ms) || 0), task };
    this.timers.splice(this.timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return {
      cancel: () => {
        const index = this.timers.indexOf(timer);
        if (index >= 0) this.timers.splice(index, 1);
      },
    };
  }

  nextTurn(task: () => void): void {
    this.turn.push(task);
  }

  /** Lets promises and streams do all that they can, and then runs the tasks of one turn. Says if there were any. */
  async step(): Promise<boolean> {
    const before = this.tasksRun;
    await new Promise(setImmediate);
    const tasks = this.turn;
    this.turn = [];
    this.tasksDue += tasks.length;
    try {
      for (const [index, task] of tasks.entries()) {
        // As in Node, what one task leaves to promises is done before the next task starts.
        if (index > 0) await new Promise(setImmediate);
        task();
      }
    } finally {
      this.tasksRun += tasks.length;
    }
    return this.tasksDue > before;
  }

  /** Runs all that can run without time passing. */
  async settle(): Promise<void> {
    for (let turns = 0; await this.step(); turns++) {
      if (turns > MOST_TURNS) throw new Error(`Still busy after ${MOST_TURNS} turns in which no time passed.`);
    }
  }

  /** Lets time pass, and settles after each alarm. */
  async advance(ms: number): Promise<void> {
    const end = this.elapsed + ms;
    await this.settle();
    for (let next = this.timers[0]; next && next.at <= end; next = this.timers[0]) {
      this.timers.shift();
      this.elapsed = next.at;
      next.task();
      await this.settle();
    }
    this.elapsed = end;
  }

  /** Sets the wall clock forward or back. Alarms and uptime do not notice. */
  jump(ms: number): void {
    this.startedAt += ms;
  }

  /** Forgets every alarm and task, as the death of a process does. */
  clear(): void {
    this.timers.length = 0;
    this.turn = [];
  }
}
