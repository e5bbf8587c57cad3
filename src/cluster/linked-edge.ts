import type { Duplex } from 'node:stream';
import type { Access } from '../access/access.ts';
import { ANSWER_WITHIN_MS } from '../access/authorizer.ts';
import { AuthorizerUnavailable, authorizationUnavailable } from '../access/authorizer-call.ts';
import { accessByRules } from '../access/create-access.ts';
import type { Authorize, AuthorizeAnswer, QuotaEntry } from '../config/settings.ts';
import type { ConnectionContext } from '../connections/context.ts';
import type { Client } from '../connections/session-port.ts';
import type { Sheddable } from '../connections/shedding.ts';
import { User } from '../connections/users.ts';
import { type StompError, shuttingDown, storeUnavailable } from '../runtime/errors.ts';
import type { Engine } from '../sessions/engine.ts';
import type { Session } from '../sessions/session.ts';
import type { SubscriberRow } from '../topics/subscriber-rows.ts';
import type { Topic } from '../topics/topics.ts';
import type { Backlog } from './backlog.ts';
import { Questions, type SubscribersQuestion } from './questions.ts';
import { FAREWELLS, LEAST_WINDOW_BYTES, NO_CHANNEL, TO_EDGE, TO_LEADER } from './record-kinds.ts';
import { BadRecord, type StreamRecord, wellFormed } from './records.ts';
import { TopicRelay } from './relay.ts';
import { readSubscription } from './relayed-subscription.ts';
import { RemoteConnection, type RemoteContext } from './remote-connection.ts';
import { RemoteUsers } from './remote-users.ts';
import { EdgeRules, Opening } from './shapes.ts';
import { mostBacklogBytes, Stream } from './stream.ts';

const ANSWER_MS = 10_000;
const LISTING_MS = 2000;
// How long a closing leader waits to learn which `ack:auto` messages were written. The others return as redelivered.
const LAST_OUTCOMES_MS = 1000;

export interface LinkOptions {
  /** It ends with the leader's process, so its clients are told `shutting-down` rather than `store-unavailable`. */
  readonly isWorker: boolean;
  /** The edge is dropped after this much silence. Both ends need the same. */
  readonly silenceMs?: number | undefined;
}

export type LeadingEngine = Pick<
  Engine,
  'core' | 'topics' | 'connections' | 'presence' | 'onlineUsers' | 'openSession'
>;

/** One edge, as the leader has it: its stream, its rules, its topics, its users and its connections' sessions. */
export class LinkedEdge implements RemoteContext, Sheddable {
  /** Resolves with the reason once the stream has ended, and all that the edge held has been given back. */
  readonly closed: Promise<Error>;
  readonly shared: ConnectionContext;
  readonly stream: Stream;
  readonly topicRelay: TopicRelay;
  readonly users: RemoteUsers;
  /** When memory is full, what waits in its stream is ranked as if one service held it. */
  readonly account = { user: new User(undefined), isVisitor: false };
  windowBytes = LEAST_WINDOW_BYTES.output;
  /** By channel. */
  readonly connections = new Map<number, RemoteConnection>();
  private readonly byId = new Map<string, RemoteConnection>();
  private readonly questions: Questions;
  private rules: Access | undefined = undefined;
  /** What each session is told, once the leader has stopped. */
  private refusal: StompError | undefined = undefined;

  /** `id` begins the ids of its connections. */
  constructor(
    id: string,
    socket: Duplex,
    private readonly options: LinkOptions,
    private readonly engine: LeadingEngine,
    private readonly backlog: Backlog,
    isAtAnEdge: (user: string) => boolean,
  ) {
    const { context, output } = engine.connections;
    this.shared = context;
    this.stream = new Stream({
      socket,
      clock: context.clock,
      output,
      silenceMs: options.silenceMs,
      backlog,
      mostBacklogBytes: () => mostBacklogBytes(context.limits),
      receive: (record) => this.receive(record),
    });
    this.topicRelay = new TopicRelay(id, this.stream, engine.topics);
    this.users = new RemoteUsers(context.users, engine.onlineUsers, isAtAnEdge);
    this.questions = new Questions(this.stream, context.clock);
    this.stream.write(TO_EDGE.welcome).text(`${id}_`);
    this.closed = this.stream.ended.then((reason) => this.release().then(() => reason));
  }

  get heldBytes(): number {
    return this.backlog.behindBytes;
  }

  get access(): Access {
    if (this.rules) return this.rules;
    throw new BadRecord('A session was opened before the rules had come.');
  }

  /** Puts a question to the edge's `answer`. Both are JSON. */
  ask(question: unknown): Promise<unknown> {
    return this.questions.ask('broker', question, ANSWER_MS);
  }

  /** None if the edge is too slow to answer. */
  async subscribersOf(topic: Topic, most: number): Promise<SubscriberRow[]> {
    if (!this.topicRelay.has(topic)) return [];
    const question: SubscribersQuestion = { name: topic.address.full, most };
    return (await this.questions.ask('subscribers', question, LISTING_MS).catch(() => [])) as SubscriberRow[];
  }

  drop(reason: string): void {
    this.stream.cut(new Error(reason));
  }

  shed(): void {
    this.drop('The edge is too slow: limits.memoryBytes is used up, and most of that waits for it.');
  }

  /** Undefined for a connection that only listens to topics, or has sent nothing yet. */
  sessionOf(connectionId: string): Session | undefined {
    const connection = this.byId.get(connectionId);
    return connection?.isOpen ? connection.session : undefined;
  }

