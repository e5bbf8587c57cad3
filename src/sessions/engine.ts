import type { Access } from '../access/access.ts';
import type { Settings } from '../config/settings.ts';
import { Connections } from '../connections/connections.ts';
import type { Client } from '../connections/session-port.ts';
import type { Sheddable } from '../connections/shedding.ts';
import { Core } from '../core/core.ts';
import type { Store } from '../journal/store.ts';
import { ADVISORIES, type Address } from '../names/address.ts';
import { GracePeriods } from '../presence/grace-periods.ts';
import { OnlineUsers } from '../presence/online-users.ts';
import { Presence } from '../presence/presence.ts';
import type { Clock } from '../runtime/clock.ts';
import { Counters } from '../runtime/counters.ts';
import { type StompError, shuttingDown, storeUnavailable } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { Memory } from '../runtime/memory.ts';
import type { SubscriberRow } from '../topics/subscriber-rows.ts';
import { type Topic, Topics } from '../topics/topics.ts';
import { Session } from './session.ts';
import { SleepingInboxes } from './sleeping-inboxes.ts';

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

/** The edges that are linked to an engine, as it sees them. */
export interface EdgesPort {
  /** Their connections that have a session here. */
  connections(): Iterable<Sheddable>;
  hasUser(name: string): boolean;
  /** Up to `most` from each. */
  subscribersOf(topic: Topic, most: number): Promise<SubscriberRow[]>;
  /** For a reload. */
  applyPolicies(): void;
  /** Ends their connections. Once this resolves they have given back what they held, and the store may close. */
  close(): Promise<void>;
  /** For when nothing more will be flushed. */
  closeAtOnce(): void;
}

/** The broker without its ports: the core, the topics and the connections of one opening of the store. */
export class Engine {
  readonly connections: Connections<Session>;
  /** Resolves when the store fails. By then every connection has been told and closed. */
  readonly failed: Promise<Error>;
  readonly presence: Presence;
  readonly onlineUsers: OnlineUsers;
  edges: EdgesPort | undefined = undefined;
  private readonly gracePeriods: GracePeriods;
  private readonly inboxes = new SleepingInboxes();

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
    const policyOf = (topic: Address) => core.policies.for(topic);
    const gracePeriods = new GracePeriods(clock, memory);
    const presence = new Presence({ bootId: core.bootId, clock, gracePeriods, policyOf });
    this.gracePeriods = gracePeriods;
    this.presence = presence;
    core.queues.onMade = (name) => this.inboxes.queueMade(name);
    this.onlineUsers = new OnlineUsers(core.advisories, gracePeriods, () => policyOf(ADVISORIES.offline).presenceGrace);
    this.connections = new Connections<Session>({
      idPrefix: `${core.bootId}-`,
      limits: settings.limits,
      access,
      clock,
      log,
      memory,
      counters,
      maxSockets,
      onlineUsers: {
        firstConnected: (user) => this.edges?.hasUser(user) || this.onlineUsers.firstConnected(user),
        lastDisconnected: (user, holder) =>
          this.edges?.hasUser(user) || this.onlineUsers.lastDisconnected(user, holder),
      },
      writeOrder: journal,
      isLeading: () => store.isHeld(),
      openSession: (client) => this.openSession(client),
      otherHolders: () => this.edges?.connections() ?? [],
    });
    this.failed = journal.failed.then((error) => {
      const refusal = storeUnavailable();
      this.stop(refusal);
      this.edges?.closeAtOnce();
      this.connections.closeAllAtOnce(refusal);
      return error;
    });
  }

  openSession(client: Client): Session {
    return new Session(client, this.core, this.topics, this.presence, this.inboxes);
  }

  reload(settings: Settings, access: Access): void {
    const { core } = this;
    core.memory.limitBytes = settings.limits.memoryBytes;
    core.reload(settings);
    this.topics.context.limits = settings.limits;
    this.connections.reload(settings.limits, access);
    this.edges?.applyPolicies();
    core.queues.wildcards.announceAll();
    this.presence.applyPolicies();
  }

  /** Finishes pending writes, sends their receipts, and closes every connection and the store. */
  async close(): Promise<void> {
    const refusal = shuttingDown();
    this.stop(refusal);
    this.connections.refuseAll(refusal);
    if (this.edges) await this.edges.close();
    await this.core.close();
    this.connections.output.stop();
  }

  private stop(refusal: StompError): void {
    this.core.stop(refusal);
    this.presence.stop();
    this.gracePeriods.stop();
  }
}
