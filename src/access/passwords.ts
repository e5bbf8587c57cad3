import type { User } from '../config/settings.ts';
import type { Clock } from '../runtime/clock.ts';
import { Mutex } from '../runtime/concurrency.ts';
import { StompError } from '../runtime/errors.ts';
import { fingerprint } from './fingerprint.ts';
import { configuredGroups } from './groups.ts';
import type { Identity } from './identity.ts';
import { matchesHash } from './password-hash.ts';

const FREE_GUESSES = 5;
const GUESS_EVERY_MS = 1000;
const MAX_GUESSERS = 10_000;

/** Well inside the default `connectTimeout`, so that a client hears why it was refused. */
const LONGEST_WAIT_MS = 3000;

/** Delays repeated wrong passwords: after `FREE_GUESSES`, one is checked each second. Each second forgives one, so no one is locked out. */
export class GuessThrottle {
  /** The uptime by which all of each guesser's tries are forgiven. The guesser who tried longest ago comes first. */
  private readonly clearAt = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  /** How long this guesser's next try must wait before it is looked at. */
  waitFor(guesser: string): number {
    const owedMs = (this.clearAt.get(guesser) ?? 0) - this.clock.uptime();
    return Math.max(0, owedMs - (FREE_GUESSES - 1) * GUESS_EVERY_MS);
  }

  /** Counts a try before its outcome is known, or a thousand at once would all be free. */
  charge(guesser: string): void {
    const from = Math.max(this.clearAt.get(guesser) ?? 0, this.clock.uptime());
    this.clearAt.delete(guesser);
    this.clearAt.set(guesser, from + GUESS_EVERY_MS);
    if (this.clearAt.size > MAX_GUESSERS) this.clearAt.delete(this.clearAt.keys().next().value as string);
  }

  refund(guesser: string): void {
    const clearAt = this.clearAt.get(guesser);
    if (clearAt !== undefined) this.clearAt.set(guesser, clearAt - GUESS_EVERY_MS);
  }
}

// Longer than scrypt takes, so that a wrong password and an unknown name are refused in the same time.
const REFUSAL_MS = 400;
const MAX_HASHES_WAITING = 64;
// Only a password this long may pass the throttle, since guesses that pass it come as fast as a guesser likes.
const LEAST_LONG_PASSWORD = 16;
const MAX_FAMILIAR_ADDRESSES = 1000;

interface Account {
  readonly identity: Identity;
  readonly passwordHash: string | undefined;
  /** The right password's fingerprint. For a hash, it is known from the first good login on, which spares scrypt. */
  known: string | undefined;
  /** Addresses that have given the right password. */
  readonly familiar: Set<string>;
}

interface Attempt {
  account: Account | undefined;
  password: string;
  offered: string;
  address: string;
  /** A name and an address together: either alone would let a stranger shut out a user, or all behind a proxy. */
  guesser: string;
}

/** Logs in the users that the config names. */
export class Passwords {
  private readonly accounts = new Map<string, Account>();
  private readonly throttle: GuessThrottle;
  /** Identical logins that arrive together, as from a connection pool, share one check and count as one try. */
  private readonly underWay = new Map<string, Promise<Identity>>();
  private readonly hashing = new Mutex();
  private hashesWaiting = 0;

  constructor(
    users: readonly User[],
    private readonly clock: Clock,
  ) {
    this.throttle = new GuessThrottle(clock);
    for (const { name, password, passwordHash, groups } of users) {
      const basis = fingerprint(password, passwordHash);
      this.accounts.set(name, {
        identity: { user: name, groups: configuredGroups(groups), expiresAt: undefined, basis },
        passwordHash,
        known: password === undefined ? undefined : fingerprint(password),
        familiar: new Set(),
      });
    }
  }

  identityOf(name: string): Identity | undefined {
    return this.accounts.get(name)?.identity;
  }

  logIn(name: string, password: string, address: string): Identity | Promise<Identity> {
    const account = this.accounts.get(name);
    const offered = fingerprint(password);
    const guesser = fingerprint(name, address);
    // The right password is delayed too. Otherwise a guesser could take any delay to mean "wrong", and not wait for it.
    const waitMs = this.throttle.waitFor(guesser);
    if (waitMs === 0 && account?.known === offered) return admit(account, address);

    const key = guesser + offered;
    let outcome = this.underWay.get(key);
    if (!outcome) {
      const attempt = { account, password, offered, address, guesser };
      outcome = waitMs > LONGEST_WAIT_MS ? this.admitIfFamiliar(attempt) : this.check(attempt, waitMs);
      outcome = outcome.finally(() => this.underWay.delete(key));
      this.underWay.set(key, outcome);
    }
    return outcome;
  }

  private async check(attempt: Attempt, waitMs: number): Promise<Identity> {
    const { account, offered, address, guesser } = attempt;
    this.throttle.charge(guesser);
    await this.pause(waitMs);
    const startedAt = account?.known === offered ? 0 : await this.learn(attempt);
    if (account?.known === offered) {
      this.throttle.refund(guesser);
      return admit(account, address);
    }
    await this.pause(startedAt + REFUSAL_MS - this.clock.uptime());
    throw new StompError('login-failed', 'The login or passcode is wrong. Check them against auth.users.');
  }

  /** Lets in a long password from an address that has given it before, even while someone at that address floods it with guesses. */
  private async admitIfFamiliar({ account, password, offered, address }: Attempt): Promise<Identity> {
    await this.pause(LONGEST_WAIT_MS);
    const isLong = password.length >= LEAST_LONG_PASSWORD;
    if (isLong && account?.known === offered && account.familiar.has(address)) return account.identity;
    throw throttled();
  }

  /**
   * Tries the password against the account's hash, and resolves with the time at which its turn came.
   * Hashes run one at a time, as the store needs libuv's other threads. An unknown name waits for the running
   * hashes too, so that the delay does not show which names exist.
   */
  private async learn({ account, password, offered }: Attempt): Promise<number> {
    if (this.hashesWaiting >= MAX_HASHES_WAITING) throw throttled();
    if (!account?.passwordHash || account.known) return this.hashing.run(async () => this.clock.uptime());

    const { passwordHash } = account;
    this.hashesWaiting++;
    return this.hashing
      .run(async () => {
        const startedAt = this.clock.uptime();
        if (!account.known && (await matchesHash(password, passwordHash))) account.known = offered;
        return startedAt;
      })
      .finally(() => this.hashesWaiting--);
  }

  private async pause(ms: number): Promise<void> {
    if (ms > 0) await new Promise<void>((resolve) => this.clock.after(ms, resolve));
  }
}

function admit({ identity, familiar }: Account, address: string): Identity {
  familiar.add(address);
  if (familiar.size > MAX_FAMILIAR_ADDRESSES) familiar.delete(familiar.values().next().value as string);
  return identity;
}

function throttled(): StompError {
  return new StompError('login-throttled', 'Too many logins have failed just now. Try again in a few seconds.');
}
