import type { Access } from '../access/access.ts';
import type { Limits } from '../config/settings.ts';
import type { Counters } from '../runtime/counters.ts';
import type { TurnLimit } from '../runtime/turn-limit.ts';
import type { QuotaContext } from './quota-account.ts';

/** Keeps what a connection sends behind the writes that it depends on. Tasks run in the order in which they were given. */
export interface WriteOrder {
  /** Runs `task` once all changes so far are on disk. */
  afterFlush(task: () => void): void;
  /** Runs `task` after every task given before it, which may be at once. */
  inOrder(task: () => void): void;
}

/** What all connections share. A reload replaces `limits` and `access`. */
export interface ConnectionContext extends QuotaContext {
  readonly counters: Counters;
  readonly writeOrder: WriteOrder;
  /** For the steps that end a connection, since thousands may close or time out at the same moment. */
  readonly endings: TurnLimit;
  /** Likewise for WebSocket upgrades and logins. */
  readonly openings: TurnLimit;
  /** How many clients' sockets the limit on open files allows. */
  readonly maxSockets: number;
  limits: Limits;
  access: Access;
}
