import { parseAddress } from '../names/address.ts';
import type { Alarm } from '../runtime/clock.ts';
import { LinkError } from './awaited-link.ts';
import type { Problem } from './broker-link.ts';
import { addressOf, type Side } from './endpoint.ts';
import { Route, type RouteCounts, type RouteOptions } from './route.ts';
import { type ScheduleCounts, ScheduleMover } from './schedules.ts';
import { Subscription } from './subscription.ts';

export interface BridgeOptions extends RouteOptions {
  destinations: readonly string[];
  /** Starts the names of its durable subscriptions. */
  name?: string | undefined;
  /** Added to each SUBSCRIBE. */
  headers: readonly [string, string][];
  untilEmpty: boolean;
  /** Whether to move ActiveMQ's schedules first. */
  scheduled: boolean;
  /** How long the first connections may take. Later ones are tried for ever. */
  connectTimeoutMs: number;
  onProgress(moved: number, held: number): void;
  /** Takes a line for the operator. */
  onRemark(line: string): void;
}

export type Ending =
  { kind: 'empty' | 'stopped' } | { kind: 'unreachable' | 'denied' | 'failed' | 'partial'; message: string };

export interface Summary {
  ending: Ending;
  destinations: (RouteCounts & { destination: string })[];
  schedules: ScheduleCounts | undefined;
}

const EMPTY_AFTER_MS = 3000;
/** How long a stop waits for the target's receipts, and then again for those of the DISCONNECTs. */
const STOP_WAIT_MS = 4000;
/** How often a problem that lasts is reported again. */
const REMINDER_MS = 60_000;
/** How soon after one problem the next is reported. A queue that is nearly full refuses many times a second. */
const QUIET_MS = 5000;

/** Hoofbeat's codes for what no retry cures. */
const DENIED_CODES = new Set(['login-failed', 'token-expired', 'forbidden']);
const MISTAKE_CODE = /^(bad-|missing-|unsupported-|selector-)/;
/** Other brokers have no codes, so their messages are matched instead. */
const DENIED_TEXT = /password|not authori[sz]ed|access.refused|security|permission/i;
const MISTAKE_TEXT = /selector|invalid destination|unknown destination|not.found/i;

/** What is known of one route's link to one broker. */
interface Health {
  hasConnected: boolean;
  problem?: Problem;
  reportedAt: number;
  /** A problem has been reported, and its end has not. */
  isReportedDown: boolean;
}

/** Runs a route for each destination, tells the operator of their problems, and decides when they end. */
export class Bridge {
  private readonly routes = new Map<Route, Record<Side, Health>>();
  private readonly ended: Promise<Ending>;
  private end: (ending: Ending) => void = () => {};
  private onChange: () => void = () => {};
  private changedAt = 0;
  private idleAlarm: Alarm | undefined;
  private mover: ScheduleMover | undefined;
  private isEnding = false;

  constructor(private readonly options: BridgeOptions) {
    this.ended = new Promise((resolve) => {
      this.end = (ending) => {
        this.isEnding = true;
        resolve(ending);
      };
    });
    // Bridges of one topic to two targets must not share a subscription.
    const name = options.name ?? `bridge-to-${addressOf(options.to).replaceAll(':', '-')}`;
    for (const destination of options.destinations) this.addRoute(new Subscription(destination, name, options.headers));
  }

  /** Resolves once it has ended and left both brokers. */
  async run(): Promise<Summary> {
    const { clock, connectTimeoutMs, untilEmpty } = this.options;
    const routes = [...this.routes.keys()];
    if (this.options.scheduled) await this.moveSchedules();
    if (this.isEnding) return this.summaryOf(await this.ended);
    const deadline = clock.after(connectTimeoutMs, () => this.checkConnected());
    for (const route of routes) route.start();
    if (untilEmpty) this.watchForEmpty(EMPTY_AFTER_MS);
    let ending = await this.ended;
    deadline.cancel();
    this.idleAlarm?.cancel();
    for (const route of routes) route.stopTaking();
    await this.waitUntil(() => !routes.some((route) => route.awaitsReceipts), STOP_WAIT_MS);
    const confirmations = await Promise.all(routes.map((route) => route.close(STOP_WAIT_MS)));
    if (ending.kind === 'empty' && routes.some(({ counts }, at) => counts.moved > 0 && !confirmations[at])) {
      ending = { kind: 'partial', message: 'The source did not confirm the last ACKs. Run the bridge again.' };
    }
    return this.summaryOf(ending);
  }

  stop(): void {
    this.end({ kind: 'stopped' });
    this.mover?.stop();
  }

