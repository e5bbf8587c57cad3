// What a handler and a transaction's owner are given. delivery.ts and transaction.ts implement them.
import type { Body, Headers } from './frames.ts';
import type { Message } from './message.ts';

/** Give exactly one of `at`, `delay` and `cron`. */
export interface ScheduleOptions {
  /** A Date, or milliseconds since 1970. */
  at?: Date | number;
  /** Milliseconds from when the broker takes it. */
  delay?: number;
  /** Such as `0 9 * * MON`. */
  cron?: string;
  /** The IANA zone of `cron`, such as `Europe/Paris`. Default the broker's. */
  timezone?: string;
  headers?: Headers;
}

/** Sends that take effect together, or not at all. */
export interface TransactedSends {
  send(destination: string, body?: Body, headers?: Headers): void;
  /** Replaces the schedule that has this key on that destination, if there is one. */
  schedule(key: string, destination: string, body: Body, options: ScheduleOptions): void;
  unschedule(key: string, destination: string): void;
  /** Ends the transaction as prepared. `client.decide` then commits it or rolls it back. */
  prepare(xid: string): Promise<void>;
}

export interface Transaction extends TransactedSends {
  /** Resolves once all of it is on disk. */
  commit(): Promise<void>;
}

/** What it sends takes effect when its handler returns, together with its ACK. */
export interface Job extends Message, TransactedSends {
  /** 1 at first, and one more after each failure. */
  readonly attempt: number;
  /** Whether a handler may have seen it before, even if `attempt` is 1. */
  readonly redelivered: boolean;
  /** Aborted when the job is lost to a time-out, the connection's end or `close`. It may then be running elsewhere. */
  readonly signal: AbortSignal;
  /** Starts the job's time-out again. It never rejects, and need not be awaited. */
  touch(): Promise<void>;
}
