import { expect, test } from 'vitest';
import { settingsFrom } from '../../src/config/load.ts';
import { prepare } from '../../src/configuration.ts';
import { TestClock } from '../support/clock.ts';
import { startKeyServer } from './key-server.ts';
import { outcomeOf, sign } from './support.ts';

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;

async function start() {
  const [signer, clock] = [await startKeyServer(), new TestClock()];
  const settings = await settingsFrom({ auth: { jwt: signer.jwt } });
  let configuration = await prepare(settings, clock);
  const present = (passcode: string) => outcomeOf(() => configuration.access.logIn({ passcode, remoteAddress: '' }));
  const logIn = async (kid: string) => present(await signer.sign(kid));
  const reload = async () => {
    configuration = await prepare(settings, clock, configuration);
  };
  return { signer, clock, present, logIn, reload };
}

test('logins are unavailable until the keys can be fetched, and then share one fetch', async () => {
  const { signer, logIn, present } = await start();
  signer.state = 'down';
  expect(await logIn('a')).toBe('login-unavailable');
  signer.state = 'up';
  expect(await Promise.all(Array.from({ length: 50 }, () => logIn('a')))).toEqual(Array(50).fill('ann'));
  expect([await present(await sign({ sub: 'ann', aud: 'push' })), signer.fetches]).toEqual(['login-failed', 2]);
});

test('an unknown kid is unavailable until it can be looked up, and fails only once it has been', async () => {
  const { signer, clock, logIn } = await start();
  expect(await logIn('b')).toBe('login-failed');
  signer.kids.push('b');
  await clock.advance(4999);
  expect([await logIn('b'), signer.fetches]).toEqual(['login-unavailable', 1]);
  await clock.advance(1);
  expect([await logIn('b'), signer.fetches]).toEqual(['ann', 2]);
  await clock.advance(5000);
  expect([await logIn('c'), signer.fetches]).toEqual(['login-failed', 3]);
  await clock.advance(5000);
  signer.state = 'down';
  expect([await logIn('c'), await logIn('c'), signer.fetches]).toEqual(['login-unavailable', 'login-unavailable', 4]);
});

test('a withdrawn key lets no one in once the keys are ten minutes old', async () => {
  const { signer, clock, logIn } = await start();
  await logIn('a');
  signer.kids = ['b'];
  await clock.advance(10 * MINUTE - 1);
  expect(await logIn('a')).toBe('ann');
  await clock.advance(1);
  expect([await logIn('a'), signer.fetches, clock.alarms]).toEqual(['login-failed', 2, 0]);
});

test('the last good keys serve for a day, also across a reload', async () => {
  const { signer, clock, logIn, reload } = await start();
  await logIn('a');
  signer.state = 'down';
  await clock.advance(DAY - 1);
  expect(await logIn('a')).toBe('ann');
  await reload();
  expect([await logIn('a'), signer.fetches]).toEqual(['ann', 2]);
  await clock.advance(1);
  expect(await logIn('a')).toBe('login-unavailable');
  signer.state = 'up';
  expect(await logIn('a')).toBe('ann');
});

test('a key server that hangs holds up logins for one second, and none after that', async () => {
  const { signer, clock, logIn } = await start();
  await logIn('a');
  signer.state = 'hanging';
  await clock.advance(10 * MINUTE);
  const first = logIn('a');
  await signer.nextFetch();
  await clock.advance(1000);
  expect([await first, await logIn('a')]).toEqual(['ann', 'ann']);

  signer.become('down');
  expect(await logIn('unknown')).toBe('login-unavailable');
  signer.state = 'hanging';
  await clock.advance(5000);
  const retried = signer.nextFetch();
  expect(await logIn('a')).toBe('ann');
  await retried;
  expect([signer.fetches, clock.alarms]).toEqual([3, 0]);
});
