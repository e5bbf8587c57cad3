import type { Access } from '../access/access.ts';
import type { Limits } from '../config/settings.ts';
import type { OnlineUsers } from '../presence/online-users.ts';
import { StompError } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import { TurnLimit } from '../runtime/turn-limit.ts';
import type { Registry } from './connection.ts';
import { Connection } from './connection.ts';
import type { ConnectionContext } from './context.ts';
import type { Link, LinkListener } from './link.ts';
import { Output } from './output.ts';
import type { Client, SessionPort } from './session-port.ts';
import { type Sheddable, shedOnMemoryFull } from './shedding.ts';
import { Users } from './users.ts';

// A connection takes two or three steps to end, and each takes up to about 50 µs.
const ENDING_STEPS_A_TURN = 256;
// An upgrade or a login takes up to about 150 µs.
const OPENING_STEPS_A_TURN = 64;

export interface ConnectionsOptions<Session extends SessionPort>
  extends Omit<ConnectionContext, 'users' | 'refusals' | 'endings' | 'openings'> {
  /** Begins the id of each connection, and a number follows. */
  readonly idPrefix: string;
  readonly log: Log;
  readonly onlineUsers: Pick<OnlineUsers, 'firstConnected' | 'lastDisconnected'>;
  /** Whether this broker is still sure that no other has taken over. Nothing is sent while it is not. */
  isLeading(): boolean;
  openSession(client: Connection<Session> & Client): Session;
  /** Others that hold this process's memory, and may be closed when it is full. */
  otherHolders?(): Iterable<Sheddable>;
}

/** Every connection of one broker. */
export class Connections<Session extends SessionPort = SessionPort> {
  /** Includes those that have ended, and whose links have yet to close. */
  readonly all = new Set<Connection<Session>>();
  readonly context: ConnectionContext;
  readonly output: Output;
  readonly onMemoryFull: () => void;
  /** Those that have yet to log in, the oldest first. */
  private readonly notLoggedIn = new Set<Connection<Session>>();
  private readonly registry: Registry<Session>;
  private readonly idPrefix: string;
  private lastNumber = 0;
  private openCount = 0;
  /** What every new connection is told, once the broker has stopped. */
  private refusal: StompError | undefined;

  constructor({
    idPrefix,
    log,
    onlineUsers,
    isLeading,
    openSession,
    otherHolders,
    ...given
  }: ConnectionsOptions<Session>) {
    const { clock, memory } = given;
    this.idPrefix = idPrefix;
    this.context = {
      ...given,
      users: new Users(clock, memory),
      refusals: new RefusalLog({ log, clock }),
      endings: new TurnLimit(clock, ENDING_STEPS_A_TURN),
      openings: new TurnLimit(clock, OPENING_STEPS_A_TURN),
    };
    this.output = new Output(clock, isLeading);
    this.onMemoryFull = shedOnMemoryFull(this.context, () => [...this.all, ...(otherHolders?.() ?? [])]);
    this.registry = {
      openSession: (connection) => {
        this.notLoggedIn.delete(connection);
        const { name, connections } = connection.account.user;
        if (name !== undefined && connections === 1) onlineUsers.firstConnected(name);
        return openSession(connection);
      },
      ended: (connection) => {
        this.notLoggedIn.delete(connection);
        this.openCount--;
        memory.connections--;
        const user = connection.account?.user;
        if (user?.name !== undefined && user.connections === 0) onlineUsers.lastDisconnected(user.name, user);
      },
      forget: (connection) => void this.all.delete(connection),
    };
  }

  accept(link: Link): LinkListener {
    const { context } = this;
    const connection = new Connection(
      `${this.idPrefix}${(++this.lastNumber).toString(36)}`,
      link,
      context,
      this.registry,
    );
    const max = context.limits.maxConnections;
    this.all.add(connection);
    this.notLoggedIn.add(connection);
    this.openCount++;
    context.memory.connections++;
    if (this.refusal) {
      connection.closeAtOnce(this.refusal);
    } else if (this.openCount > max) {
      const message = `The broker has all the connections that limits.maxConnections allows, ${max}. Try later or raise it.`;
      // The oldest that has not logged in is closed, or connections that never log in could keep everyone out.
      const [oldest = connection] = this.notLoggedIn;
      oldest.closeAtOnce(new StompError('too-many-connections', message));
    }
    return connection;
  }

  reload(limits: Limits, access: Access): void {
    Object.assign(this.context, { limits, access });
    for (const connection of this.all) {
      connection.recheck();
      connection.session?.applyPolicies();
    }
  }

  /** Ends each after the receipts that it is owed. The store then closes without waiting for a stalled socket. */
  refuseAll(refusal: StompError): void {
    this.refusal ??= refusal;
    for (const connection of this.all) {
      connection.refuse(refusal);
      connection.session?.abandonWrites();
    }
  }

  /** For when nothing more will be flushed. */
  closeAllAtOnce(refusal: StompError): void {
    this.refusal ??= refusal;
    for (const connection of this.all) connection.closeAtOnce(refusal);
  }
}

/** The connections, as a listener sees them. */
export type Acceptor = Pick<Connections, 'accept' | 'context' | 'output'> & { readonly all: { readonly size: number } };
