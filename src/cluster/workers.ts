import { type ChildProcess, fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { BrokerIdentity } from '../admin/processes.ts';
import type { Authorize, Settings } from '../config/settings.ts';
import type { Alarm } from '../runtime/clock.ts';
import { waitAtMost } from '../runtime/concurrency.ts';
import { OperatorError } from '../runtime/errors.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import type { Certificate, Certificates, ListenerName } from '../transports/certificates.ts';
import type { Protocol } from '../transports/port-listener.ts';
import type { Peer } from './hello.ts';
import { Lent, type ParentCalls, type WorkerCalls, WorkerChannel, type WorkerConfig } from './worker-channel.ts';
import { LentPort } from './worker-ports.ts';

// The built script, whether this file is run from src/ or from dist/.
const SCRIPT = fileURLToPath(new URL('../../dist/worker.js', import.meta.url));
const REPLACE_AFTER_MS = { first: 100, longest: 5000 };
// A worker that ends sooner than this has not really started, so the waits before the next go on growing.
const STEADY_AFTER_MS = 10_000;
const PING_EVERY_MS = 1000;
// Counted in pings and not in time, so that a parent which was itself frozen blames no worker.
const MOST_UNANSWERED_PINGS = 30;
/** A frozen worker keeps the ports open, and would hold up a takeover or a stop. */
const LET_GO_WITHIN_MS = 5000;
const LINK_WITHIN_MS = 2000;

interface Worker {
  readonly process: ChildProcess;
  readonly channel: WorkerChannel<WorkerCalls>;
  readonly ended: Promise<void>;
  isServing: boolean;
  unansweredPings: number;
}

type Parent = Pick<BrokerView, 'settings' | 'clock' | 'log'> & {
  readonly identity: BrokerIdentity;
  readonly certificates: Certificates;
};

/** A broker's workers. It keeps their number up, and tells each what config to use and which leader to follow. */
export class Workers {
  private readonly running = new Set<Worker>();
  private readonly ports: Partial<Record<ListenerName, LentPort>> = {};
  private readonly alarms = new Set<Alarm>();
  private leader: Peer | undefined;
  private authorize: { call: Authorize; version: number } | undefined;
  private onAllServing = (): void => {};
  private isStopping = false;

  constructor(
    private readonly parent: Parent,
    /** Where they reach their parent. */
    readonly socket: { path: string },
  ) {}

  get isAnyServing(): boolean {
    return [...this.running].some(({ isServing }) => isServing);
  }

  readonly createPort = (protocol: Protocol, host: string, port: number, certificate?: Certificate): LentPort => {
    const lent = new LentPort(protocol, host, port, certificate);
    this.ports[protocol.name] = lent;
    return lent;
  };

  async start(): Promise<void> {
    const starts = Array.from({ length: this.parent.settings.workers }, () => this.spawn(REPLACE_AFTER_MS.first));
    await Promise.all(starts).catch(({ message }: Error) => {
      throw new OperatorError(`A worker could not start: ${message}.`);
    });
    this.keepPinging();
  }

  /** Resolves once all are serving, or have had time enough. */
  follow(leader: Peer): Promise<void> {
    this.leader = leader;
    void this.tellAll(({ channel }) => channel.call('follow', leader));
    const allServing = new Promise<void>((resolve) => {
      this.onAllServing = resolve;
    });
    return waitAtMost(this.parent.clock, LINK_WITHIN_MS, allServing);
  }

  /** Resolves once none has a client port open. */
  unfollow(): Promise<unknown> {
    this.leader = undefined;
    return this.tellAll(({ channel }) => channel.call('follow', undefined), LET_GO_WITHIN_MS);
  }

  reload(): Promise<unknown> {
    const config = this.config();
    // One that cannot take the new config must not go on with the old rules. Its replacement starts with the new.
    return this.tellAll(({ channel, process }) => channel.call('reload', config).catch(() => process.kill('SIGKILL')));
  }

  postponeCloses(): Promise<unknown> {
    this.isStopping = true;
    return this.tellAll(({ channel }) => channel.call('postponeCloses'), LET_GO_WITHIN_MS);
  }

  /** Resolves once all have ended. */
  async stop(drainMs: number): Promise<void> {
    this.isStopping = true;
    for (const alarm of this.alarms) alarm.cancel();
    await this.tellAll(({ channel, ended }) => {
      channel.call('stop', drainMs).catch(() => {});
      return ended;
    }, drainMs + LET_GO_WITHIN_MS);
  }

  /** Kills each that takes longer than `withinMs`. A call fails only if its worker has ended, which is handled there. */
  private tellAll(tell: (worker: Worker) => Promise<unknown>, withinMs?: number): Promise<unknown> {
    return Promise.all(
      Array.from(this.running, async (worker) => {
        const alarm = withinMs ? this.parent.clock.after(withinMs, () => this.kill(worker)) : undefined;
        await tell(worker).catch(() => worker.ended);
        alarm?.cancel();
      }),
    );
  }

  /** Resolves once the worker has taken its config. `replaceAfterMs` applies if it ends soon. */
  private spawn(replaceAfterMs: number): Promise<void> {
    const { clock, log, identity } = this.parent;
    const startedAt = clock.uptime();
    // The parent's flags, such as --inspect or --input-type, are for its own program. NODE_OPTIONS reaches both.
    const child = fork(SCRIPT, {
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const ending = new Promise<string>((resolve) => {
      child.on('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
      // A process that could not be made has no exit.
      child.on('error', ({ message }) => child.pid === undefined && resolve(message));
    });
    const ended = ending.then((reason) => {
      this.running.delete(worker);
      if (this.isStopping) return;
      log.error({ worker: child.pid, reason }, 'a worker ended, and will be replaced');
      const waitMs = clock.uptime() - startedAt > STEADY_AFTER_MS ? REPLACE_AFTER_MS.first : replaceAfterMs;
      this.after(waitMs, () => this.spawn(Math.min(2 * waitMs, REPLACE_AFTER_MS.longest)).catch(() => {}));
    });
    const channel = new WorkerChannel<WorkerCalls>(
      child,
      this.callsFrom(() => worker),
    );
    const worker: Worker = { process: child, channel, ended, isServing: false, unansweredPings: 0 };
    this.running.add(worker);
    const started = channel.call('start', this.config(), identity, this.socket).catch((error: Error) => {
      child.kill('SIGKILL');
      throw error;
    });
    if (this.leader) channel.call('follow', this.leader).catch(() => {});
    return Promise.race([started, ending.then((reason) => Promise.reject(new Error(reason)))]);
  }

  private callsFrom(caller: () => Worker): ParentCalls {
    return {
      log: async (level, fields, message) =>
        this.parent.log[level]({ ...fields, worker: caller().process.pid }, message),
      setServing: async (isServing) => {
        caller().isServing = isServing;
        if ([...this.running].every((worker) => worker.isServing)) this.onAllServing();
      },
      borrowSocket: async (name, index) => {
        const handle = this.ports[name]?.handleAt(index);
        return handle && new Lent(handle);
      },
      authorize: async (question) => (this.authorize as { call: Authorize }).call(question),
    };
  }

  private config(): WorkerConfig {
    const { settings, certificates } = this.parent;
    const { auth } = settings;
    const call = auth?.authorize?.url;
    if (!auth?.authorize || typeof call !== 'function') return { settings, certificates, authorizeVersion: undefined };
    if (this.authorize?.call !== call) this.authorize = { call, version: (this.authorize?.version ?? 0) + 1 };
    const plain: Settings = { ...settings, auth: { ...auth, authorize: { ...auth.authorize, url: '' } } };
    return { settings: plain, certificates, authorizeVersion: this.authorize.version };
  }

  private keepPinging(): void {
    for (const worker of this.running) {
      if (worker.unansweredPings++ === MOST_UNANSWERED_PINGS) this.kill(worker);
      worker.channel.call('ping').then(
        () => {
          worker.unansweredPings = 0;
        },
        () => {},
      );
    }
    this.after(PING_EVERY_MS, () => this.keepPinging());
  }

  private kill({ process }: Worker): void {
    this.parent.log.error({ worker: process.pid }, 'a worker does not answer, and is killed');
    process.kill('SIGKILL');
  }

  /** Runs `task` unless the workers are stopping by then. */
  private after(ms: number, task: () => unknown): void {
    if (this.isStopping) return;
    const alarm = this.parent.clock.after(ms, () => {
      this.alarms.delete(alarm);
      if (!this.isStopping) task();
    });
    this.alarms.add(alarm);
  }
}
