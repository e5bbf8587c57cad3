import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Access } from '../access/access.ts';
import type { Engine } from '../sessions/engine.ts';
import type { BrokerView } from '../transports/broker-view.ts';

/** The address of each port that is open. */
export interface BrokerUrls {
  ws: string | undefined;
  tcp: string | undefined;
  http: string | undefined;
}

/** All that a route can reach. A reload or a failover changes these, so they are read for each request. */
export interface AdminContext extends BrokerView {
  /** There only while serving. */
  readonly engine: Engine | undefined;
  readonly access: Access;
  readonly urls: BrokerUrls;
}

export type Routes = (request: IncomingMessage, response: ServerResponse) => Promise<void>;
