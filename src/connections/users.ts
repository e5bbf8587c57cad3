import type { Quota } from '../access/quotas.ts';
import { NO_QUOTA } from '../access/quotas.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Memory } from '../runtime/memory.ts';

const BURST_MS = 5000;
const ANONYMOUS_SHARE = 0.25;

/** Spaces out the use of something, and lets a burst pass. */
export class Rate {
  /** The uptime at which all use so far would have ended, had it gone at exactly the allowed rate. */
  private busyUntil = -Infinity;

  /** Counts `amount` as used, and gives how long to wait before using it. Later callers wait longer. */
  reserve(amount: number, perSecond: number, now: number): number {
    if (perSecond === Infinity) return 0;
    this.busyUntil = Math.max(this.busyUntil, now) + (1000 * amount) / perSecond;
    return this.waitMs(now);
  }

  waitMs(now: number): number {
    return Math.max(0, this.busyUntil - now - BURST_MS);
  }

  isIdle(now: number): boolean {
    return this.busyUntil <= now;
  }
}

/** What one user has now, over all their connections. */
export class User {
  connections = 0;
  /** Connections and HTTP requests. */
  accounts = 0;
  subscriptions = 0;
  searches = 0;
  /** What counts towards the quota `memoryBytes`. */
  heldBytes = 0;
  inFlightBytes = 0;
  frames: Rate | undefined = undefined;
  bytes: Rate | undefined = undefined;

  constructor(readonly name: string | undefined) {}
}

/** Everyone who is connected, and what all visitors have together. */
export class Users {
  readonly visitors = { connections: 0, heldBytes: 0, anonymousBytes: 0 };
  /** How often each quota has refused or slowed someone. */
  readonly exceeded = Object.fromEntries(Object.keys(NO_QUOTA).map((field) => [field, 0])) as Record<
    keyof Quota,
    number
  >;
  /** How many subscriptions a user has at edges, in connections that have no session here. */
  packedSubscriptionsOf: (name: string) => number = () => 0;
  private readonly byName = new Map<string, User>();
  /** They have no connection, and are remembered so that connecting again does not renew their rates. */
  private readonly disconnected = new Set<User>();

  constructor(
    private readonly clock: Clock,
    private readonly memory: Memory,
  ) {}

  get mostAnonymousBytes(): number {
    return this.memory.limitBytes * ANONYMOUS_SHARE;
  }

  find(name: string): User | undefined {
    return this.byName.get(name);
  }

  /** A client with no name is a user of its own. */
  enter(name: string | undefined): User {
    const user = name === undefined ? new User(name) : (this.byName.get(name) ?? this.add(name));
    this.disconnected.delete(user);
    user.accounts++;
    return user;
  }

  leave(user: User): void {
    if (--user.accounts > 0 || user.name === undefined) return;
    const now = this.clock.uptime();
    this.disconnected.add(user);
    for (const oldest of this.disconnected) {
      this.disconnected.delete(oldest);
      if (oldest.frames?.isIdle(now) === false || oldest.bytes?.isIdle(now) === false) {
        // It goes to the back, or one user with a long wait would keep all who left later in memory.
        this.disconnected.add(oldest);
        break;
      }
      this.byName.delete(oldest.name as string);
    }
  }

  private add(name: string): User {
    const user = new User(name);
    user.subscriptions = this.packedSubscriptionsOf(name);
    this.byName.set(name, user);
    return user;
  }
}
