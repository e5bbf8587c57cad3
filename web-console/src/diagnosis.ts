import { duration } from './format.ts';
import type { Destination } from './live/api.ts';
import type { Tone } from './parts/text.tsx';

export interface Diagnosis {
  label: string;
  tone: Tone;
  why: string;
}

/** A wait shorter than this is just a burst. */
const LONG_WAIT_MS = 10_000;

export function depthOf({ ready, inFlight, delayed }: Destination): number {
  return ready + inFlight + delayed;
}

/** Why messages are waiting here, if they are. */
export function diagnose(destination: Destination): Diagnosis | undefined {
  const { kind, paused, ready, inFlight, delayed, consumers, oldestAgeMs } = destination;
  const { enqueueRate, dequeueRate, stalledMs, limits } = destination;
  const is = (label: string, tone: Tone, why: string): Diagnosis => ({ label, tone, why });
  if (paused) return is('Paused', 'warn', 'It takes messages in, and delivers none until it is resumed.');
  if (ready > 0 && kind === 'dead-letter') {
    return is('Dead letters', 'bad', 'These ran out of retries or expired. Fix the cause, then replay them.');
  }
  if (ready > 0 && consumers === 0) {
    // These two exist to keep messages for someone who is away, so this is no fault.
    if (kind === 'inbox' || kind === 'subscription') return is('Offline', 'plain', 'They are kept until it returns.');
    return is('No consumer', 'warn', 'Nothing is subscribed. Check that its workers are running, and use this name.');
  }
  if (stalledMs > LONG_WAIT_MS && inFlight > 0) {
    const why = `Its consumers hold messages, and have finished none for ${duration(stalledMs)}.`;
    return is('Stalled', 'bad', `${why} Closing one returns what it holds.`);
  }
  if (stalledMs > LONG_WAIT_MS && delayed === 0) {
    return is('Not taken', 'warn', 'Its consumers take none of these. Check their selectors.');
  }
  if (ready > 0 && limits?.reached) {
    return is(
      'Limited',
      'plain',
      `It has reached the ${limits.reached} of its policy, so more consumers would not help.`,
    );
  }
  if (ready > 0 && (oldestAgeMs ?? 0) > LONG_WAIT_MS && dequeueRate > 0) {
    return enqueueRate > dequeueRate
      ? is('Falling behind', 'warn', 'Messages arrive faster than they are finished. Add consumers.')
      : is('Catching up', 'good', 'Messages are finished at least as fast as they arrive.');
  }
  return delayed > 0 ? is('Retrying', 'warn', 'Some messages have failed, and wait for their next try.') : undefined;
}
