import type { Access } from '../access/access.ts';
import type { Settings } from '../config/settings.ts';
import { Connections } from '../connections/connections.ts';
import { Core } from '../core/core.ts';
import type { Store } from '../journal/store.ts';
import type { Clock } from '../runtime/clock.ts';
import { Counters } from '../runtime/counters.ts';
import { StompError, storeUnavailable } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { Memory } from '../runtime/memory.ts';
import { Topics } from '../topics/topics.ts';
import { Session } from './session.ts';

export interface EngineOptions {
  store: Store;
  settings: Settings;
  access: Access;
  clock: Clock;
  random: () => number;
  log: Log;
  /** How many clients' sockets the limit on open files allows. */
  maxSockets?: number | undefined;
}

/** The broker without its ports: the core, the topics and the connections of one opening of the store. */
export class Engine {
  readonly connections: Connections<Session>;
  /** Resolves when the store fails. By then every connection has been told and closed. */
  readonly failed: Promise<Error>;

  /** Closes the store if it rejects. */
  static async open(options: EngineOptions): Promise<Engine> {
    const { settings, clock } = options;
    let engine: Engine | undefined;
    const memory = new Memory(settings.limits.memoryBytes, () => engine?.connections.onMemoryFull());
    const counters = new Counters();
    const topics = new Topics({ limits: settings.limits, counters, now: () => clock.now() });
    engine = new Engine(options, await Core.open({ ...options, memory, counters, topics }), topics);
    return engine;
  }

  private constructor(
    { store, settings, access, clock, log, maxSockets = Infinity }: EngineOptions,
    readonly core: Core,
    readonly topics: Topics,
  ) {
    const { memory, counters, journal } = core;
    this.connections = new Connections({
      idPrefix: core.bootId,
      limits: settings.limits,
      access,
      clock,
      log,
      memory,
      counters,
      maxSockets,
      writeOrder: journal,
      isLeading: () => store.isHeld(),
      openSession: (client) => new Session(client, core, topics),
    });
    this.failed = journal.failed.then((error) => {
      const refusal = storeUnavailable();
      core.stop(refusal);
      this.connections.closeAllAtOnce(refusal);
      return error;
    });
  }

  reload(settings: Settings, access: Access): void {
    const { core } = this;
    core.memory.limitBytes = settings.limits.memoryBytes;
    core.reload(settings);
    this.topics.context.limits = settings.limits;
    this.connections.reload(settings.limits, access);
    core.queues.wildcards.announceAll();
  }

  /** Finishes pending writes, sends their receipts, and closes every connection and the store. */
  async close(): Promise<void> {
    const refusal = new StompError('shutting-down', 'The broker is shutting down. Connect again shortly.');
    this.core.stop(refusal);
    this.connections.refuseAll(refusal);
    await this.core.close();
    this.connections.output.stop();
  }
}
