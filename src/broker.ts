import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Access } from './access/access.ts';
import { Admin } from './admin/admin.ts';
import type { AdminBrokerView, BrokerUrls } from './admin/context.ts';
import type { Settings } from './config/settings.ts';
import { type Configuration, prepare, reloadable } from './configuration.ts';
import type { Acceptor } from './connections/connections.ts';
import { Drain } from './connections/drain.ts';
import { levelStore } from './journal/leveldb/level-store.ts';
import type { OpenStore } from './journal/store.ts';
import { type AttachTo, Ports } from './ports.ts';
import { systemClock } from './runtime/clock.ts';
import { Mutex } from './runtime/concurrency.ts';
import type { Log } from './runtime/log.ts';
import { Engine } from './sessions/engine.ts';
import type { BrokerState } from './transports/broker-view.ts';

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

/** Keeps an engine running on the store, and the client ports open for just as long as one is. */
export class RunningBroker implements AdminBrokerView {
  state: BrokerState = 'starting';
  engine: Engine | undefined;
  readonly clock = systemClock;
  private readonly admin: Admin;
  private readonly ports: Ports;
  private readonly stopping = new AbortController();
  private running: Promise<void> = Promise.resolve();
  private readonly reloading = new Mutex();
  private closing: Promise<void> | undefined;

  private constructor(
    private configuration: Configuration,
    private readonly openStore: OpenStore,
    readonly log: Log,
    attachTo: AttachTo | undefined,
  ) {
    this.admin = new Admin(this);
    this.ports = new Ports(this, { certificates: configuration.certificates, routes: this.admin.answer, attachTo });
  }

  /** Resolves once the broker is serving or standing by. If it rejects, nothing is left open. */
  static async start(settings: Settings, { log, attachTo, signal, openStore }: StartOptions): Promise<RunningBroker> {
    const configuration = await prepare(settings, systemClock);
    const broker = new RunningBroker(configuration, openStore ?? (await storeOf(settings, log)), log, attachTo);
    const giveUp = (): void => broker.stopping.abort(signal?.reason);
    signal?.addEventListener('abort', giveUp);
    try {
      signal?.throwIfAborted();
      await broker.ports.openHttp();
      await new Promise<void>((started, failed) => {
        broker.running = broker.run(started).catch(failed);
      });
      return broker;
    } catch (error) {
      await broker.ports.close();
      broker.admin.close();
      throw error;
    } finally {
      signal?.removeEventListener('abort', giveUp);
    }
  }

  get connections(): Acceptor | undefined {
    return this.state === 'stopping' ? undefined : this.engine?.connections;
  }

  get settings(): Settings {
    return this.configuration.settings;
  }

  get access(): Access {
    return this.configuration.access;
  }

  get urls(): BrokerUrls {
    return this.ports.urls;
  }

  /** Applies all that can change while running, or nothing if it rejects. Resolves with the changes that cannot. */
  reload(wanted: Settings): Promise<string[]> {
    return this.reloading.run(async () => {
      const { settings, needRestart } = reloadable(this.settings, wanted);
      this.configuration = await prepare(settings, this.clock, this.configuration);
      this.ports.useCertificates(this.configuration.certificates);
      this.engine?.reload(settings, this.access);
      this.log.info({}, 'reloaded');
      if (needRestart.length > 0) this.log.warn({ settings: needRestart }, 'these changes need a restart');
      return needRestart;
    });
  }

  close(): Promise<void> {
    this.closing ??= this.stop();
    return this.closing;
  }

  private async stop(): Promise<void> {
    this.state = 'stopping';
    this.stopping.abort();
    await this.running;
    await this.ports.close();
    this.admin.close();
    this.state = 'stopped';
    this.log.info({}, 'stopped');
  }

  /** Rejects only if the first start fails. From then on it tries again, whatever goes wrong, until it is stopped. */
  private async run(started: () => void): Promise<void> {
    const { signal } = this.stopping;
    for (let waitMs = FIRST_RETRY_MS; !signal.aborted; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
      const triedAt = this.clock.uptime();
      try {
        await this.serveWhileAble(started);
      } catch (error) {
        if (this.state === 'starting') throw error;
        if (signal.aborted) return;
        this.state = 'recovering';
        this.log.error({ reason: (error as Error).message }, 'cannot serve yet, and will try again');
      }
      if (this.clock.uptime() - triedAt > STEADY_AFTER_MS) waitMs = FIRST_RETRY_MS;
      await sleep(waitMs, undefined, { signal }).catch(() => {});
    }
    if (this.state === 'starting') signal.throwIfAborted();
  }

  private async serveWhileAble(started: () => void): Promise<void> {
    const { signal } = this.stopping;
    const store = await this.openStore(signal, (reason) => {
      if (signal.aborted) return;
      this.state = 'standby';
      this.log.info({ reason, http: this.urls.http }, 'standing by');
      started();
    });
    const { settings, access, clock, log } = this;
    const engine = await Engine.open({
      store,
      settings,
      access,
      clock,
      random: Math.random,
      log,
      maxSockets: this.ports.maxSockets,
    });
    const termEnded = new AbortController();
    try {
      signal.throwIfAborted();
      if (this.settings !== settings) engine.reload(this.settings, this.access);
      this.engine = engine;
      await this.ports.openToClients();
      signal.throwIfAborted();
      this.state = 'serving';
      const { http } = this.urls;
      log.info({ ...this.urls, ...(http && { demo: `${http}/demo/`, console: `${http}/console/` }) }, 'ready');
      started();

      const failure = await Promise.race([engine.failed, once(signal, 'abort', { signal: termEnded.signal })]);
      if (signal.aborted) return await this.drain(engine);
      this.state = 'recovering';
      log.error({ reason: (failure as Error).message }, 'stepping down until the store can be opened again');
    } finally {
      termEnded.abort();
      this.engine = undefined;
      this.ports.closeToClients();
      await engine
        .close()
        .catch((error: Error) => log.error({ reason: error.message }, 'the store did not close cleanly'));
    }
  }

  private async drain(engine: Engine): Promise<void> {
    const { drainMs, store } = this.settings;
    if (drainMs > 0 && !store) await new Drain(engine.connections.all, this.clock).closeOver(drainMs);
  }
}

async function storeOf({ store, data }: Settings, log: Log): Promise<OpenStore> {
  if (!store) return levelStore(data, log);
  return (await import('./journal/postgres/postgres-store.ts')).postgresStore(store, log);
}
