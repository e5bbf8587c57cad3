import { describe, expect, test } from 'vitest';
import { createAccess } from '../../src/access/create-access.ts';
import { hashPassword } from '../../src/access/password-hash.ts';
import { parseAddress, parseSubscribed } from '../../src/names/address.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { accessWith, outcomeOf, SECRET, sign } from './support.ts';

const remoteAddress = '10.0.0.1';
const jwt = { secret: SECRET, groupsClaim: 'groups' };
const shop = { name: 'shop', password: 'right', groups: ['services'] };
const asShop = { login: 'shop', passcode: 'right', remoteAddress };

test('with no auth any login is its own user, with every right', async () => {
  const access = await createAccess({}, systemClock);
  const identity = await access.logIn({ login: 'admin', passcode: 'anything', remoteAddress });
  expect([identity.user, access.isAdmin(identity)]).toEqual(['admin', true]);
  expect(access.mayRead(identity, parseAddress('/queue/>'))).toBe(true);
  expect(access.logIn({ login: '', remoteAddress })).toMatchObject({ user: undefined });
});

test('only a client with no credentials at all is anonymous, and only if the config says so', async () => {
  const access = await accessWith({ anonymous: true, users: [shop] });
  expect(access.logIn({ login: '', passcode: '', remoteAddress })).toMatchObject({
    user: undefined,
    groups: ['anonymous'],
  });
  const tries = [{ login: 'shop' }, { passcode: 'x' }, { authorization: 'Bearer x' }, { authorization: 'Other x' }];
  const outcomes = tries.map((credentials) => outcomeOf(() => access.logIn({ ...credentials, remoteAddress })));
  expect(await Promise.all(outcomes)).toEqual(Array(4).fill('login-failed'));
  const closed = await accessWith({ users: [shop] });
  expect(await outcomeOf(() => closed.logIn({ remoteAddress }))).toBe('login-failed');
});

test('a real hash lets its user in', async () => {
  const access = await accessWith({ users: [{ name: 'shop', passwordHash: await hashPassword('right'), groups: [] }] });
  expect(await outcomeOf(() => access.logIn(asShop))).toBe('shop');
});

describe('rules', async () => {
  const access = await accessWith({
    rules: [
      { match: '/topic/news.>', read: ['everyone'], write: ['services'] },
      { match: '/topic/news.staff', read: [], write: ['staff'] },
      { match: '/topic/prices.*', read: ['anonymous'], write: [] },
      { match: '/queue/>', read: ['services'], write: ['services'] },
      { match: '/topic/VirtualTopic.Orders', read: ['services', 'staff'], write: [] },
      { match: '/user/queue/>', read: [], write: ['services'] },
    ],
  });

  test.each([
    ['everyone', 'read', '/topic/news.today', true],
    ['everyone', 'read', '/topic/news', true],
    ['everyone', 'read', '/topic/news.*.uk', true],
    ['everyone', 'read', '/topic/news.>', true],
    ['everyone', 'read', '/topic/newsroom', false],
    ['everyone', 'read', '/queue/news.today', false],
    ['everyone', 'read', '/topic/*.today', false],
    ['everyone', 'read', '/topic/>', false],
    ['everyone', 'write', '/topic/news.today', false],
    ['staff', 'write', '/topic/news.staff', true],
    ['services', 'write', '/topic/news.staff', true],
    ['anonymous', 'read', '/topic/news.today', false],
    ['anonymous', 'read', '/topic/prices.*', true],
    ['anonymous', 'read', '/topic/prices.>', false],
    ['everyone', 'read', '/topic/prices.tea', false],
    ['services', 'read', '/queue/Consumer.A.VirtualTopic.Orders', true],
    ['services', 'read', '/queue/Consumer.A.VirtualTopic.Salaries', false],
    ['services', 'read', '/queue/Consumer.*.VirtualTopic.>', false],
    ['services', 'write', '/queue/Consumer.A.VirtualTopic.Orders', false],
    ['staff', 'read', '/queue/Consumer.A.VirtualTopic.Orders', false],
    ['services', 'read', '/queue/ActiveMQ.DLQ', true],
    ['services', 'read', '/queue/ActiveMQ.DLQ.User', false],
    ['services', 'read', 'ActiveMQ.DLQ.User', false],
    ['admins', 'read', '/queue/ActiveMQ.DLQ.User', true],
    ['admins', 'write', '/topic/anything', true],
    ['everyone', 'read', '/user/queue/inbox', true],
    ['everyone', 'read', '/user/topic/>', true],
    ['everyone', 'write', '/user/ann/queue/inbox', false],
    ['services', 'write', '/user/bob/queue/inbox', true],
    ['services', 'write', '/user/bob/topic/alerts', false],
  ])('%s, to %s %s: %s', (group, right, name, allowed) => {
    const identity = { user: 'ann', groups: [group], expiresAt: undefined };
    expect(
      right === 'read'
        ? access.mayRead(identity, parseSubscribed(name, 'ann'))
        : access.mayWrite(identity, parseAddress(name)),
    ).toBe(allowed);
  });
});

describe('after a reload', async () => {
  const before = await accessWith({ users: [shop], jwt, anonymous: true });
  const user = await before.logIn(asShop);
  const holder = await before.logIn({ passcode: await sign({ sub: 'ann' }), remoteAddress });
  const noOne = await before.logIn({ remoteAddress });

  test('a user has the new groups, and the others are as they were', async () => {
    const after = await accessWith({ users: [{ ...shop, groups: ['staff'] }], jwt, anonymous: true });
    expect([user, holder, noOne].map((identity) => after.recheck(identity)?.groups)).toEqual([
      ['staff', 'everyone'],
      ['everyone'],
      ['anonymous'],
    ]);
  });

  test.each([
    ['changed', { users: [{ ...shop, password: 'new' }], jwt: { ...jwt, secret: `new ${SECRET}` } }],
    ['gone', {}],
  ])('no one stays whose way in is %s', async (_, auth) => {
    const after = await accessWith(auth);
    expect([user, holder, noOne].map((identity) => after.recheck(identity))).toEqual([undefined, undefined, undefined]);
  });

  test('a name that was merely claimed, with no auth, does not become that user', async () => {
    const claimed = await (await createAccess({}, systemClock)).logIn({ login: 'shop', remoteAddress });
    expect(before.recheck(claimed)).toBeUndefined();
  });
});
