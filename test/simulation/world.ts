import { TestClock } from '../support/clock.ts';
import { History } from './history.ts';
import { Plan } from './plan.ts';
import { Random } from './random.ts';

/** What all the parts of one run share. */
export class World {
  readonly clock = new TestClock();
  readonly random: Random;
  readonly plan: Plan;
  readonly history: History;
  private serial = 0;
  private fault: unknown;

  constructor(seed: number, trace?: (line: string) => void) {
    this.random = new Random(seed);
    // Every third seed has one edge or two.
    this.plan = new Plan(this.random, seed % 3 === 0 ? 1 + (seed % 2) : 0);
    this.history = new History(this.clock, trace);
  }

  name(prefix: string): string {
    return prefix + ++this.serial;
  }

  /** For checks that run inside the broker's own calls, where it could catch what they throw. */
  guard(check: () => void): void {
    try {
      check();
    } catch (error) {
      this.fault ??= error;
    }
  }

  async pass(ms: number): Promise<void> {
    await this.clock.advance(ms);
    if (this.fault) throw this.fault;
  }

  async until<Result>(what: string, work: Promise<Result>): Promise<Result> {
    let isDone = false;
    void Promise.allSettled([work]).then(() => (isDone = true));
    for (let ms = 0; !isDone; ms = 2 * ms + 1) {
      if (ms > 100_000) throw new Error(`The broker never finished ${what}.`);
      await this.pass(ms);
    }
    return work;
  }
}
