import type { Duplex } from 'node:stream';
import type { Access } from '../access/access.ts';
import { ANSWER_WITHIN_MS } from '../access/authorizer.ts';
import { authorizationUnavailable, callAuthorizer } from '../access/authorizer-call.ts';
import type { AuthorizeQuestion, Settings } from '../config/settings.ts';
import { Connections } from '../connections/connections.ts';
import type { ConnectionContext } from '../connections/context.ts';
import { mostUnsentBytes } from '../connections/link.ts';
import { Output } from '../connections/output.ts';
import type { Clock } from '../runtime/clock.ts';
import { waitAtMost } from '../runtime/concurrency.ts';
import { Counters } from '../runtime/counters.ts';
import { type StompError, shuttingDown, storeUnavailable } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { Memory } from '../runtime/memory.ts';
import { Slabs } from '../runtime/slabs.ts';
import { firstRowsOf } from '../topics/subscriber-rows.ts';
import { Topics } from '../topics/topics.ts';
import { Backlog } from './backlog.ts';
import { EdgeFanOut } from './edge-fan-out.ts';
import { type EdgeContext, EdgeSession, type RelayedSubscription } from './edge-session.ts';
import { type Answerers, answerQuestion, type SubscribersQuestion } from './questions.ts';
import { FAREWELLS, NO_CHANNEL, TO_EDGE, TO_LEADER } from './record-kinds.ts';
import { BadRecord, type StreamRecord } from './records.ts';
import { readPublication } from './relayed-message.ts';
import type { EdgeRules } from './shapes.ts';
import { mostBacklogBytes, Stream } from './stream.ts';

// How long a closing edge waits for the leader to confirm what its clients have sent.
const LAST_RECEIPTS_MS = 5000;
const MOST_CHANNEL = 2 ** 32 - 1;

export interface EdgeOptions {
  /** Connected to the leader, and authenticated. */
  stream: Duplex;
  settings: Settings;
  access: Access;
  clock: Clock;
  log: Log;
  /** How many clients' sockets the limit on open files allows. */
  maxSockets?: number | undefined;
  /** The leader counts as lost after this much silence. Both ends need the same. */
  silenceMs?: number | undefined;
  /** Answers what the leader's `ask` asks. Both are JSON. */
  answer?: ((question: unknown) => unknown) | undefined;
}

/** A broker without a store, for as long as one stream to the leader lasts. It has clients' connections and their topics. */
export class Edge implements EdgeContext {
  readonly connections: Connections<EdgeSession>;
  /** Resolves when the stream has ended. By then every connection has been told and closed. */
  readonly failed: Promise<Error>;
  readonly shared: ConnectionContext;
  readonly output: Output;
  readonly topics: Topics;
  readonly slabs = new Slabs();
  private readonly sessions = new Map<number, EdgeSession>();
  private readonly answerers: Answerers;
  private windowBytes = 0;
  private bytesSinceYield = 0;
  private lastChannel = NO_CHANNEL;
  private readonly fanOut: EdgeFanOut;
  private onLastChannel: (() => void) | undefined = undefined;

  /** Rejects, with the stream ended, unless the leader takes this edge. */
  static open(options: EdgeOptions): Promise<Edge> {
    const { clock, silenceMs, settings } = options;
    return new Promise((resolve, reject) => {
      let edge: Edge | undefined;
      const memory = new Memory(settings.limits.memoryBytes, () => edge?.connections.onMemoryFull());
      const stream: Stream = new Stream({
        socket: options.stream,
        clock,
        output: new Output(clock, () => true),
        silenceMs,
        backlog: new Backlog(memory),
        mostBacklogBytes: () => mostBacklogBytes(edge?.shared.limits ?? settings.limits),
        receive: (record) => {
          if (edge) return edge.receive(record);
          if (record.kind !== TO_EDGE.welcome) throw new BadRecord('The leader did not begin with a welcome.');
          edge = new Edge(options, stream, memory, record.text());
          resolve(edge);
        },
        endOfRecords: () => edge?.fanOut.finish(),
      });
      void stream.ended.then(reject);
    });
  }

  private constructor(
    { settings, access, clock, log, maxSockets = Infinity, answer }: EdgeOptions,
    readonly stream: Stream,
    memory: Memory,
    idPrefix: string,
  ) {
    const { limits } = settings;
    const counters = new Counters();
    this.topics = new Topics({ limits, counters, now: () => clock.now() });
    this.fanOut = new EdgeFanOut(this.topics, stream);
    this.connections = new Connections<EdgeSession>({
      idPrefix,
      limits,
      access,
      clock,
      log,
      memory,
      counters,
      maxSockets,
      onlineUsers: {
        firstConnected: (user) => void stream.write(TO_LEADER.online).text(user),
        lastDisconnected: (user) => void stream.write(TO_LEADER.offline).text(user),
      },
      // A connection with no session at the leader has nothing to wait for.
      writeOrder: { afterFlush: (task) => task(), inOrder: (task) => task() },
      // All that an edge sends has left the leader while that was sure of its lease.
      isLeading: () => true,
      openSession: (client) => new EdgeSession(client, this),
    });
    this.shared = this.connections.context;
    this.output = this.connections.output;
    this.answerers = {
      sync: () => null,
      authorize: (question) => this.authorize(question as AuthorizeQuestion),
      subscribers: (question) => {
        const { name, most } = question as SubscribersQuestion;
        return firstRowsOf(this.topics.byName.get(name), most);
      },
      broker: (question) => answer?.(question),
    };
    this.sendRules(settings, access, true);
    this.updateWindow();
    this.failed = stream.ended.then((reason) => {
      this.closeAllAtOnce(storeUnavailable());
      return reason;
    });
  }

