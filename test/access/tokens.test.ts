import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { UnsecuredJWT } from 'jose';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { Access } from '../../src/access/access.ts';
import type { JwtSettings } from '../../src/config/settings.ts';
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
      groups: ['staff', 'everyone', 'visitors'],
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
])('the claim %s of %j gives the groups %j', async (groupsClaim, claims, groups) => {
  const identity = await identityOf(await withJwt({ secret: SECRET, groupsClaim }), sign({ sub: 'ann', ...claims }));
  expect(identity.groups).toEqual([...groups, 'everyone', 'visitors']);
});

test('a user named admins, or after an admin, is no admin', async () => {
  const users = [{ name: 'root', password: 'x', groups: ['admins'] }];
  const access = await accessWith({ users, jwt: { secret: SECRET, groupsClaim: 'groups' } });
  for (const sub of ['admins', 'root']) {
    const identity = await identityOf(access, sign({ sub }));
    expect([access.isAdmin(identity), access.recheck(identity)?.groups]).toEqual([false, ['everyone', 'visitors']]);
  }
});

test('issuer and audience are checked when they are set', async () => {
  const access = await withJwt({ secret: SECRET, issuer: 'shop', audience: 'push' });
  const claims = [{ iss: 'shop', aud: ['push'] }, { iss: 'shop' }, { iss: 'other', aud: 'push' }];
  const outcomes = await Promise.all(claims.map((claim) => logIn(access, sign({ sub: 'ann', ...claim }))));
  expect(outcomes).toEqual(['ann', 'login-failed', 'login-failed']);
});

test('renewal takes only a good token for the same user, and takes its groups and expiry', async () => {
  const access = await withJwt();
  const ann = await identityOf(access, sign({ sub: 'ann', groups: ['staff'], exp: NOW_S + 1 }));
  expect(await access.renew(ann, `${await sign({ sub: 'ann', exp: NOW_S + 600 })}\n`)).toMatchObject({
    groups: ['everyone', 'visitors'],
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

test('a key set is fetched once, and while it cannot be, logins are unavailable rather than failed', async () => {
  let status = 503;
  let fetches = 0;
  const server = createServer((_, response) => {
    fetches++;
    response
      .writeHead(status)
      .end(JSON.stringify({ keys: [{ ...rsa.publicKey.export({ format: 'jwk' }), kid: 'a' }] }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const jwksUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}/keys`;
  const access = await withJwt({ jwksUrl });
  const token = await sign({ sub: 'ann' }, rsa.privateKey, { alg: 'RS256', kid: 'a' });
  expect(await logIn(access, token)).toBe('login-unavailable');

  status = 200;
  expect(await Promise.all(Array.from({ length: 50 }, () => logIn(access, token)))).toEqual(Array(50).fill('ann'));
  expect(await logIn(access, sign({ sub: 'ann' }, rsa.privateKey, { alg: 'RS256', kid: 'b' }))).toBe('login-failed');
  expect(await logIn(access, sign({ sub: 'ann' }))).toBe('login-failed');
  expect(fetches).toBe(2);

  server.close().closeAllConnections();
  expect(await logIn(await withJwt({ jwksUrl }), token)).toBe('login-unavailable');
});
