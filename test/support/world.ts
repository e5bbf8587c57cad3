import { once } from 'node:events';
import { createServer } from 'node:http';
import type { Socket } from 'node:net';
import { expect, vi } from 'vitest';
import { type ClientOptions, WebSocket } from 'ws';
import { createAccess } from '../../src/access/create-access.ts';
import { Edge } from '../../src/cluster/edge.ts';
import { Leader } from '../../src/cluster/leader.ts';
import type { Config } from '../../src/config/config.ts';
import { withDefaults } from '../../src/config/defaults.ts';
import type { Settings } from '../../src/config/settings.ts';
import type { Store } from '../../src/journal/store.ts';
import { Engine } from '../../src/sessions/engine.ts';
import { acceptTcp } from '../../src/transports/tcp.ts';
import { WebSocketUpgrades } from '../../src/transports/websocket-server.ts';
import { recordingLog } from '../broker/support.ts';
import {
  bodies,
  type Client,
  type Fields,
  type Patience,
  type Received,
  StreamClient,
  WebSocketClient,
} from './client.ts';
import { TestClock } from './clock.ts';
import { MemoryDisk } from './memory-store.ts';
import { type MemorySocket, socketPair } from './socket-pair.ts';

export const DLQ = '/queue/ActiveMQ.DLQ';
export const JOBS = '/queue/jobs';
export const NEWS = '/topic/news';
export const KIB = 1024;
export const MIB = 1024 * KIB;

/** With `auth`, the world's own connections log in as this user, whom the config must have. */
export const ADMIN = { name: 'admin', password: 'a long enough password', groups: ['admins'] };

/** With `backlog()`, a queue holds many times what fits in memory. */
export const LITTLE_MEMORY = { limits: { memoryBytes: MIB } };
export const backlog = () => numbered(3000, 4 * KIB);

/** The project `edge` runs the same tests with every client at an edge. */
export const IS_THROUGH_EDGE = process.env.HOOFBEAT_TEST_EDGE === 'true';

export type Peer = StreamClient<MemorySocket>;
export type Policy = Omit<NonNullable<Config['destinations']>[number], 'match'>;

/**
 * The real core on a test clock, a disk in memory and sockets in memory. Whatever waits for an answer first lets the
 * broker do all that it can without time passing, so an empty inbox after that means that nothing was sent.
 */
export class World {
  readonly clock = new TestClock();
  readonly disk = new MemoryDisk(this.clock);
  readonly log = recordingLog();
  readonly state = 'serving';
  random = evenlySpread();
  engine!: Engine;
  leader!: Leader;
  /** The one that takes the world's clients, if they do not go to the leader. */
  edge: Edge | undefined;
  store!: Store;
  private sockets: MemorySocket[] = [];

  private constructor(public settings: Settings) {}

  get core() {
    return this.engine.core;
  }

  get connections() {
    return (this.edge ?? this.engine).connections;
  }

  static async open(config: Config = {}): Promise<World> {
    const world = new World(withDefaults(config));
    await world.start();
    return world;
  }

  /** A world in which one policy holds for every destination. */
  static with(policy: Policy, config: Config = {}): Promise<World> {
    const destinations = ['/queue/>', '/topic/>', '/user/queue/>'].map((match) => ({ match, ...policy }));
    return World.open({ destinations, ...config });
  }

  /** Cuts the power, and starts again on what had reached the disk. */
  async crash(unflushed: 'forget' | 'keep' = 'forget', downMs = 0): Promise<void> {
    this.disk.crash(unflushed);
    for (const socket of this.sockets.splice(0))
      socket
        .removeAllListeners()
        .on('error', () => {})
        .destroy();
    this.clock.clear();
    await this.advance(downMs);
    await this.start();
  }

  /** Stops in good order, and starts again. */
  async restart(): Promise<void> {
    await this.finished(this.engine.close());
    await this.start();
  }

  async reload(config: Config): Promise<void> {
    this.settings = withDefaults(config);
    const access = await createAccess(this.settings, this.clock, this.connections.context.access);
    this.engine.reload(this.settings, access);
    this.edge?.reload(this.settings, access);
    await this.settle();
  }

  settle(): Promise<void> {
    return this.clock.settle();
  }

  advance(ms: number): Promise<void> {
    return this.clock.advance(ms);
  }

  /** Links a new edge to the leader. `wire` is the edge's end of their stream. */
  async addEdge({ config, isWorker = true, silenceMs, answer }: EdgeChoices = {}) {
    const { clock, log } = this;
    const settings = config ? withDefaults(config) : this.settings;
    const access = await createAccess(settings, clock);
    const { client: wire, server } = this.newPair();
    this.sockets.push(wire);
    const linked = this.leader.accept(server, { isWorker, silenceMs });
    const edge = await this.finished(Edge.open({ stream: wire, settings, access, clock, log, silenceMs, answer }));
    const connect = (fields: Fields = {}) => this.dial(edge).logIn(fields);
    return { edge, linked, wire, connect };
  }

  /** A TCP client that has yet to log in. */
  dial({ connections }: Pick<World, 'connections'> = this): Peer {
    const { client, server } = this.newPair();
    acceptTcp(connections, server, undefined, this.settings.tcp.autoSubscribeReplies);
    return new StreamClient(client, this.patience);
  }

