import { describe, expect, test } from 'vitest';
import { ADMIN, attempts, JOBS, NEWS, refused, taken, World } from '../support/world.ts';
import { as, FORBIDDEN, guarded, guardedWorld } from './guarded.ts';

const allowing = (...matches: string[]) => ({
  rules: matches.map((match) => ({ match, read: ['everyone'], write: ['everyone'] })),
});

describe('a reload', () => {
  test('ends the subscriptions that are no longer allowed, and no others, and fails nothing', async () => {
    const world = await guardedWorld(allowing('/queue/>', NEWS));
    await world.send(JOBS, 'job');
    const ann = await as('ann');
    const [losing, keeping] = [await world.consumer(JOBS, {}, ann), await world.consumer(NEWS, {}, ann)];
    await world.reload(guarded(allowing(NEWS)));
    expect(await losing.refusal()).toMatchObject(FORBIDDEN);
    await keeping.send(NEWS, 'news');
    expect([taken(keeping), attempts(await world.drain(JOBS))]).toEqual([['news'], ['job 1*']]);
  });

  test('gives and takes the right to send, on connections that have sent there before', async () => {
    const world = await guardedWorld(allowing(JOBS));
    const client = await world.connect(await as('ann'));
    await client.send(JOBS);
    await world.reload(guarded(allowing(NEWS)));
    await client.send(NEWS);
    await expect(client.send(JOBS)).rejects.toMatchObject(FORBIDDEN);
  });

  test('applies to a login that was still being checked', async () => {
    const world = await guardedWorld(allowing(JOBS));
    const client = world.dial();
    client.post('CONNECT', await as('ann'));
    await world.reload(
      guarded({ ...allowing(JOBS), jwt: { secret: 'a new secret, and just as long as the old one' } }),
    );
    await expect(client.send(JOBS)).rejects.toMatchObject(refused('login-failed'));
  });

  test.each([
    ['removed', []],
    ['given another password', [{ name: 'shop', password: 'another long password' }]],
  ])('ends the connections of a user who was %s', async (_, users) => {
    const world = await guardedWorld({ users: [ADMIN, { name: 'shop', password: 'a long password' }] });
    const shop = await world.connect({ login: 'shop', passcode: 'a long password' });
    const other = await world.connect(await as('ann'));
    await world.reload(guarded({ users: [ADMIN, ...users] }));
    expect([(await shop.refusal()).code, other.isClosed]).toEqual(['login-failed', false]);
  });

  test('that adds auth ends the connections that had none', async () => {
    const world = await World.open();
    const stranger = await world.connect({ login: 'admin' });
    await world.reload(guarded({}));
    expect(await stranger.refusal()).toMatchObject(refused('login-failed'));
  });

  test('applies policies and limits to the queues and connections that there are', async () => {
    const world = await World.open();
    const [one, other] = [await world.connect(), await world.connect()];
    await one.send(JOBS);
    await world.reload({ destinations: [{ match: JOBS, maxMessages: 1 }], limits: { maxFrameBytes: 2000 } });
    await expect(one.send(JOBS)).rejects.toMatchObject(refused('destination-full'));
    await expect(other.send(NEWS, 'x'.repeat(2000))).rejects.toMatchObject(refused('frame-too-large'));
  });

  test('that makes a queue a dead-letter queue takes it from wildcards', async () => {
    const world = await World.open();
    await world.send('failed', 'first');
    const worker = await world.consumer('>');
    await world.reload({ destinations: [{ match: JOBS, deadLetter: { queue: 'failed' } }] });
    await world.send('failed', 'second');
    expect(taken(worker)).toEqual(['first']);
  });
});
