import type { Settings } from '../config/settings.ts';
import type { Acceptor } from '../connections/connections.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Log } from '../runtime/log.ts';

/** `standby` waits for another broker to give up the store; `recovering` opens it again after losing it. */
export type BrokerState = 'starting' | 'serving' | 'standby' | 'recovering' | 'stopping' | 'stopped';

/** The broker as its listeners see it. A reload or a failover changes these, so they are read at each use. */
export interface BrokerView {
  readonly state: BrokerState;
  /** There only while serving. */
  readonly connections: Acceptor | undefined;
  readonly settings: Settings;
  readonly log: Log;
  readonly clock: Clock;
}
