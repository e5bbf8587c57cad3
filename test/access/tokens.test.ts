import { generateKeyPairSync } from 'node:crypto';
import { CompactSign, UnsecuredJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import type { Access } from '../../src/access/access.ts';
import type { JwtSettings } from '../../src/config/settings.ts';
import { parseAddress } from '../../src/names/address.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { OperatorError } from '../../src/runtime/errors.ts';
import { accessWith, outcomeOf, SECRET, sign } from './support.ts';

const NOW_S = 1_800_000_000;
const remoteAddress = '10.0.0.1';
const clock = { ...systemClock, now: () => NOW_S * 1000 };
const rsa = generateKeyPairSync('rsa', { modulusLength: 2048 });
const pemOf = ({ publicKey }: typeof rsa) => publicKey.export({ type: 'spki', format: 'pem' }) as string;

const withJwt = (jwt: Partial<JwtSettings> = { secret: SECRET }) =>
  accessWith({ jwt: { groupsClaim: 'groups', ...jwt } }, clock);
const identityOf = async (access: Access, token: string | Promise<string>) =>
  access.logIn({ passcode: await token, remoteAddress });
const logIn = (access: Access, token: string | Promise<string>) => outcomeOf(() => identityOf(access, token));

test('a token may come as the passcode or as a bearer, and the login beside it counts for nothing', async () => {
  const access = await withJwt();
  const token = await sign({ sub: 'ann', groups: ['staff'], exp: NOW_S + 60 });
  for (const credentials of [{ passcode: token }, { authorization: `bearer ${token}` }]) {
    expect(await access.logIn({ login: 'root', ...credentials, remoteAddress })).toMatchObject({
      user: 'ann',
      groups: ['staff', 'everyone'],
      expiresAt: (NOW_S + 60) * 1000,
    });
  }
});

test.each([
  ['expired', () => sign({ sub: 'ann', exp: NOW_S }), 'token-expired'],
  ['not yet valid', () => sign({ sub: 'ann', nbf: NOW_S + 60 }), 'login-failed'],
  ['signed with another secret', () => sign({ sub: 'ann' }, Buffer.from(`not ${SECRET}`)), 'login-failed'],
  ['not signed', () => new UnsecuredJWT({ sub: 'ann' }).encode(), 'login-failed'],
  ['cut short', async () => (await sign({ sub: 'ann' })).slice(0, -4), 'login-failed'],
])('a token that is %s is refused', async (_, make, code) => {
  expect(await logIn(await withJwt(), make())).toBe(code);
});

test.each([undefined, '', 42, ['ann'], 'ann\nbob', 'ann\0', 'ann\ud800', 'a'.repeat(256)])(
  'the sub %j names no user',
  async (sub) => expect(await logIn(await withJwt(), sign({ sub }))).toBe('login-failed'),
);

test('a refusal does not repeat the token', async () => {
  const header = Buffer.from(JSON.stringify({ alg: 'HS256', crit: ['private-words'] })).toString('base64url');
  const refusal = await identityOf(await withJwt(), `${header}.e30.c2ln`).catch((error) => error);
  expect(refusal.code).toBe('login-failed');
  expect(refusal.message).not.toContain('private-words');
});

test.each([
  ['groups', { groups: 'staff' }, ['staff']],
  ['groups', { groups: 'not admins' }, ['not admins']],
  ['groups', { groups: ['anonymous', 'staff', 7, ['admins'], { admins: true }] }, ['staff']],
  ['realm_access.roles', { realm_access: { roles: ['staff'] }, groups: ['admins'] }, ['staff']],
  ['https://shop.example/groups', { 'https://shop.example/groups': ['staff'] }, ['staff']],
  ['realm_access.roles', {}, []],
  ['constructor.name', {}, []],
  ['scope', { scope: ' orders:read  staff admins' }, ['orders:read', 'staff']],
  ['scp', { scp: ['a b', 'c'] }, ['a b', 'c']],
  [['access', 'shop.example', 'roles'], { access: { 'shop.example': { roles: ['staff'] } } }, ['staff']],
])('the claim %s of %j gives the groups %j', async (groupsClaim, claims, groups) => {
  const identity = await identityOf(await withJwt({ secret: SECRET, groupsClaim }), sign({ sub: 'ann', ...claims }));
  expect(identity.groups).toEqual([...groups, 'everyone']);
});

test.each([
  [undefined, { sub: 'admins' }, false],
  [undefined, { groups: ['admins'] }, false],
  [['operators'], { groups: ['admins'] }, false],
  [['operators'], { groups: ['staff', 'operators'] }, true],
  [['admins'], { groups: 'admins' }, true],
])('under the adminGroups %j, a token with %j is an admin: %s', async (adminGroups, claims, isAdmin) => {
  const access = await withJwt({ secret: SECRET, adminGroups });
  const identity = await identityOf(access, sign({ sub: 'ann', ...claims }));
  const mayWrite = access.mayWrite(identity, parseAddress('/queue/q'));
  expect([access.isAdmin(identity), mayWrite, access.isVisitor(identity)]).toEqual([isAdmin, isAdmin, !isAdmin]);
});

test("a token cannot take a configured user's name, by login, by renewal or by coming before the user", async () => {
  const jwt = { secret: SECRET, groupsClaim: 'groups' };
  const access = await accessWith({ users: [{ name: 'shop', password: 'x', groups: [] }], jwt });
  const token = await sign({ sub: 'shop' });
  const shop = await access.logIn({ login: 'shop', passcode: 'x', remoteAddress });
  expect([await logIn(access, token), await outcomeOf(() => access.renew(shop, token))]).toEqual([
    'login-failed',
    'login-failed',
  ]);

  const before = await accessWith({ jwt });
  const [impostor, ann] = [await identityOf(before, token), await identityOf(before, sign({ sub: 'ann' }))];
  expect([access.recheck(impostor), access.recheck(ann)]).toEqual([undefined, ann]);
});

test('an admin by token does not outlast a change of adminGroups', async () => {
  const before = await withJwt({ secret: SECRET, adminGroups: ['operators'] });
  const admin = await identityOf(before, sign({ sub: 'ann', groups: ['operators'] }));
  expect((await withJwt()).recheck(admin)).toBeUndefined();
});

test.each([
  [{ iss: 'shop', aud: 'push' }, 'ann'],
  [{ iss: 'shop', aud: ['other', 'push'] }, 'ann'],
  [{ iss: 'shop', client_id: 'push' }, 'ann'],
  [{ iss: 'shop', azp: 'push' }, 'ann'],
  [{ iss: 'shop', aud: 'other', azp: 'push', client_id: 'push' }, 'login-failed'],
  [{ iss: 'shop', aud: 'pushing' }, 'login-failed'],
  [{ iss: 'shop' }, 'login-failed'],
  [{ iss: 'other', aud: 'push' }, 'login-failed'],
])('with an issuer and an audience, %j gives %s', async (claims, outcome) => {
  const access = await withJwt({ secret: SECRET, issuer: 'shop', audience: 'push' });
  expect(await logIn(access, sign({ sub: 'ann', ...claims }))).toBe(outcome);
});

test.each([
  [{ nbf: NOW_S + 30, iat: NOW_S + 30 }, 'ann'],
  [{ nbf: NOW_S + 31 }, 'login-failed'],
  [{ iat: NOW_S + 31 }, 'login-failed'],
  [{ exp: NOW_S + 1 }, 'ann'],
  [{ exp: NOW_S - 1 }, 'token-expired'],
])('the times %j give %s', async (claims, outcome) => {
  expect(await logIn(await withJwt(), sign({ sub: 'ann', ...claims }))).toBe(outcome);
});

test.each(['exp', 'nbf', 'iat'])('an %s that is no number is refused', async (name) => {
  const token = new CompactSign(Buffer.from(JSON.stringify({ sub: 'ann', [name]: 'never' })))
    .setProtectedHeader({ alg: 'HS256' })
    .sign(Buffer.from(SECRET));
  expect(await logIn(await withJwt(), token)).toBe('login-failed');
});

test('of a great many groups, a connection keeps those in use and a few others', async () => {
  const access = await accessWith({
    jwt: { secret: SECRET, groupsClaim: 'groups', adminGroups: ['g4999'] },
    rules: [{ match: '/topic/a', read: ['g4000'], write: ['g4001'] }],
    quotas: [{ group: 'g4002', connections: 1 }],
  });
  const many = Array.from({ length: 5000 }, (_, index) => `g${index}`);
  const { groups } = await identityOf(access, sign({ sub: 'ann', groups: ['x'.repeat(9000), ...many] }));
  expect(groups).toEqual([...many.slice(0, 200), 'g4000', 'g4001', 'g4002', 'everyone', 'admins']);
});

test('a renewal cannot bring a longer token than a CONNECT can', async () => {
  const access = await withJwt();
  const ann = await identityOf(access, sign({ sub: 'ann' }));
  await expect(access.renew(ann, await sign({ sub: 'ann', note: 'x'.repeat(50_000) }))).rejects.toThrow(
    'longer than 65536',
  );
});

test('renewal takes only a good token for the same user, and takes its groups and expiry', async () => {
  const access = await withJwt();
  const ann = await identityOf(access, sign({ sub: 'ann', groups: ['staff'], exp: NOW_S + 1 }));
  expect(await access.renew(ann, `${await sign({ sub: 'ann', exp: NOW_S + 600 })}\n`)).toMatchObject({
    groups: ['everyone'],
    expiresAt: (NOW_S + 600) * 1000,
  });
  for (const token of [await sign({ sub: 'bob' }), 'nonsense', '']) {
    expect(await outcomeOf(() => access.renew(ann, token))).toBe('login-failed');
  }
});

describe('a public key', () => {
  test.each([
    ['RS256', rsa],
    ['PS512', rsa],
    ['ES256', generateKeyPairSync('ec', { namedCurve: 'P-256' })],
    ['ES384', generateKeyPairSync('ec', { namedCurve: 'P-384' })],
    ['ES512', generateKeyPairSync('ec', { namedCurve: 'P-521' })],
    ['EdDSA', generateKeyPairSync('ed25519')],
  ])('verifies %s', async (alg, pair) => {
    expect(await logIn(await withJwt({ publicKey: pemOf(pair) }), sign({ sub: 'ann' }, pair.privateKey, { alg }))).toBe(
      'ann',
    );
  });

  test('is never used as a shared secret', async () => {
    const token = sign({ sub: 'ann' }, Buffer.from(pemOf(rsa)));
    expect(await logIn(await withJwt({ publicKey: pemOf(rsa) }), token)).toBe('login-failed');
  });

  test('takes only the algorithms that are listed', async () => {
    const access = await withJwt({ publicKey: pemOf(rsa), algorithms: ['PS256'] });
    expect(await logIn(access, sign({ sub: 'ann' }, rsa.privateKey, { alg: 'RS256' }))).toBe('login-failed');
  });

  test.each([
    ['is not PEM', { publicKey: 'words' }],
    ['is too short', { publicKey: pemOf(generateKeyPairSync('rsa', { modulusLength: 1024 })) }],
    ['does not fit the algorithms', { publicKey: pemOf(rsa), algorithms: ['ES256'] }],
  ])('that %s stops the start', (_, jwt) => expect(withJwt(jwt)).rejects.toThrow(OperatorError));
});
