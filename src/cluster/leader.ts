import type { Duplex } from 'node:stream';
import type { Sheddable } from '../connections/shedding.ts';
import type { Log } from '../runtime/log.ts';
import type { EdgesPort, Engine } from '../sessions/engine.ts';
import type { SubscriberRow } from '../topics/subscriber-rows.ts';
import type { Topic } from '../topics/topics.ts';
import { Backlog } from './backlog.ts';
import { type LeadingEngine, LinkedEdge, type LinkOptions } from './linked-edge.ts';

/** The edges of one engine. They reload and end with it. */
export class Leader implements EdgesPort {
  private readonly linked = new Set<LinkedEdge>();
  private readonly backlogHolders = new Map<Buffer, number>();
  private lastNumber = 0;
  private isClosed = false;

  constructor(
    private readonly engine: LeadingEngine & Pick<Engine, 'edges'>,
    private readonly log: Log,
  ) {
    engine.edges = this;
    engine.connections.context.users.packedSubscriptionsOf = (name) => {
      let count = 0;
      for (const { users } of this.linked) count += users.packedSubscriptionsOf(name);
      return count;
    };
  }

  get edges(): ReadonlySet<LinkedEdge> {
    return this.linked;
  }

  /** The other end of `socket` must have been authenticated, since an edge says who its clients are. */
  accept(socket: Duplex, options: LinkOptions): LinkedEdge {
    const id = `${this.engine.core.bootId}-${(++this.lastNumber).toString(36)}`;
    const backlog = new Backlog(this.engine.core.memory, this.backlogHolders);
    const edge = new LinkedEdge(id, socket, options, this.engine, backlog, (name) => this.hasUser(name));
    this.linked.add(edge);
    void edge.closed.then(({ message }) => {
      this.linked.delete(edge);
      this.log.debug({ edge: id, reason: message }, 'the stream to an edge has ended');
    });
    if (this.isClosed) edge.closeAtOnce();
    return edge;
  }

  *connections(): Iterable<Sheddable> {
    for (const edge of this.linked) {
      if (edge.heldBytes > 0) yield edge;
      yield* edge.connections.values();
    }
  }

  hasUser(name: string): boolean {
    for (const { users } of this.linked) if (users.has(name)) return true;
    return false;
  }

  async subscribersOf(topic: Topic, most: number): Promise<SubscriberRow[]> {
    return (await Promise.all(Array.from(this.linked, (edge) => edge.subscribersOf(topic, most)))).flat();
  }

  applyPolicies(): void {
    for (const edge of this.linked) edge.applyPolicies();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all(Array.from(this.linked, (edge) => edge.close()));
  }

  closeAtOnce(): void {
    this.isClosed = true;
    for (const edge of this.linked) edge.closeAtOnce();
  }
}
