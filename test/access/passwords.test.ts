import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import type { Access } from '../../src/access/access.ts';
import { hashPassword, isPasswordHash, matchesHash } from '../../src/access/password-hash.ts';
import { GuessThrottle } from '../../src/access/passwords.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { accessWith, outcomeOf } from './support.ts';

vi.mock('../../src/access/password-hash.ts', { spy: true });

const HOME = '10.0.0.1';
const ELSEWHERE = '10.0.0.2';

function logIn(access: Access, login: string, passcode: string, remoteAddress = HOME) {
  return outcomeOf(() => access.logIn({ login, passcode, remoteAddress }));
}

test('a hash is salted, and matches only its own password', async () => {
  const [hash, again] = [await hashPassword('pässword'), await hashPassword('pässword')];
  expect(hash).not.toBe(again);
  expect([await matchesHash('pässword', hash), await matchesHash('password', hash)]).toEqual([true, false]);
  const costly = hash.replace(':15:', ':30:');
  expect([hash, hash.slice(0, -1), costly, 'pässword'].map(isPasswordHash)).toEqual([true, false, false, false]);
});

describe('logins', () => {
  let access: Access;

  beforeEach(async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    // scrypt itself runs on the real clock, so here it is a wait of 100 ms.
    vi.mocked(matchesHash)
      .mockReset()
      .mockImplementation((password, hash) => new Promise((done) => setTimeout(done, 100, hash === `#${password}`)));
    const hashed = ['ann', 'bob', 'cat'].map((name) => ({ name, passwordHash: `#${name}'s`, groups: [] }));
    access = await accessWith({ users: [{ name: 'shop', password: 'right', groups: ['services'] }, ...hashed] });
  });

  afterEach(() => void vi.useRealTimers());

  /** Runs the attempts together, and gives each one's outcome and how long it took. */
  async function timed(...attempts: Promise<string | undefined>[]) {
    const from = performance.now();
    const outcomes = Promise.all(attempts.map(async (attempt) => [await attempt, performance.now() - from]));
    await vi.runAllTimersAsync();
    return outcomes;
  }

  const guesses = (count: number, name = 'shop', address = HOME) =>
    Array.from({ length: count }, (_, n) => logIn(access, name, `guess ${n}`, address));

  test('the right password gives the user and groups at once', () => {
    expect(access.logIn({ login: 'shop', passcode: 'right', remoteAddress: HOME })).toMatchObject({
      user: 'shop',
      groups: ['services', 'everyone'],
      expiresAt: undefined,
    });
  });

  test.each([
    ['a wrong password', 'shop', 'wrong'],
    ['a wrong password for a hash', 'ann', 'wrong'],
    ['the hash in place of the password', 'ann', "#ann's"],
    ["another user's password", 'ann', 'right'],
    ['no password', 'shop', ''],
    ['an unknown name', 'nobody', 'right'],
    ['a name that objects inherit', '__proto__', 'right'],
  ])('%s is refused, in the same time as the others', async (_, login, passcode) => {
    expect(await timed(logIn(access, login, passcode))).toEqual([['login-failed', 400]]);
  });

  test('a pool pays for one hash, and later logins for none', async () => {
    const pool = await timed(...Array.from({ length: 200 }, () => logIn(access, 'ann', "ann's")));
    expect(pool).toEqual(Array(200).fill(['ann', 100]));
    expect(await timed(logIn(access, 'ann', "ann's", ELSEWHERE), logIn(access, 'ann', 'wrong'))).toEqual([
      ['ann', 0],
      ['login-failed', 400],
    ]);
    expect(matchesHash).toHaveBeenCalledTimes(1);
  });

  test('hashes run one at a time', async () => {
    expect(await timed(...['ann', 'bob', 'cat'].map((name) => logIn(access, name, `${name}'s`)))).toEqual([
      ['ann', 100],
      ['bob', 200],
      ['cat', 300],
    ]);
  });

  test('the line for hashes has an end', async () => {
    const outcomes = await timed(
      ...Array.from({ length: 100 }, (_, n) => logIn(access, 'ann', 'wrong', `10.1.0.${n}`)),
    );
    expect(outcomes.filter(([code]) => code === 'login-throttled')).toHaveLength(36);
    expect(matchesHash).toHaveBeenCalledTimes(64);
  });

  test('after five failures guesses are spaced a second apart, and those beyond are not looked at', async () => {
    expect(await timed(...guesses(9), logIn(access, 'shop', 'right'))).toEqual([
      ...[400, 400, 400, 400, 400, 1400, 2400, 3400].map((ms) => ['login-failed', ms]),
      ['login-throttled', 3000],
      ['login-throttled', 3000],
    ]);
  });

  test('a guesser cannot tell the right password by a quick answer', async () => {
    const outcomes = await timed(...guesses(6), logIn(access, 'shop', 'right'));
    expect(outcomes.at(-1)).toEqual(['shop', 2000]);
  });

  test('a flood of guesses does not slow that user elsewhere, or others at that address', async () => {
    const strangers = Array.from({ length: 500 }, (_, n) => logIn(access, `name ${n}`, 'guess'));
    const flood = [...guesses(500), ...strangers];
    const [elsewhere, neighbour] = await timed(
      logIn(access, 'shop', 'right', ELSEWHERE),
      logIn(access, 'ann', "ann's"),
      ...flood,
    );
    expect([elsewhere, neighbour]).toEqual([
      ['shop', 0],
      ['ann', 100],
    ]);
  });

  test.for([
    ['a'.repeat(16), 'shop'],
    ['a'.repeat(15), 'login-throttled'],
  ] as const)('from a proxy that a guesser floods, the password %s gives %s', async ([password, outcome]) => {
    access = await accessWith({ users: [{ name: 'shop', password, groups: [] }] });
    await logIn(access, 'shop', password);
    const outcomes = await timed(...guesses(500), logIn(access, 'shop', password));
    expect(outcomes.at(-1)).toEqual([outcome, 3000]);
  });

  test('a pool with a stale password counts as one guess, and a pause clears the record', async () => {
    await timed(...Array.from({ length: 100 }, () => logIn(access, 'shop', 'stale')));
    expect(await timed(logIn(access, 'shop', 'right'))).toEqual([['shop', 0]]);
    await timed(...guesses(100));
    await vi.advanceTimersByTimeAsync(1000);
    expect(await timed(logIn(access, 'shop', 'right'))).toEqual([['shop', 0]]);
  });

  test('only the latest 10,000 guessers are remembered', () => {
    const throttle = new GuessThrottle(systemClock);
    for (let n = 0; n < 6; n++) throttle.charge('first');
    for (let n = 1; n < 10_000; n++) throttle.charge(`other ${n}`);
    expect(throttle.waitFor('first')).toBeCloseTo(2000);
    throttle.charge('one more');
    expect(throttle.waitFor('first')).toBe(0);
  });
});
