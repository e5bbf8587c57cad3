import type { Limits } from '../config/settings.ts';
import type { Address } from '../names/address.ts';
import type { Policies } from '../policy/policies.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Counters } from '../runtime/counters.ts';
import type { Log } from '../runtime/log.ts';
import type { Memory } from '../runtime/memory.ts';
import type { Commit, JournalView } from './commit/commit.ts';
import type { Bodies } from './messages/bodies.ts';
import type { Message } from './messages/message.ts';
import type { RateLimits } from './queues/rate-limits.ts';
import type { Failures } from './redelivery/failures.ts';
import type { Timers } from './scheduling/timers.ts';

/** Sees each message as it becomes visible, and takes nothing. */
export type Tap = (address: Address, message: Message) => void;

/** What the parts of the core share. Each asks for just those that it uses. A reload replaces `policies` and `limits`. */
export interface CoreContext {
  readonly journal: JournalView;
  readonly commit: Commit;
  readonly clock: Clock;
  readonly now: () => number;
  readonly random: () => number;
  readonly log: Log;
  readonly memory: Memory;
  readonly timers: Timers;
  readonly bodies: Bodies;
  readonly failures: Failures;
  readonly rateLimits: RateLimits;
  readonly counters: Counters;
  readonly taps: Set<Tap>;
  policies: Policies;
  limits: Limits;
}

export type Uses<Part extends keyof CoreContext> = Pick<CoreContext, Part>;
