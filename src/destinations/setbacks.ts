import type { Declared } from '../policy/declared.ts';
import { decide, type Setback } from '../policy/verdict.ts';
import type { DropCause } from './counters.ts';
import type { DeadLetters } from './dead-letters.ts';
import type { Queued } from './queue/queued.ts';
import type { Queues } from './queues.ts';
import type { Services } from './services.ts';

export const EXPIRED: Setback = { kind: 'expired', cause: 'The message expired.' };

// Only a crash could make the timer matter: otherwise a message that returns is checked then.
const IN_FLIGHT_RECHECK_MS = 1000;

/** The one way to fail. NACK, ABORT, a time-out, a lost connection and expiry all come here. */
export class Setbacks {
  private discarded = 0;

  constructor(
    private readonly services: Services,
    private readonly queues: Queues,
    private readonly deadLetters: DeadLetters,
  ) {
    this.onTimer('retry', (entry) => {
      const { message, queue } = entry;
      if (message.retryAt > 0)
        queue.putBack(entry, message.redelivered(message.failures, message.failuresInCompany, 0));
    });
    this.onTimer('expiry', (entry) => {
      if (entry.isWaiting || entry.state === 'taken') this.suffer(entry, EXPIRED);
      else services.timers.put(services.now() + IN_FLIGHT_RECHECK_MS, 'expiry', entry.queue.shelf + entry.slot);
    });
  }

  /** Asks the policy what becomes of the entry, and does that. */
  suffer(entry: Queued, given: Setback, declared?: Declared): void {
    if (entry.state === 'gone') return;
    const { message, queue } = entry;
    const { policies, random, now } = this.services;
    if (queue.definition.isDeleted) {
      this.drop(entry, 'deleted');
      return;
    }
    const setback = message.hasExpired(now) ? EXPIRED : given;
    const hasFailed = setback.kind === 'failed' || setback.kind === 'rejected';
    const failures = message.failures + Number(hasFailed);
    const verdict = decide(
      policies,
      {
        setback,
        source: entry.source,
        failures,
        refusedCommits: message.refusedCommits,
        isPersistent: message.isPersistent,
        declared,
      },
      random,
    );

    if (verdict.kind === 'retry') {
      const inCompany = message.failuresInCompany + Number(hasFailed && setback.inCompany === true);
      const refusedCommits = hasFailed ? 0 : message.refusedCommits + Number(setback.kind === 'refused');
      const retryAt = verdict.waitMs > 0 ? now() + verdict.waitMs : 0;
      queue.putBack(entry, message.redelivered(failures, inCompany, retryAt, refusedCommits));
    } else if (verdict.kind === 'dead-letter') {
      const cause =
        setback.kind === 'failed'
          ? `Delivery ${failures} failed, and no retries are left. ${setback.cause}`
          : setback.cause;
      this.deadLetters.bury(entry, verdict.to, verdict.livesMs, cause);
    } else {
      this.drop(entry, verdict.cause);
    }
  }

  drop(entry: Queued, cause: DropCause): void {
    if (entry.state === 'gone') return;
    const { counters, policies, log } = this.services;
    entry.queue.remove(entry);
    counters.drop(cause);
    const { reportInterval } = policies.discard;
    if (cause === 'discard-rule' && reportInterval > 0 && ++this.discarded % reportInterval === 0) {
      log.info({ total: this.discarded, latest: entry.queue.name }, 'dead letters were discarded');
    }
  }

  private onTimer(kind: 'retry' | 'expiry', act: (entry: Queued) => void): void {
    this.services.timers.on(kind, async (keys) => {
      const find = await this.queues.lookUp(keys);
      return (key) => {
        const entry = find(key);
        if (entry) act(entry);
      };
    });
  }
}
