import type { Limits } from '../config/settings.ts';
import type { Journal } from '../journal/journal.ts';
import type { Policies } from '../policy/policies.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Counters } from '../runtime/counters.ts';
import type { Log } from '../runtime/log.ts';
import type { Memory } from '../runtime/memory.ts';
import type { Bodies } from './messages/bodies.ts';
import type { Usage } from './queues/usage.ts';
import type { Timers } from './scheduling/timers.ts';

/** What all destinations share. A reload replaces `policies` and `limits`. */
export interface CoreContext {
  readonly journal: Journal;
  readonly clock: Clock;
  readonly now: () => number;
  readonly random: () => number;
  readonly log: Log;
  readonly memory: Memory;
  readonly timers: Timers;
  readonly bodies: Bodies;
  readonly usage: Usage;
  readonly counters: Counters;
  policies: Policies;
  limits: Limits;
}