  reload(settings: Settings, access: Access): void {
    const { limits } = settings;
    this.sendRules(settings, access, access.authorizer !== this.shared.access.authorizer);
    this.shared.memory.limitBytes = limits.memoryBytes;
    this.topics.context.limits = limits;
    this.connections.reload(limits, access);
    this.updateWindow();
  }

  /** Ends every connection after the receipts that it is owed, and then the stream. */
  async close(): Promise<void> {
    const refusal = shuttingDown();
    this.connections.refuseAll(refusal);
    if (this.sessions.size > 0) {
      const allClosed = new Promise<void>((resolve) => {
        this.onLastChannel = resolve;
      });
      await waitAtMost(this.shared.clock, LAST_RECEIPTS_MS, allClosed);
    }
    this.closeAllAtOnce(refusal);
    this.stream.close(new Error('This edge has closed.'));
    await this.failed;
  }

  updateWindow(): void {
    // In powers of two, so that it seldom changes.
    const bytes = 2 ** Math.floor(Math.log2(mostUnsentBytes(this.shared)));
    if (bytes !== this.windowBytes) this.stream.write(TO_LEADER.window).number(bytes);
    this.windowBytes = bytes;
  }

  addChannel(session: EdgeSession): number {
    do this.lastChannel = (this.lastChannel % MOST_CHANNEL) + 1;
    while (this.sessions.has(this.lastChannel));
    this.sessions.set(this.lastChannel, session);
    return this.lastChannel;
  }

  removeChannel(number: number): void {
    this.sessions.delete(number);
    if (this.sessions.size === 0) this.onLastChannel?.();
  }

  private closeAllAtOnce(refusal: StompError): void {
    // The leader returns what was unwritten to its queues, so it is not written now.
    for (const session of this.sessions.values()) session.abandonWrites();
    this.connections.closeAllAtOnce(refusal);
    for (const number of this.sessions.keys()) this.removeChannel(number);
  }

  private receive(record: StreamRecord): void {
    if (record.channel === NO_CHANNEL && record.kind === TO_EDGE.publication) {
      this.fanOut.add(readPublication(record, this.slabs));
      return;
    }
    this.fanOut.finish();
    // The leader may have written more on a channel before it learnt that the session was packed.
    if (record.channel !== NO_CHANNEL) this.receiveForSession(record);
    else if (record.kind === TO_EDGE.question) answerQuestion(record, this.stream, this.answerers);
    else if (record.kind === TO_EDGE.unpack) this.unpackSubscribersOf(record.text());
    else if (record.kind === TO_EDGE.farewell) this.receiveFarewell(record);
    else throw new BadRecord(`A record has the unknown kind ${record.kind}.`);
  }

  private receiveForSession(record: StreamRecord): void {
    this.bytesSinceYield += record.unreadBytes;
    this.sessions.get(record.channel)?.receive(record);
    if (this.bytesSinceYield < 2 * this.windowBytes) return;
    // The leader must learn of a filling memory before all the sessions have used their windows.
    this.bytesSinceYield = 0;
    this.updateWindow();
    this.stream.yieldTurn();
  }

  private unpackSubscribersOf(name: string): void {
    for (const subscriber of this.topics.byName.get(name)?.subscribers ?? [])
      (subscriber as RelayedSubscription).session.unpack();
  }

  private receiveFarewell(record: StreamRecord): void {
    const code = record.oneOf(FAREWELLS);
    this.stream.cut(new Error('The leader has stopped.'));
    this.closeAllAtOnce(code === 'shutting-down' ? shuttingDown() : storeUnavailable());
  }

  private sendRules({ auth }: Settings, { authorizer }: Access, isNewAuthorizer: boolean): void {
    const authorize = authorizer && { match: auth?.authorize?.match ?? [], isNew: isNewAuthorizer };
    const rules: EdgeRules = auth ? { rules: auth.rules, quotas: auth.quotas, authorize } : null;
    this.stream.write(TO_LEADER.rules).json(rules);
  }

  /** Gives the answer, or the message of the refusal if there is none. The leader limits and remembers the calls. */
  private async authorize(question: AuthorizeQuestion): Promise<unknown> {
    const { access, clock } = this.shared;
    if (!access.authorizer) return authorizationUnavailable('is no longer configured').message;
    const tooLate = new AbortController();
    const alarm = clock.after(ANSWER_WITHIN_MS, () => tooLate.abort());
    return callAuthorizer(access.authorizer.application, question, tooLate.signal)
      .catch(({ message }: StompError) => message)
      .finally(() => alarm.cancel());
  }
}
