import { describe, expect, test } from 'vitest';
import { attempts, JOBS, NEWS, refused, taken, type World } from '../support/world.ts';
import { AS_ADMIN, as, FORBIDDEN, guardedWorld } from './guarded.ts';
import { startKeyServer } from './key-server.ts';

const rules = [
  { match: JOBS, read: ['everyone'], write: ['everyone'] },
  { match: NEWS, read: ['staff'], write: ['staff'] },
];
const lasting = (world: World, seconds: number, claims = {}, user = 'ann') =>
  as(user, { exp: world.clock.now() / 1000 + seconds, ...claims });

test('a token may come as a bearer, and frames behind its CONNECT wait for the check', async () => {
  const world = await guardedWorld({ rules });
  const client = world.dial();
  client.post('CONNECT', { 'accept-version': '1.2', Authorization: `Bearer ${(await as('ann')).passcode}` });
  await client.sendAll(JOBS, ['a', 'b']);
  expect(await world.waiting(JOBS)).toEqual(['a', 'b']);
});

test('a connection ends when its token does, and its deliveries have not failed', async () => {
  const world = await guardedWorld({ rules });
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS, {}, await lasting(world, 60));
  await world.advance(59_999);
  expect(worker.isClosed).toBe(false);
  await world.advance(1001);
  expect(await worker.refusal()).toMatchObject(refused('token-expired'));
  expect(attempts(await world.drain(JOBS))).toEqual(['job 1*']);
});

describe('a SEND to /auth/renew', () => {
  async function connected(claims = {}) {
    const world = await guardedWorld({ rules });
    return { world, client: await world.connect(await lasting(world, 60, claims)) };
  }

  test('keeps it until the new token ends, and is no message', async () => {
    const { world, client } = await connected();
    const watcher = await world.consumer('>', {}, AS_ADMIN);
    const { passcode } = await lasting(world, 120);
    await client.send('/auth/renew', passcode);
    await world.advance(119_000);
    expect(client.isClosed).toBe(false);
    await world.advance(2000);
    expect(await client.refusal()).toMatchObject(refused('token-expired'));
    expect(taken(watcher)).toEqual([]);
    expect(JSON.stringify(world.log.lines)).not.toContain(passcode);
  });

  test('gives its groups to the very next frame', async () => {
    const { world, client } = await connected();
    client.post('SEND', { destination: '/auth/renew' }, (await lasting(world, 60, { groups: ['staff'] })).passcode);
    expect((await client.subscribe(NEWS)).command).toBe('RECEIPT');
  });

  test('ends a subscription that its groups no longer allow', async () => {
    const { world, client } = await connected({ groups: ['staff'] });
    await client.subscribe(NEWS);
    client.post('SEND', { destination: '/auth/renew' }, (await lasting(world, 60)).passcode);
    expect(await client.refusal()).toMatchObject(FORBIDDEN);
  });

  test.each<[string, string, (world: World) => Promise<{ passcode: string }>]>([
    ["another user's token", 'login-failed', (world) => lasting(world, 60, {}, 'bob')],
    ['an expired one', 'token-expired', (world) => lasting(world, -60)],
    ['no token', 'login-failed', async () => ({ passcode: 'nonsense' })],
  ])('with %s is refused as %s', async (_, code, token) => {
    const { world, client } = await connected();
    await expect(client.send('/auth/renew', (await token(world)).passcode)).rejects.toMatchObject(refused(code));
  });
});

test.each([
  [{}, undefined],
  [{ refusals: 'receipt' }, 'login-unavailable'],
])('a renewal that cannot be checked leaves the old token in force (%j)', async (headers, told) => {
  const signer = await startKeyServer();
  const world = await guardedWorld({ rules, jwt: signer.jwt });
  const exp = world.clock.now() / 1000 + 60;
  const client = await world.connect({ passcode: await signer.sign('a', { exp, groups: ['staff'] }), ...headers });
  const receipt = await client.send('/auth/renew', await signer.sign('new', { exp: exp + 600 }));
  expect(receipt.headers.refused).toBe(told);
  expect(world.log.lines).toContainEqual(expect.objectContaining({ code: 'login-unavailable' }));
  await world.advance(59_000);
  expect((await client.send(NEWS, 'as staff')).headers).not.toHaveProperty('refused');
  await world.advance(2000);
  expect(await client.refusal()).toMatchObject(refused('token-expired'));
});
