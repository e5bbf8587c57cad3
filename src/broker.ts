import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Access } from './access/access.ts';
import { Admin } from './admin/admin.ts';
import type { AdminBrokerView, BrokerUrls } from './admin/context.ts';
import { type EdgeProcess, type Forwarder, newBrokerIdentity } from './admin/processes.ts';
import type { Cluster } from './cluster/cluster.ts';
import type { Edge } from './cluster/edge.ts';
import type { Settings } from './config/settings.ts';
import { type Configuration, prepare, reloadable } from './configuration.ts';
import type { Acceptor } from './connections/connections.ts';
import { Drain } from './connections/drain.ts';
import { levelStore } from './journal/leveldb/level-store.ts';
import type { Announcer, OpenStore, Store } from './journal/store.ts';
import { type AttachTo, Ports } from './ports.ts';
import { systemClock } from './runtime/clock.ts';
import { Mutex } from './runtime/concurrency.ts';
import { OperatorError } from './runtime/errors.ts';
import type { Log } from './runtime/log.ts';
import { Engine } from './sessions/engine.ts';
import type { BrokerState } from './transports/broker-view.ts';
import type { Certificates } from './transports/certificates.ts';
import { processSocketBudget } from './transports/socket-budget.ts';

export interface StartOptions {
  log: Log;
  attachTo?: AttachTo;
  /** Gives up a start that is still under way. */
  signal?: AbortSignal;
  /** Stands in for the store that the settings name. */
  openStore?: OpenStore;
}

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;
// A store that fails again sooner than this has not really recovered, so the waits go on growing.
const STEADY_AFTER_MS = 30_000;

/** What serves this broker's clients: an engine if it leads, and an edge if another does. */
type Service = Engine | Edge;

/** Keeps a broker leading, or else linked to the one that does, and the client ports open for just as long as it is. */
export class RunningBroker implements AdminBrokerView {
  readonly clock = systemClock;
  readonly identity = newBrokerIdentity(systemClock.now());
  private phase: BrokerState = 'starting';
  private service: Service | undefined;
  /** Only with workers, or on a store that brokers share. */
  private cluster: Cluster | undefined;
  private ports!: Ports;
  private readonly admin: Admin;
  private readonly stopping = new AbortController();
  private started = (): void => {};
  private running: Promise<void> = Promise.resolve();
  private readonly reloading = new Mutex();
  private closing: Promise<void> | undefined;

  private constructor(
    private configuration: Configuration,
    private readonly openStore: OpenStore,
    readonly log: Log,
  ) {
    this.admin = new Admin(this);
  }

  /** Resolves once the broker is serving or standing by. If it rejects, nothing is left open. */
  static async start(settings: Settings, { log, attachTo, signal, openStore }: StartOptions): Promise<RunningBroker> {
    const configuration = await prepare(settings, systemClock);
    const broker = new RunningBroker(configuration, openStore ?? (await storeOf(settings, log)), log);
    const giveUp = (): void => broker.stopping.abort(signal?.reason);
    signal?.addEventListener('abort', giveUp);
    try {
      signal?.throwIfAborted();
      await broker.open(attachTo);
      await new Promise<void>((started, failed) => {
        broker.started = started;
        broker.running = broker.run().catch(failed);
      });
      return broker;
    } catch (error) {
      await broker.release();
      throw error;
    } finally {
      signal?.removeEventListener('abort', giveUp);
    }
  }

  get state(): BrokerState {
    // A broker with workers takes no clients itself.
    return this.phase === 'serving' && this.cluster?.workers?.isAnyServing === false ? 'recovering' : this.phase;
  }

  get engine(): Engine | undefined {
    return this.service instanceof Engine ? this.service : undefined;
  }

  get edges(): EdgeProcess[] {
    return this.cluster?.edges ?? [];
  }

  get leader(): Forwarder | undefined {
    return this.cluster?.leader;
  }

  get connections(): Acceptor | undefined {
    return this.phase === 'stopping' ? undefined : this.service?.connections;
  }

  get settings(): Settings {
    return this.configuration.settings;
  }

  get access(): Access {
    return this.configuration.access;
  }

  get certificates(): Certificates {
    return this.configuration.certificates;
  }

  get urls(): BrokerUrls {
    return this.ports.urls;
  }

  /**
   * Applies all that can change while running, or nothing if it rejects. Resolves with the changes that cannot.
   * `load` is called once the earlier reloads have ended, so that an older config never replaces a newer one.
   */
  reload(load: () => Promise<Settings>): Promise<string[]> {
    return this.reloading.run(async () => {
      const wanted = await load();
      const { settings, needRestart } = reloadable(this.settings, wanted);
      this.configuration = await prepare(settings, this.clock, this.configuration);
      this.ports.useCertificates(this.certificates);
      this.service?.reload(settings, this.access);
      await this.cluster?.reload();
      this.log.info({}, 'reloaded');
      if (needRestart.length > 0) this.log.warn({ settings: needRestart }, 'these changes need a restart');
      return needRestart;
    });
  }

  close(): Promise<void> {
    this.closing ??= this.stop();
    return this.closing;
  }

  private async open(attachTo: AttachTo | undefined): Promise<void> {
    const { settings, certificates } = this;
    const routes = this.admin.answer;
    if (settings.workers > 0 || settings.store) {
      const { Cluster } = await import('./cluster/cluster.ts');
      this.cluster = await Cluster.create({
        broker: this,
        routes,
        serveAsEdge: (edge) => this.serve(edge),
        cannotFollow: (error) => this.cannotFollow(error),
      });
    }
    const createClientPort = this.cluster?.workers?.createPort;
    this.ports = new Ports(this, { certificates, routes, attachTo, createClientPort });
    await this.ports.openHttp();
    await this.cluster?.startWorkers();
  }

