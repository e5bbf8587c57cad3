import type { Socket } from 'node:net';
import type { Access } from '../access/access.ts';
import { HttpError } from '../admin/errors.ts';
import type { BrokerIdentity, EdgeProcess, ProcessStatus } from '../admin/processes.ts';
import type { Alarm } from '../runtime/clock.ts';
import { waitAtMost } from '../runtime/concurrency.ts';
import type { DropCause } from '../runtime/counters.ts';
import type { Engine } from '../sessions/engine.ts';
import type { Session } from '../sessions/session.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import { type StreamHello, writeLine } from './hello.ts';
import { Leader } from './leader.ts';
import type { LinkedEdge } from './linked-edge.ts';
import { digestsOf, type EdgeCounts, type StatusAnswer, type StatusQuestion } from './process-reporter.ts';

const REFRESH_EVERY_MS = 2000;
// One frozen edge must not hold up the console or a scrape.
const REFRESH_WITHIN_MS = 1000;
const SILENCE_MS = { least: 3000, withNoLease: 30_000 };
const AUTH_DIFFERS = 'only one of the two brokers has auth. Give both the same auth section';

type View = Pick<BrokerView, 'settings' | 'clock' | 'log'>;

/** The workers and the other brokers that are linked to a leader, for one term. */
export class LinkedProcesses {
  readonly all = new Set<LinkedProcess>();
  private readonly leader: Leader;
  private alarm: Alarm | undefined;

  constructor(
    private readonly broker: View,
    private readonly engine: Engine,
  ) {
    this.leader = new Leader(engine, broker.log);
    this.keepRefreshed();
  }

  /** Throws the reason if it may not link. Another broker is given `key`, for its further links. */
  admit(socket: Socket, hello: StreamHello, key: string | undefined): void {
    const { settings, log } = this.broker;
    // Only the leader's own workers come by its Unix socket, which has no address.
    const address = socket.remoteAddress;
    if (!this.mayLink(hello, address)) throw new Error(AUTH_DIFFERS);
    const silenceMs = settings.store ? Math.max(settings.store.leaseMs, SILENCE_MS.least) : SILENCE_MS.withNoLease;
    writeLine(socket, { silenceMs, key });
    const linked = this.leader.accept(socket, { isWorker: address === undefined, silenceMs });
    const edge = new LinkedProcess(this.broker, this.engine, linked, hello, address);
    const fields = { broker: hello.broker.name, worker: hello.workerPid, remoteAddress: address };
    const level = hello.workerPid === undefined ? 'info' : 'debug';
    this.all.add(edge);
    log[level](fields, 'an edge linked');
    void edge.refresh();
    void linked.stream.ended.then(({ message }) => {
      this.all.delete(edge);
      log[level]({ ...fields, reason: message }, "an edge's link ended");
    });
  }

  /** After a reload, which may have added `auth`. */
  checkAuth(): void {
    for (const { hello, address, linked } of this.all) if (!this.mayLink(hello, address)) linked.drop(AUTH_DIFFERS);
  }

  stop(): void {
    this.alarm?.cancel();
  }

  /** A worker is given each reload by its parent, a moment after the parent has it. */
  private mayLink({ hasAuth }: StreamHello, address: string | undefined): boolean {
    return address === undefined || hasAuth === (this.broker.settings.auth !== undefined);
  }

  private keepRefreshed(): void {
    for (const edge of this.all) void edge.refresh();
    this.alarm = this.broker.clock.after(REFRESH_EVERY_MS, () => this.keepRefreshed());
  }
}

class LinkedProcess implements EdgeProcess {
  status: ProcessStatus = { connections: 0, residentBytes: 0, configDiffers: [] };
  private counted: EdgeCounts = { delivered: 0, dropped: {}, exceeded: {} };

  constructor(
    private readonly leader: View,
    private readonly engine: Engine,
    readonly linked: LinkedEdge,
    readonly hello: StreamHello,
    readonly address: string | undefined,
  ) {}

  get broker(): BrokerIdentity {
    return this.hello.broker;
  }

  get workerPid(): number | undefined {
    return this.hello.workerPid;
  }

  get access(): Access {
    return this.linked.access;
  }

  get userNames(): Iterable<string> {
    return this.linked.users.names;
  }

  sessionOf(connectionId: string): Session | undefined {
    return this.linked.sessionOf(connectionId);
  }

  async ask<Answer>(question: object): Promise<Answer | undefined> {
    try {
      return (await this.linked.ask(question)) as Answer;
    } catch (error) {
      if (this.linked.stream.hasEnded) return undefined;
      const problem = `The broker on ${this.broker.name} did not answer (${(error as Error).message})`;
      throw new HttpError('not-serving', `${problem}. Try again shortly.`);
    }
  }

  refresh(): Promise<void> {
    const { settings, clock } = this.leader;
    const question: StatusQuestion = { kind: 'status', digests: digestsOf(settings) };
    const taken = this.linked.ask(question).then((answer) => this.take(answer as StatusAnswer));
    return waitAtMost(clock, REFRESH_WITHIN_MS, taken);
  }

  private take({ counts, ...status }: StatusAnswer): void {
    const settings = status.configDiffers;
    if (settings.length > 0 && settings.join() !== this.status.configDiffers.join()) {
      this.leader.log.warn({ broker: this.broker.name, settings }, "an edge's config differs from this leader's");
    }
    this.status = status;
    this.count(counts);
  }

  /** Adds what is new to the leader's counters, so that these do not fall when an edge leaves. */
  private count(counts: EdgeCounts): void {
    const { counters, users } = this.engine.connections.context;
    const { delivered, dropped, exceeded } = this.counted;
    this.counted = counts;
    counters.delivered += counts.delivered - delivered;
    for (const [cause, count] of Object.entries(counts.dropped) as [DropCause, number][]) {
      counters.drop(cause, count - (dropped[cause] ?? 0));
    }
    for (const field of Object.keys(users.exceeded) as (keyof typeof users.exceeded)[]) {
      users.exceeded[field] += (counts.exceeded[field] ?? 0) - (exceeded[field] ?? 0);
    }
  }
}
