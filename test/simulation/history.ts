import type { TestClock } from '../support/clock.ts';
import type { Fields } from '../support/wire.ts';

// The frames of one run, as the checker gets them. None of the broker's state is here.

export interface Moment {
  /** Orders all that happens. */
  order: number;
  uptime: number;
  wall: number;
  /** The furthest that the wall clock has been, and how often it has jumped. */
  highestWall: number;
  jumps: number;
}

/** From one start of the broker to its end. */
export interface Term {
  end?: { at: Moment };
}

/** `lost` takes in silence, the client's own mistakes, and endings whose kind the client cannot tell. */
export type Ending = 'in good order' | 'by the broker' | 'lost';

export interface Connection {
  name: string;
  term: Term;
  /** When the stream between its edge and the leader was cut, which loses whatever was in it. */
  cutAt?: Moment;
  /** `from` is when it may first have been over. */
  end?: { from: Moment; at: Moment; how: Ending; isClientsDoing: boolean };
}

/** A frame that the client wrote. It is confirmed by its own receipt or a later frame's. */
export interface Request {
  connection: Connection;
  at: Moment;
  confirmedAt?: Moment;
  /** It got an ERROR, or followed a frame that did. */
  isRefused?: boolean;
}

/** What is to happen whole or not at all: a transaction, or a frame outside one. */
export interface Unit {
  name: string;
  isTransaction: boolean;
  /** The COMMIT, or the lone frame. */
  commit?: Request;
  abort?: Request;
  /** For a transaction that ended by a prepare. The checker works out its `commit` or `abort`. */
  prepared?: Prepared;
  sends: Send[];
  settlements: Settlement[];
}

export interface Prepared {
  xid: string;
  request: Request;
  /** The frames that tried to decide it, in the order in which they were written, and what their receipts said. */
  decisions: { destination: string; request: Request; outcome?: string }[];
  /** An outcome other than `unknown` shows that it was prepared, even if no receipt said so. */
  isApplied?: boolean;
}

export interface Send {
  label: number;
  unit: Unit;
  request: Request;
  destinations: string[];
  fields: Fields;
  bytes: number;
}

export interface Settlement {
  verb: 'ACK' | 'NACK';
  unit: Unit;
  request: Request;
  fields: Fields;
  deliveries: Delivery[];
}

export interface Subscription {
  id: string;
  request: Request;
  fields: Fields;
  /** The queues or durable subscription that it takes from, or for a plain subscription its topics. */
  sources: string[];
  kind: 'queue' | 'topic' | 'browser';
  deliveries: Delivery[];
  unsubscribe?: Request;
  /** The headers of its RECEIPT. */
  receipt?: Record<string, string>;
}

export interface Delivery {
  /** An edge sent it from a topic, some time after the leader had passed it on. */
  isRelayed: boolean;
  /** When the socket was given its frame, and when it had taken all of it. */
  offeredAt?: Moment;
  writtenAt?: Moment;
  at: Moment;
  subscription: Subscription;
  headers: Record<string, string>;
  send: Send;
  settlement?: Settlement;
  /** When the client wrote its last touch that found it still held. */
  touchedAt?: Moment;
}

/** A rule that the broker broke. */
export class Violation extends Error {
  constructor(
    readonly rule: string,
    detail: string,
  ) {
    super(`${rule}: ${detail}`);
  }
}

export class History {
  readonly sends: Send[] = [];
  readonly units: Unit[] = [];
  readonly prepared = new Map<string, Prepared>();
  readonly subscriptions: Subscription[] = [];
  readonly deliveries: Delivery[] = [];
  /** UNSUBSCRIBEs that delete a durable subscription. */
  readonly deletions: { name: string; request: Request }[] = [];
  /** The name that receivers saw for each connection's temporary queue. */
  readonly replyAddresses = new Map<string, Connection>();
  /** The end of a long spell without faults, in which every client acknowledged all that it got. */
  calmAt: Moment | undefined;
  /** The SENDs that declare or cancel the one cron, and by id the `timestamp` of each message that it sent. */
  readonly crons: { request: Request; isCancel: boolean }[] = [];
  readonly ticks = new Map<string, number>();
  wasDiskFull = false;
  restarts = 0;
  private order = 0;
  private highestWall = 0;
  private jumps = 0;

  constructor(
    private readonly clock: TestClock,
    private readonly trace?: (line: string) => void,
  ) {}

  now(): Moment {
    const wall = this.clock.now();
    this.highestWall = Math.max(this.highestWall, wall);
    return { order: ++this.order, uptime: this.clock.uptime(), wall, highestWall: this.highestWall, jumps: this.jumps };
  }

  jump(ms: number): void {
    this.now();
    this.jumps++;
    this.clock.jump(ms);
    this.note('clock', `jumps by ${ms} ms`);
  }

  note(who: string, what: string, fields: Fields = {}): void {
    if (!this.trace) return;
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    const headers = given.map(([name, value]) => ` ${name}:${value}`).join('');
    this.trace(`${String(this.clock.uptime()).padStart(6)} ${who.padEnd(7)} ${what}${headers}`);
  }
}
