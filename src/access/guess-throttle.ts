import type { Clock } from '../runtime/clock.ts';

const FREE_GUESSES = 5;
const GUESS_EVERY_MS = 1000;
const MAX_GUESSERS = 10_000;

/** Well inside the default `connectTimeout`, so that a client hears why it was refused. */
export const LONGEST_WAIT_MS = 3000;

/** Spaces out each guesser's tries at a password. It bans no one: a few quiet seconds clear any record. */
export class GuessThrottle {
  /** When each guesser's record will be clear, the one longest quiet first. */
  private readonly clearAt = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  /** How long this guesser's next try must wait before it is looked at. */
  waitFor(guesser: string): number {
    const owedMs = (this.clearAt.get(guesser) ?? 0) - this.clock.uptime();
    return Math.max(0, owedMs - (FREE_GUESSES - 1) * GUESS_EVERY_MS);
  }

  /** Counts a try before its outcome is known, or a thousand at once would all be free. */
  charge(guesser: string): void {
    const from = Math.max(this.clearAt.get(guesser) ?? 0, this.clock.uptime());
    this.clearAt.delete(guesser);
    this.clearAt.set(guesser, from + GUESS_EVERY_MS);
    if (this.clearAt.size > MAX_GUESSERS) this.clearAt.delete(this.clearAt.keys().next().value as string);
  }

  refund(guesser: string): void {
    const clearAt = this.clearAt.get(guesser);
    if (clearAt !== undefined) this.clearAt.set(guesser, clearAt - GUESS_EVERY_MS);
  }
}
