import type { Payload } from '../frames/payload.ts';

/** A client's socket, as its session sees it. */
export interface Link {
  readonly transport: 'tcp' | 'websocket';
  readonly remoteAddress: string;
  readonly isBrowser: boolean;
  /** The query of a WebSocket's URL. */
  readonly query: string;
  /** Sent, and not yet taken by the socket. */
  readonly pendingBytes: number;
  /** It is open, and takes what it is sent. When that is so again, it tells the session that it has `drained`. */
  readonly isDraining: boolean;
  /** The clock's `uptime` when it last wrote. */
  readonly lastSentAt: number;
  /** Sends a frame, which is `head`, then `payload`, then a NUL. */
  send(head: string | Buffer, payload?: Payload): void;
  beat(): void;
  /** Only a WebSocket has this. */
  ping?(): void;
  pause(): void;
  resume(): void;
  /** Forgets the MESSAGE frames that are still unsent, and returns how many. */
  dropMessages(): number;
  /** Sends what is pending and then `lastFrame`, and closes. */
  close(lastFrame?: string): void;
}
