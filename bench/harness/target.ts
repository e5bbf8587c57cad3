import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '../stomp/connection.ts';
import type { Headers } from '../stomp/frame.ts';
import type { Endpoint } from '../stomp/wire.ts';
import { type Figures, secondsFor } from './report.ts';
import { totalUsageOf, type Usage, usageOf } from './usage.ts';

/** A broker to load, ours or another. */
export interface Target extends Endpoint {
  /** Its process, if its CPU time and memory are to be reported. */
  pid?: number;
  workerPids?: number[];
  connectHeaders?: Headers;
  /** Added to each SEND and each SUBSCRIBE of a flow, over the flow's own. */
  sendHeaders?: Headers;
  subscribeHeaders?: Headers;
}

// Enough to keep a broker busy, and few enough for its listen backlog.
const DIALS_AT_ONCE = 200;

/** Calls `work` with each number below `count`, with at most `atOnce` calls under way. */
export async function times<Result>(
  count: number,
  work: (index: number) => Promise<Result>,
  atOnce = DIALS_AT_ONCE,
): Promise<Result[]> {
  const results: Result[] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  };
  await Promise.all(Array.from({ length: Math.min(count, atOnce) }, lane));
  return results;
}

/** Waits until `remaining` is 0, or has stood still for `patienceMs`. */
export async function untilNone(remaining: () => number, patienceMs: number): Promise<void> {
  let [last, movedAt] = [remaining(), performance.now()];
  for (;;) {
    const left = remaining();
    if (left !== last) [last, movedAt] = [left, performance.now()];
    if (left <= 0 || performance.now() - movedAt > patienceMs) return;
    await sleep(2);
  }
}

/** The connections that one run has to a target. */
export class Clients {
  /** The first reason for which a connection ended by itself. */
  failure: Error | undefined;
  private readonly open = new Set<Connection>();

  constructor(readonly target: Target) {}

  async connect(headers: Headers = {}): Promise<Connection> {
    const connection = await Connection.open(this.target, { ...this.target.connectHeaders, ...headers });
    this.open.add(connection);
    void connection.ended.then((reason) => {
      this.open.delete(connection);
      this.failure ??= reason;
    });
    return connection;
  }

  dropAll(): void {
    for (const connection of this.open) connection.drop();
  }

  usage(): Usage | undefined {
    return this.target.pid ? usageOf(this.target.pid) : undefined;
  }

  /** Times `work`, which resolves with how many of `unit` it did, and gives their rate and the broker's CPU time. */
  async rateOf(unit: string, work: () => Promise<number>): Promise<Figures> {
    const { workerPids = [] } = this.target;
    const [before, workersBefore] = [this.usage(), totalUsageOf(workerPids)];
    let count = 0;
    const seconds = await secondsFor(async () => {
      count = await work();
    });
    const after = this.usage();
    const cpu = before && after && ((after.cpuMs - before.cpuMs) * 1000) / count;
    const workersCpu = ((totalUsageOf(workerPids).cpuMs - workersBefore.cpuMs) * 1000) / count;
    return {
      [`${unit}/s`]: count / seconds,
      [`µs CPU/${unit}`]: cpu,
      [`µs workers' CPU/${unit}`]: workerPids.length > 0 ? workersCpu : undefined,
    };
  }

  /** As `untilNone`, but rejects if a connection fails. */
  until(remaining: () => number, patienceMs = 20_000): Promise<void> {
    return untilNone(() => {
      if (this.failure) throw this.failure;
      return remaining();
    }, patienceMs);
  }
}
