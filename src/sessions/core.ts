import type { Access, Identity } from '../access/access.ts';
import { QuotaError } from '../access/quota-error.ts';
import type { Settings } from '../config/settings.ts';
import { Destinations } from '../core/core.ts';
import { readDraft } from '../core/messages/draft.ts';
import { Sender } from '../core/messages/sender.ts';
import type { Headers } from '../frames/frame.ts';
import { Journal } from '../journal/journal.ts';
import type { Store } from '../journal/store.ts';
import type { Clock } from '../runtime/clock.ts';
import { StompError, storeUnavailable } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { Memory } from '../runtime/memory.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { Link } from './link.ts';
import { Output } from './output.ts';
import type { QuotaAccount } from './quota-account.ts';
import { relief } from './relief.ts';
import { checkSchedule, writable } from './rights.ts';
import { Session } from './session.ts';
import { Users } from './users.ts';

export interface CoreOptions {
  store: Store;
  settings: Settings;
  access: Access;
  clock: Clock;
  random: () => number;
  log: Log;
  /** How many clients' sockets the limit on open files allows. */
  maxSockets?: number | undefined;
}

/** The broker without its ports: all that runs on one opening of the store. */
export class Core {
  readonly sessions = new Set<Session>();
  /** Those that have yet to log in, the oldest first. */
  readonly strangers = new Set<Session>();
  readonly users: Users;
  readonly store: Store;
  readonly clock: Clock;
  readonly log: Log;
  readonly refusals = new RefusalLog(this);
  readonly memory: Memory;
  readonly output: Output;
  readonly destinations: Destinations;
  /** Resolves when the store fails. By then every connection has been told and closed. */
  readonly failed: Promise<Error>;
  /** Differs from start to start, and begins every id. */
  readonly bootId: string;
  settings: Settings;
  access: Access;
  private readonly maxSockets: number;
  private lastSession = 0;
  private refusal: StompError | undefined;

  /** Closes the store if it rejects. */
  static async open(options: CoreOptions): Promise<Core> {
    let core: Core | undefined;
    try {
      core = new Core(options, await Journal.open(options.store, options.clock, options.log));
      await core.destinations.start();
      return core;
    } catch (error) {
      await (core ?? options.store).close();
      throw error;
    }
  }

  private constructor(
    { store, settings, access, clock, random, log, maxSockets = Infinity }: CoreOptions,
    readonly journal: Journal,
  ) {
    this.maxSockets = maxSockets;
    this.store = store;
    this.settings = settings;
    this.access = access;
    this.clock = clock;
    this.log = log;
    this.bootId = journal.nextId().toString(36) + Math.floor((1 + random()) * 36 ** 7).toString(36);
    this.memory = new Memory(settings.limits.memoryBytes, relief(this));
    this.output = new Output(clock, () => store.isHeld());
    const { memory } = this;
    this.users = new Users(clock, memory);
    this.destinations = new Destinations({ journal, clock, random, log, memory, settings, brokerId: this.idOf(0) });
    this.failed = journal.failed.then((error) => {
      const refusal = storeUnavailable();
      this.stop(refusal);
      for (const session of this.sessions) session.closeAtOnce(refusal);
      return error;
    });
  }

  get mostConnections(): number {
    return Math.min(this.settings.limits.maxConnections, this.maxSockets);
  }

  accept(link: Link): Session {
    const session = new Session(this, link, this.idOf(++this.lastSession));
    const max = this.settings.limits.maxConnections;
    this.sessions.add(session);
    this.strangers.add(session);
    this.memory.connections++;
    if (this.refusal) {
      session.closeAtOnce(this.refusal);
    } else if (this.memory.connections > max) {
      const message = `The broker has all the connections that limits.maxConnections allows, ${max}. Try later or raise it.`;
      // The oldest makes way, or connections that never log in could keep everyone out.
      const [oldest = session] = this.strangers;
      oldest.closeAtOnce(new StompError('too-many-connections', message));
    }
    return session;
  }

  /** A SEND from someone with no connection. Resolves once it is on disk. */
  async publish(
    identity: Identity,
    account: QuotaAccount,
    destination: string,
    headers: Headers,
    body: Buffer,
  ): Promise<void> {
    const { destinations } = this;
    const sender = new Sender(this.idOf(0), identity.user, account);
    const addresses = writable(destination, identity, this.access);
    const draft = readDraft(addresses, headers, body, sender, destinations.context.now);
    checkSchedule(draft, identity, this.access);
    const keys = draft.idempotencyKey === undefined ? undefined : await destinations.idempotencyKeys.read([draft]);
    while (destinations.load > 1) await this.journal.room();
    if (this.refusal) throw this.refusal;
    destinations.router.commit([draft], [], keys);
    await this.journal.flushed();
  }

  /** Logs a refusal, and counts it if it is for a quota. */
  noteRefusal(error: StompError, reason: string, remoteAddress: string, details: object): void {
    if (error instanceof QuotaError) this.users.exceeded[error.field]++;
    this.refusals.note(reason, remoteAddress, { code: error.code, ...details });
  }

  reload(settings: Settings, access: Access): void {
    this.settings = settings;
    this.access = access;
    this.memory.limitBytes = settings.limits.memoryBytes;
    this.destinations.reload(settings);
    for (const session of this.sessions) {
      session.login?.recheck();
      for (const { sources } of session.subscriptions.byId.values()) sources.leaveUnmatched();
    }
    this.destinations.queues.announceAll();
  }

  /** Finishes pending writes, sends their receipts, and closes every connection and the store. */
  async close(): Promise<void> {
    const refusal = new StompError('shutting-down', 'The broker is shutting down. Connect again shortly.');
    this.stop(refusal);
    for (const session of this.sessions) session.refuse(refusal);
    await this.journal.close();
    this.output.stop();
  }

  private stop(refusal: StompError): void {
    this.refusal ??= refusal;
    this.destinations.stop();
  }

  private idOf(session: number): string {
    return `${this.bootId}-${session.toString(36)}`;
  }
}
