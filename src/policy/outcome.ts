import type { DeadLetterPolicy, RedeliveryPolicy } from '../config/settings.ts';
import { Address, MAX_NAME_LENGTH } from '../names/address.ts';
import type { DiscardCause } from '../runtime/counters.ts';
import { type Policies, USER_DEAD_LETTERS } from './policies.ts';
import type { RetryOverrides } from './retry-overrides.ts';

/** Why a message is not simply acknowledged. */
export interface Failure {
  /**
   * `failed` spends one retry, and `rejected` (a NACK with `requeue:false`) spends them all. These spend none:
   * `returned`, which goes back with no blame, `deferred`, which its consumer wants again after `waitMs`, and `refused`,
   * whose COMMIT was refused for a reason that may pass.
   */
  kind: 'returned' | 'deferred' | 'refused' | 'failed' | 'rejected' | 'expired';
  /** For the dead letter's `dlqDeliveryFailureCause`. */
  cause: string;
  /** What a NACK said, to be remembered with the message. */
  report?: { reason: string; body: string } | undefined;
  /** Replaces the policy's wait. */
  waitMs?: number | undefined;
  /** It failed together with other deliveries, and any of those may have been the real cause. */
  failedInBatch?: boolean;
}

/** All that `decide` needs to know of a message and its failure. */
export interface FailedMessage {
  failure: Failure;
  source: Address;
  /** How often it has failed. That includes this failure if it is `failed` or `rejected`. */
  failures: number;
  /** How many of its commits in a row were refused before this. */
  refusedCommits: number;
  isPersistent: boolean;
  overrides: RetryOverrides | undefined;
}

/** What becomes of the message. A dead letter expires after `livesMs`, or never if that is 0. */
export type Outcome =
  | { kind: 'retry'; waitMs: number }
  | { kind: 'dead-letter'; to: Address; livesMs: number }
  | { kind: 'drop'; cause: DiscardCause };

// Keeps a back-off without a cap from reaching Infinity.
const LONGEST_WAIT_MS = 365 * 24 * 3_600_000;
const REFUSED_WAIT_MS = { first: 1000, longest: 60_000 };

export function decide(policies: Policies, given: FailedMessage, random: () => number): Outcome {
  const { failure, source, failures } = given;
  if (failure.kind === 'returned') return { kind: 'retry', waitMs: 0 };
  if (failure.kind === 'deferred') return { kind: 'retry', waitMs: Math.min(failure.waitMs ?? 0, LONGEST_WAIT_MS) };
  if (failure.kind === 'refused') {
    return {
      kind: 'retry',
      waitMs: Math.min(REFUSED_WAIT_MS.first * 2 ** given.refusedCommits, REFUSED_WAIT_MS.longest),
    };
  }
  const policy = policies.for(source);
  const isDeadAlready = policies.holdsDeadLetters(source);

  if (failure.kind === 'failed') {
    const redelivery = given.overrides ? { ...policy.redelivery, ...given.overrides } : policy.redelivery;
    if (isDeadAlready || redelivery.maximumRedeliveries < 0 || failures <= redelivery.maximumRedeliveries) {
      return {
        kind: 'retry',
        waitMs: Math.min(failure.waitMs ?? waitAfter(failures, redelivery, random), LONGEST_WAIT_MS),
      };
    }
  }

  const { deadLetter } = policy;
  if (failure.kind === 'expired' && (isDeadAlready || !deadLetter.processExpired)) return drop('expired');
  if (isDeadAlready) return drop('rejected-dead-letter');
  if (deadLetter.strategy === 'discard') return drop('strategy');
  if (!given.isPersistent && !deadLetter.processNonPersistent) return drop('non-persistent');
  if (policies.discardsDeadLettersOf(source)) return drop('discard-rule');
  return { kind: 'dead-letter', to: deadLetterAddress(source, deadLetter), livesMs: deadLetter.expiration };
}

function drop(cause: DiscardCause): Outcome {
  return { kind: 'drop', cause };
}

function waitAfter(failures: number, policy: RedeliveryPolicy, random: () => number): number {
  const spread = policy.useCollisionAvoidance ? policy.collisionAvoidanceFactor * (2 * random() - 1) : 0;
  return Math.round(Math.min(waitBeforeSpread(failures, policy), LONGEST_WAIT_MS) * (1 + spread));
}

function waitBeforeSpread(failures: number, policy: RedeliveryPolicy): number {
  const { initialRedeliveryDelay: first, redeliveryDelay: later, maximumRedeliveryDelay: cap } = policy;
  if (failures === 1) return first;
  if (!policy.useExponentialBackOff) return later;
  // Multiplying 0 would never give a longer wait, so after a first wait of 0 the back-off starts from the second.
  const [base, steps] = first > 0 ? [first, failures - 1] : [later, failures - 2];
  const wait = base === 0 ? 0 : base * policy.backOffMultiplier ** steps;
  return cap < 0 ? wait : Math.min(wait, cap);
}

function deadLetterAddress(source: Address, policy: DeadLetterPolicy): Address {
  if (source.scope === 'user') return Address.of('queue', USER_DEAD_LETTERS);
  const [prefix, toQueue] =
    source.kind === 'queue'
      ? [policy.queuePrefix, policy.useQueueForQueueMessages]
      : [policy.topicPrefix, policy.useQueueForTopicMessages];
  const name = policy.strategy === 'shared' ? policy.queue : prefix + source.name;
  return Address.of(toQueue ? 'queue' : 'topic', name.slice(0, MAX_NAME_LENGTH - '/queue/'.length));
}
