import { expect, test } from 'vitest';
import type { Config } from '../../src/config/config.ts';
import { withDefaults } from '../../src/config/defaults.ts';
import { DEFAULT_POLICY } from '../../src/config/settings.ts';
import { parseAddress } from '../../src/names/address.ts';
import { Policies } from '../../src/policy/policies.ts';
import { readRetryOverrides } from '../../src/policy/retry-overrides.ts';

const policiesOf = (destinations: Config['destinations']) => new Policies(withDefaults({ destinations }));
const field = (name: string, value: string): [string, string] => [`jms.redeliveryPolicy.${name}`, value];

test('every matching entry applies, field by field', () => {
  const policies = policiesOf([
    { match: '/queue/orders.eu', redelivery: { maximumRedeliveries: 1 } },
    { match: '/queue/orders.>', redelivery: { maximumRedeliveries: 2, redeliveryDelay: 7 }, maxMessages: 9 },
    { match: '/topic/orders.>', ackTimeout: 5 },
  ]);
  expect(policies.for(parseAddress('/queue/orders.eu'))).toEqual({
    ...DEFAULT_POLICY,
    redelivery: { ...DEFAULT_POLICY.redelivery, maximumRedeliveries: 1, redeliveryDelay: 7 },
    maxMessages: 9,
  });
  expect(policies.for(parseAddress('/queue/other'))).toEqual(DEFAULT_POLICY);
});

test.each([
  ['a.b', 'a.*'],
  ['a.*', 'a.>'],
  ['a.>', '*.b'],
  ['a.b', 'a.b.>'],
  ['*.*', '>'],
])('for a.b, %s beats %s in either order', (winner, loser) => {
  const entries = [
    { match: winner, ackTimeout: 1 },
    { match: loser, ackTimeout: 2 },
  ];
  expect(policiesOf(entries).for(parseAddress('a.b')).ackTimeout).toBe(1);
  expect(policiesOf(entries.toReversed()).for(parseAddress('a.b')).ackTimeout).toBe(1);
});

test('of equals, the later entry wins', () => {
  const policies = policiesOf([1, 2].map((ackTimeout) => ({ match: 'a.*', ackTimeout })));
  expect(policies.for(parseAddress('a.b')).ackTimeout).toBe(2);
});

test("only users' topics have history by default, and an entry can change it", () => {
  const tabs = parseAddress('/user/ann/topic/x');
  expect(policiesOf([]).for(tabs).history).toEqual({ messages: 100, maxBytes: 0, maxAge: 300_000 });
  expect(policiesOf([]).for(parseAddress('/topic/x')).history.messages).toBe(0);
  expect(policiesOf([{ match: '/user/topic/>', history: { messages: 0 } }]).for(tabs).history.messages).toBe(0);
});

test('a dead-letter queue is any that a default or configured name or prefix names', () => {
  const policies = policiesOf([{ match: 'a', deadLetter: { queue: 'Failed', queuePrefix: 'DLQ.' } }]);
  const holds = (name: string) => policies.holdsDeadLetters(parseAddress(name));
  const dead = ['ActiveMQ.DLQ', 'ActiveMQ.DLQ.User', 'ActiveMQ.DLQ.Queue.a', 'ActiveMQ.DLQ.Topic.a', 'Failed', 'DLQ.b'];
  expect([...dead, 'a', 'Failed.a', 'DLQ', '/user/ann/queue/Failed'].filter(holds)).toEqual(dead);
});

test('what a client declares is laid over what it declared before', () => {
  const before = readRetryOverrides(undefined, [field('maximumRedeliveries', '-1'), field('backOffMultiplier', '1.5')]);
  expect(
    readRetryOverrides(before, [field('maximumRedeliveries', '2'), field('useCollisionAvoidance', 'True')]),
  ).toEqual({
    maximumRedeliveries: 2,
    backOffMultiplier: 1.5,
    useCollisionAvoidance: true,
  });
  expect(before).toEqual({ maximumRedeliveries: -1, backOffMultiplier: 1.5 });
  expect(readRetryOverrides(undefined, [['login', 'ann']])).toBeUndefined();
});

test.each([
  ['maximumRedeliveries', '-2'],
  ['maximumRedeliveries', 'many'],
  ['redeliveryDelay', '-1'],
  ['initialRedeliveryDelay', ''],
  ['backOffMultiplier', '0.5'],
  ['collisionAvoidanceFactor', '2'],
  ['useExponentialBackOff', 'yes'],
  ['nonBlockingRedelivery', 'false'],
  ['constructor', '1'],
])('a client cannot declare %s as %j', (name, value) => {
  const refusal = expect.objectContaining({ code: 'bad-header', message: expect.stringContaining(name) });
  expect(() => readRetryOverrides(undefined, [field(name, value)])).toThrow(refusal);
});