  private async stop(): Promise<void> {
    this.phase = 'stopping';
    this.stopping.abort();
    await this.running;
    await this.release();
    this.phase = 'stopped';
    this.log.info({}, 'stopped');
  }

  private async release(): Promise<void> {
    await this.cluster?.close();
    // A start may fail before there are any.
    await this.ports?.close();
    this.admin.close();
  }

  /** Rejects only if the first start fails. From then on it tries again, whatever goes wrong, until it is stopped. */
  private async run(): Promise<void> {
    const { signal } = this.stopping;
    for (let waitMs = FIRST_RETRY_MS; !signal.aborted; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
      const triedAt = this.clock.uptime();
      try {
        await this.lead(await this.followUntilLeader());
      } catch (error) {
        if (this.phase === 'starting') throw error;
        if (signal.aborted) return;
        this.phase = 'recovering';
        this.log.error({ reason: (error as Error).message }, 'cannot serve yet, and will try again');
      }
      if (this.clock.uptime() - triedAt > STEADY_AFTER_MS) waitMs = FIRST_RETRY_MS;
      await sleep(waitMs, undefined, { signal }).catch(() => {});
    }
    if (this.phase === 'starting') signal.throwIfAborted();
  }

  /** Resolves once this broker has the store. Until then it is an edge whenever it can reach a leader. */
  private async followUntilLeader(): Promise<Store> {
    const { signal } = this.stopping;
    try {
      return await this.openStore(signal, (reason, term) => {
        if (term) this.cluster?.follow(term);
        // An edge that has lost only the database goes on serving.
        else if (!this.service) this.standBy(reason);
      });
    } finally {
      await this.cluster?.stopFollowing(signal.aborted);
    }
  }

  private cannotFollow(error: Error): void {
    // Such as a client port that is in use, which would have stopped a leader's start too.
    if (this.phase === 'starting' && error instanceof OperatorError) this.stopping.abort(error);
    else this.standBy(`it cannot serve as the leader's edge: ${error.message}`);
  }

  private standBy(reason: string): void {
    if (this.stopping.signal.aborted) return;
    this.phase = 'standby';
    this.log.info({ reason, http: this.urls.http }, 'standing by');
    this.started();
  }

  private async lead(store: Store): Promise<void> {
    const { settings, access, clock, log } = this;
    const maxSockets = processSocketBudget().maxLogins;
    const engine = await Engine.open({ store, settings, access, clock, random: Math.random, log, maxSockets });
    if (this.settings !== settings) engine.reload(this.settings, this.access);
    await this.serve(engine, store.announcer);
  }

  /** Serves until `service` fails or the broker stops, and closes it. */
  private async serve(service: Service, announcer?: Announcer): Promise<void> {
    const { cluster, log } = this;
    const { signal } = this.stopping;
    const isLeader = service instanceof Engine;
    const ended = new AbortController();
    let closing: Promise<void> | undefined;
    const close = (): Promise<void> => {
      this.service = undefined;
      cluster?.stopLeading();
      closing ??= service
        .close()
        .catch(({ message }: Error) => log.error({ reason: message }, 'the store did not close cleanly'));
      return closing;
    };
    try {
      signal.throwIfAborted();
      this.service = service;
      if (isLeader) await cluster?.lead(service, announcer, this.phase === 'starting');
      await this.ports.openToClients();
      await cluster?.linkWorkers();
      if (!signal.aborted) this.announceReady(isLeader);
      else if (this.phase === 'starting') throw signal.reason;

      const failure = signal.aborted || (await Promise.race([service.failed, once(signal, 'abort', ended)]));
      if (signal.aborted) return await this.drain(service, announcer && close);
      this.phase = isLeader ? 'recovering' : 'standby';
      const reason = (failure as Error).message;
      if (isLeader) log.error({ reason }, 'stepping down until the store can be opened again');
      else log.warn({ reason }, 'lost the link to the leader');
    } finally {
      ended.abort();
      this.ports.closeToClients();
      await Promise.all([cluster?.workers?.unfollow(), close()]);
    }
  }

  private announceReady(isLeader: boolean): void {
    const { http } = this.urls;
    const pages = http && { demo: `${http}/demo/`, console: `${http}/console/` };
    this.phase = 'serving';
    this.log.info({ role: isLeader ? 'leader' : 'edge', ...this.urls, ...pages }, 'ready');
    this.started();
  }

  /** With no one to hand over to, each connection is served until its turn comes. */
  private async drain({ connections }: Service, handOver: (() => Promise<void>) | undefined): Promise<void> {
    const { drainMs } = this.settings;
    const workers = this.cluster?.workers;
    const drain = new Drain(connections.all, this.clock);
    this.ports.closeToClients();
    if (handOver) {
      await workers?.postponeCloses();
      drain.postponeCloses();
      await handOver();
    }
    await Promise.all([drain.closeOver(drainMs), workers?.stop(drainMs)]);
  }
}

async function storeOf({ store, data }: Settings, log: Log): Promise<OpenStore> {
  if (!store) return levelStore(data, log);
  return (await import('./journal/postgres/postgres-store.ts')).postgresStore(store, log);
}