  connect(fields: Fields = {}): Promise<Peer> {
    return this.dial().logIn(fields);
  }

  /** A WebSocket client that has yet to log in. `wire` is its end of the connection underneath. */
  async webSocket({ query = '', protocols = ['v12.stomp'], ...options }: WebSocketOptions = {}) {
    const { client: wire, server } = this.newPair();
    createServer()
      .on('upgrade', (request, socket, head) => new WebSocketUpgrades(this).handle(request, socket as Socket, head))
      .emit('connection', server);
    const socket = new WebSocket(`ws://localhost/${query}`, protocols, { ...options, createConnection: () => wire });
    const client = Object.assign(new WebSocketClient(socket, this.patience), { wire });
    await once(socket, 'open');
    return client;
  }

  /** A new connection with one subscription, which acknowledges one by one unless `fields` says otherwise. */
  async consumer(destination: string, fields: Fields = {}, login: Fields = {}): Promise<Peer> {
    const client = await this.connect(login);
    await client.subscribe(destination, { ack: 'client-individual', ...fields });
    return client;
  }

  /** Sends from a connection of its own, and waits for the receipt. */
  async send(destination: string, texts: string | string[], fields: Fields = {}): Promise<void> {
    const client = await this.visitor();
    await client.sendAll(destination, [texts].flat(), fields);
    await client.disconnect();
  }

  /** Consumes all that a queue has ready. */
  async drain(destination: string, fields: Fields = {}): Promise<Received[]> {
    const client = await this.visitor();
    await client.subscribe(destination, fields);
    await client.disconnect();
    return client.inbox;
  }

  /** The bodies of what waits in a queue, which stays there. */
  async waiting(destination: string): Promise<string[]> {
    return bodies(await this.drain(destination, { browser: true })).slice(0, -1);
  }

  /** The size of all that is on disk, once the broker has had time to tidy up. */
  async storedBytes(): Promise<number> {
    await this.advance(10_000);
    return [...this.disk.entries, ...this.disk.logged].reduce(
      (sum, [key, value]) => sum + key.length + value.length,
      0,
    );
  }

  private visitor(): Promise<Peer> {
    return this.connect(this.settings.auth && { login: ADMIN.name, passcode: ADMIN.password });
  }

  private newPair() {
    const pair = socketPair();
    this.sockets.push(pair.server);
    return pair;
  }

  private async start(): Promise<void> {
    const { settings, clock, log } = this;
    const access = await createAccess(settings, clock);
    const random = () => this.random();
    this.store = this.disk.open();
    this.engine = await this.finished(Engine.open({ store: this.store, settings, access, clock, random, log }));
    this.leader = new Leader(this.engine, log);
    if (IS_THROUGH_EDGE) this.edge = (await this.addEdge()).edge;
  }

  private async finished<Result>(work: Promise<Result>): Promise<Result> {
    await this.settle();
    return work;
  }

  private readonly patience: Patience = async (isDone) => {
    const isDoneOnceSettled = () => this.settle().then(isDone);
    if (await isDoneOnceSettled()) return;
    // Only the checking of a token takes real time, on another thread.
    if (!this.settings.auth?.jwt) throw new Error('The broker has nothing left to do.');
    await vi.waitUntil(isDoneOnceSettled, { timeout: 10_000, interval: 1 });
  };
}

/** Stands in for Math.random, and is the same in every run. */
function evenlySpread(): () => number {
  let draws = 0;
  return () => (++draws * Math.SQRT2) % 1;
}

type EdgeChoices = { config?: Config; isWorker?: boolean; silenceMs?: number; answer?: (question: unknown) => unknown };
type WebSocketOptions = ClientOptions & { query?: string; protocols?: string[] };

/** `count` bodies, each its own number, padded to `size`. */
export const numbered = (count: number, size = 0) => Array.from({ length: count }, (_, n) => String(n).padEnd(size));

/** Takes all that is in the inbox, and gives the bodies. */
export const taken = (client: { inbox: Received[] }) => bodies(client.inbox.splice(0));

/** Each message's body without its padding. */
export const labels = (messages: Received[]) => bodies(messages).map((body) => body.trimEnd());

export const valuesOf = (header: string, messages: Received[]) => messages.map(({ headers }) => headers[header]);

/** Acknowledges whatever comes until nothing more does, and gives all of it. */
export async function workThrough(worker: Client, fields: Fields = {}): Promise<Received[]> {
  const done: Received[] = [];
  for (await worker.sync(); worker.inbox.length > 0; await worker.sync()) {
    for (const message of worker.inbox.splice(0)) {
      worker.post('ACK', { id: message.headers.ack, ...fields });
      done.push(message);
    }
  }
  return done;
}

/** Each message as its body and its delivery count, with a star if it is marked as redelivered: `resize 2*`. */
export const attempts = (messages: Received[]) =>
  messages.map(
    ({ body, headers }) => `${body} ${headers.JMSXDeliveryCount}${headers.redelivered === 'true' ? '*' : ''}`,
  );

/** For `rejects.toMatchObject`: an ERROR with this code, whose message has these words. */
export const refused = (code: string, words = '') => ({ code, message: expect.stringContaining(words) });
