import type { Access } from '../access/access.ts';
import type { Frame, Headers, Version } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import type { RetryOverrides } from '../policy/retry-overrides.ts';
import type { StompError } from '../runtime/errors.ts';
import type { TopicClient } from '../topics/topic-subscription.ts';
import type { Ending, SessionLink } from './link.ts';
import type { Lookahead } from './lookahead.ts';
import type { QuotaAccount } from './quota-account.ts';
import type { SubscribeOptions } from './subscribe-options.ts';

// The seam between a connection, which has the socket and the login, and its session, which has all that touches the store.

/** A connection that has logged in, as its session sees it. */
export interface Client extends TopicClient {
  readonly link: SessionLink;
  /** There only if an edge has the client's socket. */
  readonly relay?: Relay;
  readonly version: Version;
  /** Topics' messages that wait in its session to be sent. They count towards `pendingBytes`. */
  bufferedBytes: number;
  readonly account: QuotaAccount;
  readonly access: Access;
  readonly clientId: string | undefined;
  /** The retry settings that it set for itself in CONNECT. */
  readonly retryOverrides: RetryOverrides | undefined;
  /** The clock's `uptime`, without the time for which it was slowed. Its deadlines go by this. */
  readonly uptime: number;
  /** The frames to come that have been decoded already, if there are any. */
  readonly lookahead: Lookahead | undefined;
  readAhead(): Lookahead;
  send(command: string, fields: Record<string, string | undefined>): void;
  /** Sends the RECEIPT that a frame asks for, if it does, once all changes so far are on disk. */
  confirm(headers: Headers, moreLines?: string): void;
  /** Tells the operator of a refusal. */
  log(error: StompError): void;
  /** Ends it with an ERROR, after the receipts that it is owed. `headers` are those of the frame at fault. */
  refuse(error: StompError, headers?: Headers, how?: Ending): void;
}

/** A plain `ack:auto` subscription to topics, which an edge can serve by itself. */
export interface PlainSubscription {
  readonly id: string;
  readonly addresses: readonly Address[];
  readonly options: SubscribeOptions;
}

/** Has a connection's edge serve a subscription, from the next publication on. */
export interface Relay {
  add(subscription: PlainSubscription): void;
  delete(subscription: PlainSubscription): void;
}

/** A session in the leader's process, as its connection on an edge sees it. Each call comes after the frames so far. */
export interface RemoteSession {
  /** Runs `task` once the leader has confirmed all before it, and never if the leader is lost first. */
  afterFlush(task: () => void): void;
  /** The leader makes these refusals, since what they do depends on the connection's transactions. */
  refuseFrame(error: StompError, command: string, headers: Headers): void;
  refuseInput(error: StompError, headers: Headers | undefined): void;
  /** Its deadlines stand still for this long. */
  slowed(ms: number): void;
}

/** A session, as its connection sees it. */
export interface SessionPort {
  /** There only on an edge, while the leader has a session for the connection. */
  readonly remote?: RemoteSession | undefined;
  /** The memory that it holds, by which a user is ranked when memory is short. */
  readonly heldBytes: number;
  /** Handles a frame and confirms it. If it gives a promise, the next frame waits for that. A refusal is a StompError. */
  handleFrame(frame: Frame): Promise<void> | undefined;
  /** No frame follows at once, so it finishes what it has put off. */
  endOfFrames?(): void;
  /** Whether the frame is an ACK or a NACK that will settle something. */
  isSettling(frame: Frame): boolean;
  mustWaitForRoom(frame: Frame, isFirst: boolean): boolean;
  whenRoom(task: () => void): void;
  /** Makes a transaction's COMMIT fail with this refusal. Returns whether it is open. */
  doomTransaction(id: string | undefined, error: StompError): boolean;
  /** Ends a transaction with this refusal, if it is open. Returns whether it held any deliveries. */
  refuseTransaction(id: string | undefined, error: StompError): boolean;
  /** For a new token or a reload. Gives the reason if one of its subscriptions is no longer allowed. */
  recheckRights(): StompError | undefined;
  /** After `recheckRights`. Resolves once the authorizer has been asked about the subscriptions that depend on it. */
  recheckGrants(): Promise<unknown>;
  /** For a reload, which may have changed what its wildcards match and which topics have presence. */
  applyPolicies(): void;
  /** The link takes frames again. */
  drained(): void;
  /** The link's `answeredPing` has risen. */
  pingAnswered(): void;
  /** Gives back all that it holds. */
  end(how: Ending): void;
  /** After `end`, for when the store will close before the link's write in progress ends. */
  abandonWrites(): void;
}
