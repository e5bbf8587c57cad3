import type { IncomingMessage } from 'node:http';
import type { Identity } from '../access/identity.ts';

/** What the process that took an HTTP request says of it, when it passes it on. */
export interface Forwarded {
  /** The client's. */
  address: string;
  /** From another broker, which has logged the caller in. A worker leaves that to its parent, and gives none. */
  login?: { brokerId: string; identity: Identity };
}

/** The requests that came over a link, whose peer had the key. No client's header can put one here. */
export const forwardedRequests = new WeakMap<IncomingMessage, Forwarded>();