  private async moveSchedules(): Promise<void> {
    const patterns = Array.from(this.routes.keys(), ({ subscription }) => parseAddress(subscription.name));
    this.mover = new ScheduleMover(patterns, this.options);
    try {
      await this.mover.run();
    } catch (error) {
      if (!(error instanceof LinkError)) throw error;
      const subject = `Schedules ${error.side} ${this.options[error.side].url.host}`;
      const message = `${subject}: ${error.message}`;
      this.end(endingFor(error.problem, subject, error.side) ?? { kind: 'failed', message });
    }
  }

  private summaryOf(ending: Ending): Summary {
    const destinations = Array.from(this.routes.keys(), ({ subscription: { destination }, counts }) => ({
      destination,
      ...counts,
    }));
    return { ending, destinations, schedules: this.mover?.counts };
  }

  private addRoute(subscription: Subscription): void {
    const fresh = (): Health => ({ hasConnected: false, reportedAt: -Infinity, isReportedDown: false });
    const health = { from: fresh(), to: fresh() };
    const subject = (side: Side): string => this.subjectOf(subscription, side);
    const route = new Route(subscription, this.options, {
      changed: () => this.changed(),
      connected: (side) => {
        health[side].hasConnected = true;
        // A target that refused a message takes the login all the same. Only a receipt shows that it has recovered.
        if (side === 'from' || !health.to.problem?.isRefusal) this.recovered(health[side], subject(side));
      },
      delivered: () => health.to.problem && this.recovered(health.to, subject('to')),
      interrupted: (side, problem) => this.interrupted(health[side], subject(side), side, problem),
      failed: (message) => this.end({ kind: 'failed', message: `${subject('from')}: ${message}` }),
    });
    this.routes.set(route, health);
  }

  private subjectOf({ destination }: Subscription, side: Side): string {
    return `${destination} ${side} ${this.options[side].url.host}`;
  }

  private changed(): void {
    let [moved, held] = [0, 0];
    for (const route of this.routes.keys()) {
      moved += route.counts.moved;
      held += route.heldCount;
    }
    this.changedAt = this.options.clock.uptime();
    this.options.onProgress(moved, held);
    this.onChange();
  }

  private interrupted(health: Health, subject: string, side: Side, problem: Problem): void {
    health.problem = problem;
    // Once a broker has been reached, whatever goes wrong may be put right while the bridge waits.
    const ending = health.hasConnected ? undefined : endingFor(problem, subject, side);
    if (ending) this.end(ending);
    if (this.isEnding) return;
    const now = this.options.clock.uptime();
    if (now - health.reportedAt < (health.isReportedDown ? REMINDER_MS : QUIET_MS)) return;
    health.reportedAt = now;
    health.isReportedDown = true;
    this.options.onRemark(`${subject}: Paused, and trying again. ${problem.message}`);
  }

  private recovered(health: Health, subject: string): void {
    if (health.isReportedDown) this.options.onRemark(`${subject}: Resumed.`);
    health.isReportedDown = false;
    health.problem = undefined;
  }

  private checkConnected(): void {
    for (const [{ subscription }, health] of this.routes) {
      const side = (['from', 'to'] as const).find((each) => !health[each].hasConnected);
      if (!side) continue;
      const cause = health[side].problem?.message ?? 'No answer came.';
      const message = `${this.subjectOf(subscription, side)}: Gave up after ${this.options.connectTimeoutMs} ms. ${cause}`;
      this.end({ kind: 'unreachable', message });
    }
  }

  private watchForEmpty(waitMs: number): void {
    const { clock } = this.options;
    this.idleAlarm = clock.after(waitMs, () => {
      const leftMs = this.changedAt + EMPTY_AFTER_MS - clock.uptime();
      if (leftMs > 0) this.watchForEmpty(leftMs);
      else if ([...this.routes.keys()].every((route) => route.isIdle)) this.end({ kind: 'empty' });
      else this.watchForEmpty(EMPTY_AFTER_MS);
    });
  }

  private waitUntil(isDone: () => boolean, timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const timeout = this.options.clock.after(timeoutMs, resolve);
      this.onChange = () => {
        if (!isDone()) return;
        timeout.cancel();
        resolve();
      };
      this.onChange();
    });
  }
}

/** Undefined if a later try may succeed. */
function endingFor({ message: cause, isRefusal, code }: Problem, subject: string, side: Side): Ending | undefined {
  const message = `${subject}: ${cause}`;
  if (!isRefusal) {
    const cure = `Check the host's name, or give its certificate authority with --${side}-ca.`;
    return /certificate/i.test(cause) ? { kind: 'unreachable', message: `${message}. ${cure}` } : undefined;
  }
  if (code ? DENIED_CODES.has(code) : DENIED_TEXT.test(cause)) return { kind: 'denied', message };
  return (code ? MISTAKE_CODE.test(code) : MISTAKE_TEXT.test(cause)) ? { kind: 'failed', message } : undefined;
}