  openSession(client: Client): Session {
    return this.engine.openSession(client);
  }

  forget(connection: RemoteConnection): void {
    this.connections.delete(connection.channel);
    if (this.byId.get(connection.id) === connection) this.byId.delete(connection.id);
  }

  /** For a reload of the leader. */
  applyPolicies(): void {
    for (const { session } of this.connections.values()) session.applyPolicies();
    for (const { address } of this.topicRelay.topics) {
      if (this.engine.presence.isTracked(address)) this.stream.write(TO_EDGE.unpack).text(address.full);
    }
  }

  /** Ends each session, and then the stream, after the receipts that they are owed. */
  async close(): Promise<void> {
    const refusal = this.options.isWorker ? shuttingDown() : storeUnavailable();
    this.refusal = refusal;
    for (const connection of this.connections.values()) connection.refuse(refusal);
    const isRecalling = [...this.connections.values()].some(({ link }) => link.isRecalling);
    if (isRecalling && this.engine.connections.output.isAllowed())
      await this.questions.ask('sync', null, LAST_OUTCOMES_MS).catch(() => {});
    for (const { link } of this.connections.values()) link.abandon();
    this.shared.writeOrder.afterFlush(() => this.sayFarewell(refusal));
  }

  closeAtOnce(): void {
    this.sayFarewell(storeUnavailable());
  }

  /** An edge may have had very many clients, so this is spread over turns of the event loop. */
  private async release(): Promise<void> {
    const inSteps = async <Item>(items: Iterable<Item>, end: (item: Item) => void): Promise<void> => {
      for (const item of items) {
        await this.shared.endings.wait();
        end(item);
      }
    };
    await inSteps(this.connections.values(), (connection) => connection.abandon());
    await inSteps(this.users.names, (name) => this.users.delete(name));
    await inSteps(this.topicRelay.topics, (topic) => this.topicRelay.leave(topic));
  }

  private sayFarewell(refusal: StompError): void {
    this.stream.write(TO_EDGE.farewell).byte(FAREWELLS.indexOf(refusal.code as (typeof FAREWELLS)[number]));
    this.stream.close(new Error('This broker no longer leads.'));
  }

  private receive(record: StreamRecord): void {
    if (record.kind === TO_LEADER.open) this.open(record);
    // The edge may have written more on a channel before it learnt of its close.
    else if (record.channel !== NO_CHANNEL) this.connections.get(record.channel)?.receive(record);
    else if (record.kind === TO_LEADER.online) this.users.add(record.text());
    else if (record.kind === TO_LEADER.offline) this.users.delete(record.text());
    else if (record.kind === TO_LEADER.unsubscribed) this.unsubscribe(record);
    else if (record.kind === TO_LEADER.window) this.setWindow(record.number());
    else if (record.kind === TO_LEADER.answer) this.questions.receiveAnswer(record);
    else if (record.kind === TO_LEADER.rules) this.setRules(record.json());
    else throw new BadRecord(`A record has the unknown kind ${record.kind}.`);
  }

  private open(record: StreamRecord): void {
    const { channel } = record;
    const json = record.json();
    const opening = wellFormed(() => Opening.parse(json));
    const subscriptions: ReturnType<typeof readSubscription>[] = [];
    while (record.unreadBytes > 0) subscriptions.push(readSubscription(record));
    const hasDistinctIds = new Set(subscriptions.map(({ id }) => id)).size === subscriptions.length;
    if (channel === NO_CHANNEL || this.connections.has(channel) || !hasDistinctIds)
      throw new BadRecord('A channel or a subscription was opened twice.');
    const connection = new RemoteConnection(this, channel, opening);
    this.connections.set(channel, connection);
    this.byId.set(connection.id, connection);
    connection.unpack(subscriptions);
    if (this.refusal) connection.refuse(this.refusal);
  }

  private unsubscribe(record: StreamRecord): void {
    const [hasName, name] = [record.flag(), record.text()];
    while (record.unreadBytes > 0) {
      this.topicRelay.delete(record.text());
      if (hasName) this.users.countPacked(name, -1);
    }
  }

  private setWindow(bytes: number): void {
    this.windowBytes = Math.max(LEAST_WINDOW_BYTES.output, bytes);
    // This limits what all sessions together send before the edge can say that its memory is filling.
    this.stream.congestedBytes = 2 * this.windowBytes;
  }

  private setRules(json: unknown): void {
    const running = this.rules?.authorizer?.application.url;
    this.rules = wellFormed(() => {
      const given = EdgeRules.parse(json);
      if (!given) return accessByRules(undefined, this.shared.clock);
      const url = running && !given.authorize?.isNew ? running : this.newAuthorizer();
      const authorize = given.authorize && { match: given.authorize.match, url };
      const quotas = given.quotas as QuotaEntry[];
      return accessByRules({ rules: given.rules, quotas, authorize }, this.shared.clock, this.rules);
    });
  }

  /** The edge makes the call, since the application's address, secret or function is its own. */
  private newAuthorizer(): Authorize {
    return async (question) => {
      const answer = await this.questions.ask('authorize', question, 2 * ANSWER_WITHIN_MS).catch(() => {
        throw authorizationUnavailable('could not be reached');
      });
      if (typeof answer === 'string') throw new AuthorizerUnavailable(answer);
      return answer as AuthorizeAnswer;
    };
  }
}
