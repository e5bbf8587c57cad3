import { decide, type Failure } from '../../policy/outcome.ts';
import type { RetryOverrides } from '../../policy/retry-overrides.ts';
import type { DropCause } from '../../runtime/counters.ts';
import type { Uses } from '../context.ts';
import type { FailureLog } from '../messages/failure-log.ts';
import type { QueueEntry } from '../queues/queue.ts';
import type { Queues } from '../queues/queues.ts';
import type { DeadLetters } from './dead-letters.ts';

export const EXPIRED: Failure = { kind: 'expired', cause: 'The message expired.' };

// A message that expires in flight is checked when it returns. Its timer is set again in case a crash comes first.
const IN_FLIGHT_RECHECK_MS = 1000;

/** The one way to fail. NACK, ABORT, a time-out, a lost connection, a refused COMMIT and expiry all come here. */
export class Redelivery {
  private discarded = 0;

  constructor(
    private readonly context: Uses<
      'commit' | 'timers' | 'failures' | 'policies' | 'counters' | 'random' | 'now' | 'log'
    >,
    private readonly queues: Pick<Queues, 'lookUp'>,
    private readonly deadLetters: Pick<DeadLetters, 'deadLetter'>,
  ) {
    this.onTimer('retry', (entry) => {
      // Since this timer was read, an operator may have ended the wait, and another failure may have begun a new one.
      if (entry.message.retryAt <= context.now()) this.endWait(entry);
      else context.timers.put(entry.message.retryAt, 'retry', entry.queue.prefix + entry.suffix);
    });
    this.onTimer('expiry', (entry) => {
      // A prepared one is checked if it is rolled back, and no crash returns it before that.
      if (entry.queue.prepared?.entries.has(entry)) return;
      if (entry.isWaiting || entry.state === 'taken') this.handleFailure(entry, EXPIRED);
      else context.timers.put(context.now() + IN_FLIGHT_RECHECK_MS, 'expiry', entry.queue.prefix + entry.suffix);
    });
  }

  /** Has `decide` choose between a retry and its delay, a dead letter and a drop, and does that. */
  handleFailure(entry: QueueEntry, given: Failure, overrides?: RetryOverrides): void {
    if (entry.state === 'gone') return;
    const { message, queue } = entry;
    const { commit, policies, random, now } = this.context;
    if (queue.definition.isDeleted) {
      this.drop(entry, 'deleted');
      return;
    }
    const failure = message.hasExpired(now) ? EXPIRED : given;
    const hasFailed = spendsRetry(failure);
    const failures = message.failures + Number(hasFailed);
    const outcome = decide(
      policies,
      {
        failure,
        source: entry.source,
        failures,
        refusedCommits: message.refusedCommits,
        isPersistent: message.isPersistent,
        overrides,
      },
      random,
    );

    if (outcome.kind === 'retry') {
      const batchFailures = message.batchFailures + Number(hasFailed && failure.failedInBatch === true);
      const refusedCommits = hasFailed ? 0 : message.refusedCommits + Number(failure.kind === 'refused');
      const retryAt = outcome.waitMs > 0 ? now() + outcome.waitMs : 0;
      commit.run(() => {
        const returned = message.redelivered(failures, batchFailures, retryAt, refusedCommits);
        const log = this.remember(entry, given);
        queue.requeue(entry, log ? returned.withFailureLog(log) : returned);
      });
    } else if (outcome.kind === 'dead-letter') {
      const cause =
        failure.kind === 'failed'
          ? `Delivery ${failures} failed, and no retries are left. ${failure.cause}`
          : failure.cause;
      commit.run(() => this.deadLetters.deadLetter(entry, outcome, cause, this.remember(entry, given)));
    } else {
      this.drop(entry, outcome.cause);
    }
  }

  /** Makes an entry wait again in its old place, as if it had never been sent. */
  requeue(entry: QueueEntry): void {
    this.context.commit.run(() => entry.queue.requeue(entry));
  }

  /** Makes a message that waits for its retry due at once. It does nothing to any other. */
  retryNow(entry: QueueEntry): void {
    const { commit, timers } = this.context;
    const { message, queue, suffix } = entry;
    if (message.retryAt === 0) return;
    commit.run(() => {
      timers.delete(message.retryAt, 'retry', queue.prefix + suffix);
      this.endWait(entry);
    });
  }

  drop(entry: QueueEntry, cause: DropCause): void {
    if (entry.state === 'gone') return;
    const { counters, policies, log } = this.context;
    this.context.commit.run(() => entry.queue.remove(entry));
    counters.drop(cause);
    const { reportInterval } = policies.discard;
    if (cause === 'discard-rule' && reportInterval > 0 && ++this.discarded % reportInterval === 0) {
      log.info({ total: this.discarded, latest: entry.queue.name }, 'dead letters were discarded');
    }
  }

  private endWait(entry: QueueEntry): void {
    const { message, queue } = entry;
    if (message.retryAt > 0) queue.requeue(entry, message.redelivered(message.failures, message.batchFailures, 0));
  }

  /** Stores a failure that is the delivery's own, and gives the message's new log. */
  private remember({ message, queue }: QueueEntry, failure: Failure): FailureLog | undefined {
    return spendsRetry(failure) ? this.context.failures.add(message, failure, queue.isDurable(message)) : undefined;
  }

  private onTimer(kind: 'retry' | 'expiry', act: (entry: QueueEntry) => void): void {
    this.context.timers.on(kind, async (keys) => {
      const find = await this.queues.lookUp(keys);
      return (key) => {
        const entry = find(key);
        if (entry) act(entry);
      };
    });
  }
}

function spendsRetry({ kind }: Failure): boolean {
  return kind === 'failed' || kind === 'rejected';
}
