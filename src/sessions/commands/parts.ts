import type { Rights, TemporaryNames } from '../../connections/rights.ts';
import type { Client } from '../../connections/session-port.ts';
import type { Core, Sender } from '../../core/core.ts';
import type { Burst } from '../burst.ts';
import type { InFlight } from '../in-flight.ts';
import type { Replies } from '../replies.ts';
import type { Subscriptions } from '../subscriptions.ts';
import type { Transactions } from '../transactions.ts';

/** The parts of a session that its commands work on. Each command asks for just those that it uses. */
export interface SessionParts {
  readonly client: Client;
  readonly core: Core;
  readonly sender: Sender;
  readonly rights: Rights;
  readonly temporaries: TemporaryNames;
  readonly inFlight: InFlight;
  readonly subscriptions: Subscriptions;
  readonly transactions: Transactions;
  readonly burst: Burst;
  /** Undefined until it names a temporary destination. */
  readonly replies: Replies | undefined;
}
