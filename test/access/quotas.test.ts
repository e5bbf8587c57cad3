import { expect, test } from 'vitest';
import { createAccess } from '../../src/access/create-access.ts';
import { NO_QUOTA } from '../../src/access/quotas.ts';
import { parseAddress } from '../../src/names/address.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { accessWith, SECRET, sign } from './support.ts';

const MIB = 1024 * 1024;
const VISITOR = {
  connections: 100,
  subscriptions: 1000,
  durableSubscriptions: 10,
  searches: 64,
  schedules: 0,
  messageBytes: MIB,
  memoryBytes: 8 * MIB,
  storedBytes: 64 * MIB,
  framesPerSecond: 200,
  bytesPerSecond: MIB,
};

async function withQuotas(quotas, rules = []) {
  const users = [
    { name: 'shop', password: 'pw', groups: ['services'] },
    { name: 'guest', password: 'pw', groups: ['visitors'] },
  ];
  const jwt = { secret: SECRET, groupsClaim: 'groups', adminGroups: ['admins'] };
  const access = await accessWith({ users, jwt, anonymous: true, quotas, rules });
  const logIn = (credentials) => access.logIn({ ...credentials, remoteAddress: '' });
  const holder = async (...groups) => logIn({ passcode: await sign({ sub: 'ann', groups }) });
  return {
    access,
    holder,
    shop: await logIn({ login: 'shop', passcode: 'pw' }),
    guest: await logIn({ login: 'guest', passcode: 'pw' }),
    noOne: await logIn({}),
  };
}

test('only visitors have a quota by default, and anonymous ones no durable subscriptions', async () => {
  const { access, holder, shop, noOne } = await withQuotas([]);
  const [ann, admin] = [await holder(), await holder('admins', 'visitors')];
  expect([ann, noOne, shop, admin].map((identity) => access.isVisitor(identity))).toEqual([true, true, false, false]);
  expect(access.quotaOf(ann)).toEqual(VISITOR);
  expect(access.quotaOf(noOne)).toEqual({ ...VISITOR, durableSubscriptions: 0 });
  expect(access.quotaOf(shop)).toBe(NO_QUOTA);
  expect(access.quotaOf(admin)).toBe(NO_QUOTA);
});

test('with no auth, no one is a visitor', async () => {
  const access = await createAccess({}, systemClock);
  const identity = await access.logIn({ remoteAddress: '' });
  expect([access.isVisitor(identity), access.quotaOf(identity)]).toEqual([false, NO_QUOTA]);
});

test('an entry replaces the default, and the most generous entry wins field by field', async () => {
  const { access, holder, shop } = await withQuotas([
    { group: 'visitors', connections: 20, schedules: 5 },
    { group: 'services', connections: -1, schedules: 2 },
    { group: 'staff', connections: 30 },
  ]);
  expect(access.quotaOf(await holder())).toEqual({ ...VISITOR, connections: 20, schedules: 5 });
  expect(access.quotaOf(await holder('staff', 'services'))).toEqual({
    ...VISITOR,
    connections: Infinity,
    schedules: 5,
  });
  expect(access.quotaOf(shop)).toEqual({ ...NO_QUOTA, schedules: 2 });
});

test('equal quotas are one frozen object, and a quota with no limit is NO_QUOTA', async () => {
  const unlimited = Object.fromEntries(Object.keys(VISITOR).map((field) => [field, -1]));
  const { access, holder } = await withQuotas([
    { group: 'services', ...unlimited },
    { group: 'staff', connections: 100 },
  ]);
  expect(access.quotaOf(await holder('staff'))).toBe(access.quotaOf(await holder('other')));
  expect(Object.isFrozen(access.quotaOf(await holder()))).toBe(true);
  expect(access.quotaOf(await holder('services'))).toBe(NO_QUOTA);
});

test.each([
  [[{ group: 'visitors', durableSubscriptions: 50 }], 0],
  [
    [
      { group: 'visitors', durableSubscriptions: 50 },
      { group: 'anonymous', durableSubscriptions: 2 },
    ],
    2,
  ],
])('under %j an anonymous client has %d durable subscriptions', async (quotas, most) => {
  const { access, noOne } = await withQuotas(quotas);
  expect(access.quotaOf(noOne).durableSubscriptions).toBe(most);
});

test('in a rule, visitors is a group like any other', async () => {
  const rules = [{ match: '/topic/a', read: ['visitors'], write: [] }];
  const { access, holder, shop, guest, noOne } = await withQuotas([], rules);
  const identities = [await holder(), noOne, shop, await holder('visitors'), guest];
  const readers = identities.map((identity) => access.mayRead(identity, parseAddress('/topic/a')));
  expect(readers).toEqual([false, false, false, true, true]);
});

test('a group of your own called visitors makes no one a visitor', async () => {
  const { access, holder, guest } = await withQuotas([{ group: 'visitors', connections: 20 }]);
  for (const identity of [guest, await holder('admins', 'visitors')]) {
    expect([access.isVisitor(identity), access.quotaOf(identity)]).toEqual([false, NO_QUOTA]);
  }
});
