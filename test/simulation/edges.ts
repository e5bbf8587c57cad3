import { Edge, type EdgeOptions } from '../../src/cluster/edge.ts';
import { Leader } from '../../src/cluster/leader.ts';
import type { LinkedEdge } from '../../src/cluster/linked-edge.ts';
import type { SessionLink } from '../../src/connections/link.ts';
import type { Engine } from '../../src/sessions/engine.ts';
import { acceptTcp } from '../../src/transports/tcp.ts';
import { type MemorySocket, socketPair } from '../support/socket-pair.ts';
import type { Received } from '../support/wire.ts';
import { type Moment, Violation } from './history.ts';
import { LONGEST_STALL_MS } from './plan.ts';
import { frameReader } from './stream.ts';
import { bytesOf, tap } from './tap.ts';
import type { World } from './world.ts';

/** What the leader and its edges share. They start and stop together, as a broker and its workers do. */
export type Process = Pick<EdgeOptions, 'settings' | 'access' | 'clock' | 'log'>;

/** A client, as its edge's taps see it. */
interface Listener {
  guard(check: () => void): void;
  hear(frame: Received, relayedAfter?: Moment): Received;
  progress(frame: Received, step: 'offeredAt' | 'writtenAt'): void;
  cut(): void;
}

/**
 * The frames of one connection between the leader and its edge. Each is heard when the leader commits to it, as a direct
 * client's is. The edge must pass them on in that order, and once it has left out a message it may send no other.
 */
class Transit {
  private readonly frames: { frame: Received; heardAt: Moment }[] = [];
  private passedAt: Moment;
  private hasGap = false;

  constructor(
    readonly listener: Listener,
    private readonly world: World,
  ) {
    this.passedAt = world.history.now();
  }

  tapLeader(link: SessionLink): void {
    const [send, close] = [link.send.bind(link), link.close.bind(link)];
    const read = frameReader((frame) => {
      this.listener.hear(frame);
      this.frames.push({ frame, heardAt: this.world.history.now() });
    });
    link.send = (head, payload, tracked) => {
      this.listener.guard(() => read(bytesOf(head, payload)));
      send(head, payload, tracked);
    };
    link.close = (lastFrame) => {
      if (lastFrame) this.listener.guard(() => read(bytesOf(lastFrame)));
      close(lastFrame);
    };
  }

  /** For each frame that the edge gives its socket. */
  arrive(given: Received): Received {
    const at = this.frames.findIndex(({ frame }) => frame.head === given.head && frame.bytes.equals(given.bytes));
    const passed = this.frames.splice(0, at + 1);
    const last = passed.pop();
    if (passed.some(({ frame }) => frame.command !== 'MESSAGE')) throw new Violation('order', `${given.head} overtook`);
    this.hasGap ||= passed.length > 0;
    if (this.hasGap && given.command === 'MESSAGE') throw new Violation('lost', `a gap came before ${given.head}`);
    if (!last) return this.listener.hear(given, this.passedAt);
    this.passedAt = last.heardAt;
    return last.frame;
  }
}

/** One edge, for as long as its stream lasts. */
class SimulatedEdge {
  isStalled = false;
  private readonly transits = new Map<string, Transit>();

  constructor(
    readonly name: string,
    readonly edge: Edge,
    readonly linked: LinkedEdge,
    readonly wire: MemorySocket,
    private readonly world: World,
    private readonly own: (socket: MemorySocket) => void,
  ) {
    const openSession = linked.openSession.bind(linked);
    linked.openSession = (client) => {
      this.transits.get(client.id)?.tapLeader(client.link);
      return openSession(client);
    };
  }

  accept(socket: MemorySocket, listener: Listener): void {
    const { connections } = this.edge;
    this.own(socket);
    acceptTcp(connections, socket);
    const { id, link } = [...connections.all].at(-1);
    const transit = new Transit(listener, this.world);
    this.transits.set(id, transit);
    tap(link, socket, listener.guard, (frame) => transit.arrive(frame), listener.progress);
  }

  cut(): void {
    this.world.history.note(this.name, 'is cut off');
    for (const { listener } of this.transits.values()) listener.cut();
    this.wire.drop();
  }

  /** Stops one way of the stream, or both, for a time. */
  stall(): void {
    const { random, clock, history } = this.world;
    const { wire } = this;
    const ends = random.pick([[wire], [wire.peer], [wire, wire.peer]]);
    const ms = random.between(1, LONGEST_STALL_MS);
    history.note(this.name, `stalls ${ends.map((end) => (end === wire ? 'in' : 'out')).join(' and ')} for ${ms} ms`);
    this.isStalled = true;
    for (const end of ends) end.stall();
    clock.after(ms, () => {
      this.isStalled = false;
      for (const end of ends) end.unstall();
    });
  }
}

/** The edges of one start of the broker, and what goes wrong with their streams. */
export class Edges {
  private readonly leader: Leader;
  private readonly all: SimulatedEdge[] = [];

  /** `own` is given each socket that must close when the process ends. */
  constructor(
    private readonly world: World,
    private readonly engine: Engine,
    private readonly process: Process,
    private readonly own: (socket: MemorySocket) => void,
  ) {
    this.leader = new Leader(engine, process.log);
  }

  async linkAll(): Promise<void> {
    const { world } = this;
    while (this.all.length < world.plan.edges) {
      // A stream that holds so little is slow: each write waits for the other end to read.
      const { client: wire, server } = socketPair(world.random.pick([256, 65_536]));
      for (const socket of [wire, server]) this.own(socket);
      const linked = this.leader.accept(server, { isWorker: true });
      const edge = await world.until('linking', Edge.open({ ...this.process, stream: wire }));
      this.all.push(new SimulatedEdge(world.name('edge'), edge, linked, wire, world, this.own));
    }
  }

  /** Where a new client goes. Undefined is the leader itself. */
  pick(): SimulatedEdge | undefined {
    const { random } = this.world;
    const linked = this.all.filter(({ edge }) => !edge.stream.hasEnded);
    return linked.length > 0 && random.chance(0.8) ? random.pick(linked) : undefined;
  }

  async misfortune(): Promise<void> {
    const { plan, random } = this.world;
    const edge = random.pick(this.all);
    if (!edge.isStalled && plan.uses('stalled stream', 0.05)) edge.stall();
    if (!plan.uses('cut stream', 0.015)) return;
    edge.cut();
    this.all.splice(this.all.indexOf(edge), 1);
    await this.linkAll();
  }

  /** For when every client has gone. */
  checkNothingIsLeft(): void {
    for (const { name, edge, linked } of this.all) {
      const left = {
        bytes: edge.shared.memory.usedBytes,
        connections: edge.connections.all.size,
        sessions: linked.connections.size,
        topics: edge.topics.byName.size + this.engine.topics.byName.size,
      };
      if (Object.values(left).some(Boolean)) throw new Violation('leftover', `${name} has ${JSON.stringify(left)}`);
    }
  }
}
