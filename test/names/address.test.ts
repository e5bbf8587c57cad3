import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAddress, parseMatch, parseSubscribed, splitComposite, virtualTopicOf } from '../../src/names/address.ts';

const refusedWith = (code: string) => expect.objectContaining({ code });

test.each([
  ['/queue/orders', 'queue', 'public', '/queue/orders'],
  ['/topic/a/b.c', 'topic', 'public', '/topic/a/b.c'],
  ['orders', 'queue', 'public', '/queue/orders'],
  ['/exchange/x', 'queue', 'public', '/queue//exchange/x'],
  ['/temp-topic/x', 'topic', 'temporary', '/temp-topic/x'],
  ['/user/ann/queue/inbox', 'queue', 'user', '/user/ann/queue/inbox'],
  ['/user/%61nn%40shop/topic/x', 'topic', 'user', '/user/ann@shop/topic/x'],
])('%s is a %s of %s scope, %s', (text, kind, scope, full) => {
  expect(parseAddress(text)).toMatchObject({ kind, scope, full });
});

test.each(['', '/queue/', '/topic/a.>.b', '/user/queue/x', '/user/100%/queue/x', `/queue/${'x'.repeat(1024)}`])(
  'a sender cannot name %.30s',
  (text) => {
    expect(() => parseAddress(text)).toThrow(refusedWith('bad-destination'));
  },
);

test('only a whole segment is a wildcard', () => {
  const names = ['a.*', '>', '*.b', 'a*', 'a.b>', '/temp-queue/*'];
  expect(names.filter((name) => parseAddress(name).isPattern)).toEqual(['a.*', '>', '*.b']);
});

test.each([
  ['a.*', 'a.b', true],
  ['a.*', 'a', false],
  ['a.*', 'a.b.c', false],
  ['a.>', 'a', true],
  ['a.>', 'a.b.c', true],
  ['a.>', 'ab', false],
  ['a.>', 'a.*', true],
  ['a.*', 'a.>', false],
  ['a.b', 'a.*', false],
  ['a.*.>', 'a.>', false],
  ['/topic/>', '/queue/a', false],
  ['/queue/>', '/user/ann/queue/a', false],
  ['/queue/>', '/temp-queue/a', false],
])('%s covers %s: %s', (pattern, name, covers) => {
  expect(parseAddress(pattern).covers(parseAddress(name))).toBe(covers);
});

test('a subscriber names only its own per-user destinations', () => {
  expect(parseSubscribed('/user/queue/x', 'ann').full).toBe('/user/ann/queue/x');
  expect(() => parseSubscribed('/user/queue/x', undefined)).toThrow(refusedWith('forbidden'));
  expect(() => parseSubscribed('/user/bob/queue/x', 'ann')).toThrow(refusedWith('forbidden'));
});

test('whatever a user is called, senders reach that inbox and no other user shares it', () => {
  const piece = fc.constantFrom('a', '/', '%', '2F', ',', '.', '*', '>', 'queue', 'topic', '/queue/', ' ', '折');
  const user = fc.string({ unit: piece, minLength: 1, maxLength: 4 });
  const check = fc.property(user, user, (one, other) => {
    const inbox = parseSubscribed('/user/queue/x', one);
    expect(inbox.isPattern).toBe(false);
    expect(parseAddress(`/user/${encodeURIComponent(one)}/queue/x`)).toEqual(inbox);
    expect(parseAddress(inbox.full)).toEqual(inbox);
    expect(parseSubscribed('/user/queue/>', other).covers(inbox)).toBe(one === other);
  });
  fc.assert(check, { seed: 3, numRuns: 1000 });
});

test('rules and policies name per-user destinations without the user', () => {
  expect(parseMatch('/user/queue/>').covers(parseAddress('/user/ann/queue/x').generic)).toBe(true);
  expect(() => parseMatch('/user/ann/queue/x')).toThrow(refusedWith('bad-destination'));
  expect(() => parseMatch('/queue/a,/queue/b')).toThrow(refusedWith('bad-destination'));
});

test('a composite is its distinct parts, and has a limit', () => {
  expect(splitComposite('/queue/a, /topic/b ,/queue/a')).toEqual(['/queue/a', '/topic/b']);
  expect(() => splitComposite([...Array(1025).keys()].join())).toThrow(refusedWith('bad-destination'));
});

test.each([
  ['/queue/Consumer.A.VirtualTopic.orders.eu', '/topic/VirtualTopic.orders.eu'],
  ['/queue/Consumer.A.orders', undefined],
  ['/queue/Consumer.A.B.VirtualTopic.orders', undefined],
  ['/topic/Consumer.A.VirtualTopic.orders', undefined],
  ['/user/ann/queue/Consumer.A.VirtualTopic.orders', undefined],
])('%s is fed by %s', (queue, topic) => {
  expect(virtualTopicOf(parseAddress(queue))?.full).toBe(topic);
});
