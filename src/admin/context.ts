import type { Access } from '../access/access.ts';
import type { Core } from '../core/core.ts';
import type { Engine } from '../sessions/engine.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import { HttpError } from './errors.ts';
import type { BrokerIdentity, EdgeProcess, Forwarder } from './processes.ts';
import type { Rates } from './rates.ts';
import type { Streams } from './streams.ts';

/** The address of each port that is open. */
export interface BrokerUrls {
  ws: string | undefined;
  tcp: string | undefined;
  http: string | undefined;
}

/** The broker as the HTTP port sees it. A reload or a failover changes these, so they are read for each request. */
export interface AdminBrokerView extends BrokerView {
  readonly identity: BrokerIdentity;
  /** There only while it leads. */
  readonly engine: Engine | undefined;
  /** The processes that are linked to it while it leads. */
  readonly edges: readonly EdgeProcess[];
  /** There only while it is an edge. */
  readonly leader: Forwarder | undefined;
  readonly access: Access;
  readonly urls: BrokerUrls;
}

/** What the routes share. A failover replaces the core, so a handler reads `core` once for each request. */
export class AdminContext {
  constructor(
    readonly broker: AdminBrokerView,
    readonly rates: Rates,
    readonly streams: Streams,
  ) {}

  get core(): Core {
    return this.engine.core;
  }

  get engine(): Engine {
    const { engine } = this.broker;
    if (engine) return engine;
    throw this.notServing();
  }

  /** Call this after a wait and before a change: the core may have begun to close meanwhile. */
  checkServing(core: Core): void {
    if (this.broker.engine?.core !== core) throw this.notServing();
  }

  private notServing(): HttpError {
    const { state } = this.broker;
    const cure = state === 'standby' ? 'Ask one whose /readyz answers 200' : 'Try again shortly';
    return new HttpError('not-serving', `This broker is not serving: its state is ${state}. ${cure}.`);
  }
}
