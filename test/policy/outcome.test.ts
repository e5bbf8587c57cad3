import { describe, expect, test } from 'vitest';
import type { Config } from '../../src/config/config.ts';
import { withDefaults } from '../../src/config/defaults.ts';
import type { DeadLetterPolicy, RedeliveryPolicy } from '../../src/config/settings.ts';
import { parseAddress } from '../../src/names/address.ts';
import { decide, type FailedMessage, type Failure } from '../../src/policy/outcome.ts';
import { Policies } from '../../src/policy/policies.ts';

type Given = Partial<FailedMessage> & Partial<Failure> & { from?: string; random?: number };

/** A wait, a dead-letter queue's name, or the cause of a drop. */
function outcome(config: Config, { from = '/queue/jobs', kind = 'failed', waitMs, random = 0.5, ...rest }: Given) {
  const given = { source: parseAddress(from), failures: 1, isPersistent: true, declared: undefined, ...rest };
  const policies = new Policies(withDefaults(config));
  const decided = decide(policies, { ...given, failure: { kind, cause: '', waitMs } }, () => random);
  if (decided.kind === 'retry') return decided.waitMs;
  return decided.kind === 'drop' ? decided.cause : decided.to.full;
}

const retrying = (redelivery: Partial<RedeliveryPolicy>) => ({ destinations: [{ match: '>', redelivery }] });
const burying = (deadLetter: Partial<DeadLetterPolicy>) => ({
  destinations: ['/queue/>', '/topic/>', '/user/queue/>'].map((match) => ({ match, deadLetter })),
});
const DLQ = '/queue/ActiveMQ.DLQ';

describe('retries', () => {
  const backOff = { useExponentialBackOff: true, backOffMultiplier: 2 };

  test.each<[Partial<RedeliveryPolicy>, unknown[]]>([
    [{}, [1000, 1000, 1000, 1000, 1000, 1000, DLQ]],
    [{ maximumRedeliveries: 0 }, [DLQ]],
    [{ maximumRedeliveries: 2, initialRedeliveryDelay: 5, redeliveryDelay: 70 }, [5, 70, DLQ]],
    [{ useExponentialBackOff: true }, [1000, 5000, 25_000]],
    [{ ...backOff, initialRedeliveryDelay: 500, redeliveryDelay: 9 }, [500, 1000, 2000]],
    [{ ...backOff, initialRedeliveryDelay: 0, redeliveryDelay: 30 }, [0, 30, 60, 120]],
    [{ ...backOff, initialRedeliveryDelay: 0, redeliveryDelay: 0 }, [0, 0, 0]],
    [{ ...backOff, maximumRedeliveryDelay: 3000 }, [1000, 2000, 3000, 3000]],
  ])('%j gives %j', (redelivery, expected) => {
    expect(expected.map((_, n) => outcome(retrying(redelivery), { failures: n + 1 }))).toEqual(expected);
  });

  test('with no limit and no cap, the wait stays finite', () => {
    const wait = outcome(retrying({ ...backOff, maximumRedeliveries: -1 }), { failures: 100_000 });
    expect(wait).toSatisfy(Number.isSafeInteger);
  });

  test('collision avoidance varies a wait either way', () => {
    const config = retrying({ useCollisionAvoidance: true });
    expect([0, 0.5, 1].map((random) => outcome(config, { random }))).toEqual([850, 1000, 1150]);
  });

  test("a client's fields beat the config's, one by one", () => {
    const config = retrying({ maximumRedeliveries: 1, redeliveryDelay: 70 });
    expect(outcome(config, { failures: 2, overrides: { maximumRedeliveries: 2 } })).toBe(70);
  });

  test("a NACK's delay replaces the wait, but adds no retry", () => {
    expect(outcome({}, { waitMs: 0 })).toBe(0);
    expect(outcome({}, { waitMs: 5, failures: 7 })).toBe(DLQ);
  });

  test('a message that merely returns spends nothing', () => {
    expect(outcome(retrying({ maximumRedeliveries: 0 }), { kind: 'returned', failures: 3 })).toBe(0);
  });
});

describe('dead letters', () => {
  test.each<[Partial<DeadLetterPolicy>, Given, string]>([
    [{}, {}, DLQ],
    [{ queue: 'Failed' }, {}, '/queue/Failed'],
    [{ strategy: 'individual' }, {}, '/queue/ActiveMQ.DLQ.Queue.jobs'],
    [{ strategy: 'individual' }, { from: '/topic/news' }, '/queue/ActiveMQ.DLQ.Topic.news'],
    [{ strategy: 'individual', queuePrefix: 'DLQ.', useQueueForQueueMessages: false }, {}, '/topic/DLQ.jobs'],
    [
      { strategy: 'individual', topicPrefix: 'T.', useQueueForTopicMessages: false },
      { from: '/topic/a' },
      '/topic/T.a',
    ],
    [{ strategy: 'individual' }, { from: '/user/ann/queue/x' }, '/queue/ActiveMQ.DLQ.User'],
    [{ strategy: 'discard' }, {}, 'strategy'],
    [{}, { kind: 'expired' }, DLQ],
    [{ processExpired: false }, { kind: 'expired' }, 'expired'],
    [{ processExpired: false }, {}, DLQ],
    [{}, { isPersistent: false }, 'non-persistent'],
    [{ processNonPersistent: true }, { isPersistent: false }, DLQ],
  ])('%j and %j give %s', (deadLetter, given, expected) => {
    expect(outcome(burying(deadLetter), { kind: 'rejected', ...given })).toBe(expected);
  });

  test('the longest name still has a dead-letter queue that can be named', () => {
    const to = outcome(burying({ strategy: 'individual' }), { kind: 'rejected', from: 'x'.repeat(1017) });
    expect(parseAddress(String(to)).name).toMatch(/^ActiveMQ\.DLQ\.Queue\.x+$/);
  });

  test('in a dead-letter queue a message retries for ever, or is dropped', () => {
    expect(outcome({}, { from: DLQ, failures: 500 })).toBe(1000);
    expect(outcome({}, { from: DLQ, kind: 'rejected' })).toBe('rejected-dead-letter');
    expect(outcome({}, { from: DLQ, kind: 'expired' })).toBe('expired');
  });

  test.each<[Config['discardDeadLetters'], string, string]>([
    [{ dropAll: true }, 'jobs', 'discard-rule'],
    [{ dropOnly: ['jobs.[0-9]{3}'] }, 'jobs.123', 'discard-rule'],
    [{ dropOnly: ['jobs.[0-9]{3}'] }, 'jobs.1234', DLQ],
    [{ dropOnly: ['a|b'] }, 'ab', DLQ],
    [{ dropOnly: 'mail jobs' }, 'jobs', 'discard-rule'],
    [{}, '/temp-queue/x', 'discard-rule'],
    [{ dropTemporaryTopics: false }, '/temp-queue/x', 'discard-rule'],
    [{ dropTemporaryQueues: false }, '/temp-queue/x', DLQ],
  ])('discardDeadLetters %j sends one from %s to %s', (discardDeadLetters, from, expected) => {
    expect(outcome({ discardDeadLetters }, { kind: 'rejected', from })).toBe(expected);
  });
});
