import { setTimeout as sleep } from 'node:timers/promises';
import type { Access } from '../access/access.ts';
import type { BrokerIdentity } from '../admin/processes.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import { processSocketBudget } from '../transports/socket-budget.ts';
import { Edge } from './edge.ts';
import { dial, type Peer } from './hello.ts';
import { ProcessReporter } from './process-reporter.ts';

const RETRY_MS = { first: 25, longest: 500 };

/** A leader to link to. `id` is the same for as long as it leads. */
export interface Followed {
  id: string;
  findContact(): Promise<Peer>;
}

export interface FollowerOptions {
  broker: Pick<BrokerView, 'settings' | 'clock' | 'log'> & {
    readonly access: Access;
    readonly identity: BrokerIdentity;
  };
  isWorker: boolean;
  /** Serves until the edge fails or the process stops, and closes the edge. */
  serve(edge: Edge, leader: Peer): Promise<void>;
  /** Not called twice in a row with the same message. */
  failed(error: Error): void;
}

/** Keeps a process linked to the leader as an edge, and links again whenever the link ends. */
export class Follower {
  private leader: Followed | undefined;
  /** Ends the present try, or the link that it made. */
  private attempt = new AbortController();
  private link: { hasAuth: boolean; isToParent: boolean } | undefined;
  private running: Promise<void> | undefined;

  constructor(private readonly options: FollowerOptions) {}

  /** A link to an earlier leader is cut at once, since that one may be frozen. */
  follow(leader: Followed): void {
    if (leader.id === this.leader?.id) return;
    this.leader = leader;
    this.attempt.abort(new Error('another broker leads now'));
    this.running ??= this.run();
  }

  /** Cuts the link, and resolves once its edge is closed. */
  async stop(): Promise<void> {
    this.attempt.abort(new Error('this broker is taking over, or stopping'));
    await this.finish();
  }

  /** Makes no new link, and resolves once the present one has been served to its end. */
  async finish(): Promise<void> {
    this.leader = undefined;
    if (!this.link) this.attempt.abort();
    await this.running;
  }

  /** After a reload. Brokers with and without `auth` never link, so the leader must be asked again. */
  checkAuth(): void {
    const { link } = this;
    if (link && !link.isToParent && link.hasAuth !== this.hasAuth)
      this.attempt.abort(new Error('a reload has added or removed auth'));
  }

  private get hasAuth(): boolean {
    return this.options.broker.settings.auth !== undefined;
  }

  private async run(): Promise<void> {
    let lastFailure: string | undefined;
    for (let waitMs = RETRY_MS.first; this.leader; ) {
      this.attempt = new AbortController();
      const { signal } = this.attempt;
      try {
        await this.linkAndServe(this.leader, signal);
        lastFailure = undefined;
        waitMs = RETRY_MS.first;
      } catch (error) {
        const { message } = error as Error;
        if (!signal.aborted && message !== lastFailure) this.options.failed(error as Error);
        lastFailure = signal.aborted ? undefined : message;
      }
      if (this.leader) await sleep(waitMs, undefined, { signal }).catch(() => {});
      waitMs = signal.aborted ? RETRY_MS.first : Math.min(2 * waitMs, RETRY_MS.longest);
    }
    this.running = undefined;
  }

  private async linkAndServe(leader: Followed, signal: AbortSignal): Promise<void> {
    const { broker, isWorker, serve } = this.options;
    const { clock, log, identity } = broker;
    const peer = await leader.findContact();
    const { hasAuth } = this;
    const workerPid = isWorker ? process.pid : undefined;
    const [stream, { silenceMs, key }] = await dial(
      peer,
      { purpose: 'stream', broker: identity, workerPid, hasAuth },
      signal,
    );
    const { settings, access } = broker;
    const opening: Promise<Edge> = Edge.open({
      stream,
      settings,
      access,
      clock,
      log,
      maxSockets: processSocketBudget().maxLogins,
      silenceMs,
      answer: async (question) => reporter.answer(await opening, question),
    });
    const reporter = new ProcessReporter(broker, isWorker);
    // Another leader may come that has this version, so a mismatch is no reason to give up a start.
    const edge = await opening.catch(({ message }: Error) => Promise.reject(new Error(message)));
    this.link = { hasAuth, isToParent: 'path' in peer };
    try {
      if (broker.access !== access) edge.reload(broker.settings, broker.access);
      this.checkAuth();
      await serve(edge, key === undefined ? peer : { ...peer, key });
    } finally {
      this.link = undefined;
    }
  }
}
