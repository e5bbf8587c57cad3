import type { Version } from '../frames/frame.ts';
import type { Head } from '../frames/head.ts';
import type { Payload } from '../frames/payload.ts';
import type { ConnectionContext } from './context.ts';

const UNSENT_BYTES = { least: 4096, most: 256 * 1024 };

/**
 * How a subscription or a connection ended, which decides which of its deliveries have failed.
 * It is `lost` if it broke, or the client was at fault.
 */
export type Ending = 'orderly' | 'by-broker' | 'lost';

/** A frame whose sender must learn what became of it. */
export interface TrackedFrame {
  /**
   * The sender may change `queued` to `withdrawn`, and then the frame is never written. The link sets the others.
   * - `writing`: the system may have taken some of it, or all.
   * - `written`: the system has taken all of it.
   * - `cut-off`: the connection broke while it was `writing`.
   */
  state: 'queued' | 'withdrawn' | 'writing' | 'written' | 'cut-off';
  /** Asks for a ping behind it. */
  readonly needsPong: boolean;
  /** The number of that ping, once it is no longer `queued`. */
  pingNumber: number;
  /** It has become `written` or `cut-off`. Frames end in the order in which they were sent. */
  writeEnded(): void;
}

/** The way to a client: its socket, or the stream to the edge that has that. */
export interface SessionLink {
  readonly remoteAddress: string;
  /** Its temporary queues are delivered to it without a SUBSCRIBE, as RabbitMQ does. */
  readonly subscribesToReplies: boolean;
  /** Sent, and not yet taken by the socket. */
  readonly pendingBytes: number;
  /** It is open, and takes what it is sent. When that is so again, it tells its listener that it has `drained`. */
  readonly isDraining: boolean;
  /** The number of the latest ping that the client has answered, or 0 if it has answered none. */
  readonly answeredPing: number;
  /** Sends a frame, which is `head`, then `payload`, then a NUL. */
  send(head: Head, payload?: Payload, tracked?: TrackedFrame): void;
  /** Starts no write until the function that this gives is called. */
  hold(): () => void;
  /**
   * Only a link through an edge has this. Its frames count as `writing` from when they are sent, since only the edge
   * knows more. This withdraws those that the edge has not begun to write, which then end as `queued`. It starts no
   * write until all of them have ended. Unless `isOrderly`, one that needs a pong is `cut-off` rather than waited for.
   */
  recall?(frames: readonly TrackedFrame[], isOrderly: boolean): void;
  /** Forgets the MESSAGE frames that are still unsent, before a close. Returns how many were not tracked. */
  dropMessages(): number;
  /** Sends what is pending and then `lastFrame`, and closes. */
  close(lastFrame?: string): void;
}

/** A client's socket, as its connection sees it. */
export interface Link extends SessionLink {
  readonly transport: 'tcp' | 'websocket';
  readonly isBrowser: boolean;
  /** The query of a WebSocket's URL. */
  readonly query: string;
  /** The clock's `uptime` when it last wrote. */
  readonly lastSentAt: number;
  /** Call this as the client logs in. Throws a StompError if the process has too few file descriptors left. */
  admit(): void;
  beat(): void;
  /** Only a WebSocket has this. */
  ping?(): void;
  pause(): void;
  resume(): void;
  /**
   * From now on a `close` sends what is pending, but keeps back its last frame and leaves the socket open, until the
   * function that this gives is called or the client sends a frame.
   */
  postponeClose?(): () => void;
}

/** A connection, as its link sees it. */
export interface LinkListener {
  /** Undefined until a CONNECT has been read. */
  readonly version: Version | undefined;
  /** Each read of the socket comes between these two, with its size before any unframing. */
  beginRead(bytes: number): void;
  endRead(): void;
  receive(bytes: Buffer): void;
  /** Counts the current read as this much larger, for what cost more to handle than its size. */
  addToRead(bytes: number): void;
  /** `isNew` says that it raised `answeredPing`. */
  receivePong(isNew: boolean): void;
  /** No more will come. The frames that came before still take effect. */
  inputEnded(how: Ending): void;
  drained(): void;
  closed(how: Ending): void;
}

/** Whether a link with this much unsent is full. It is asked for each frame, and mostly needs no look at the memory. */
export function isTooMuchUnsent(bytes: number, context: Pick<ConnectionContext, 'limits' | 'memory'>): boolean {
  if (bytes < UNSENT_BYTES.least) return bytes >= context.limits.maxPendingBytes / 2;
  return bytes >= mostUnsentBytes(context);
}

/**
 * A link that has this much unsent takes no more from queues. They must pause well before the connection would be
 * closed, for its own limit or for the broker's memory.
 */
export function mostUnsentBytes({ limits, memory }: Pick<ConnectionContext, 'limits' | 'memory'>): number {
  const share = Math.max(UNSENT_BYTES.least, memory.spareBytes / 8);
  return Math.min(UNSENT_BYTES.most, limits.maxPendingBytes / 2, share);
}
