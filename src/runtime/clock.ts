export interface Alarm {
  cancel(): void;
}

/** All that the broker knows of time. It is passed in so that tests and the simulation can drive it. */
export interface Clock {
  /** Epoch milliseconds. May jump, so it is only for times that users name or that outlive the process. */
  now(): number;
  /** Milliseconds on a clock that never jumps. */
  uptime(): number;
  after(ms: number, task: () => void): Alarm;
  /** Runs in the next turn of the event loop, after the sockets that have input have been read. */
  nextTurn(task: () => void): void;
}

// Node fires a longer time-out at once. A longer wait ends at this one, so its caller must check the time and wait again.
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: Date.now,
  uptime: () => performance.now(),
  after(ms, task) {
    const timeout = setTimeout(task, Math.min(Math.max(1, Math.ceil(ms)), LONGEST_TIMEOUT_MS));
    return { cancel: () => clearTimeout(timeout) };
  },
  nextTurn: (task) => void setImmediate(task),
};

/** For long work, which lets clients be served between its steps. */
export function nextTurn(clock: Pick<Clock, 'nextTurn'>): Promise<void> {
  return new Promise((resolve) => clock.nextTurn(resolve));
}
