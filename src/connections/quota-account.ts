import type { Access } from '../access/access.ts';
import type { Identity } from '../access/identity.ts';
import { NO_QUOTA, QuotaError } from '../access/quotas.ts';
import type { Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Memory } from '../runtime/memory.ts';
import { VISITORS_SHARE } from '../runtime/memory.ts';
import type { RefusalLog } from '../runtime/refusal-log.ts';
import type { User, Users } from './users.ts';
import { Rate } from './users.ts';

// Each login, or read with no frame in it, uses this fraction of `bytesPerSecond`, which limits a
// user to so many a second.
const MOST_A_SECOND = { logins: 50, readsWithoutFrame: 1000 };

export interface QuotaContext {
  readonly users: Users;
  readonly memory: Memory;
  readonly clock: Clock;
  readonly refusals: RefusalLog;
}

/** What one connection or HTTP request takes of its user's quota. */
export class QuotaAccount {
  readonly user: User;
  quota = NO_QUOTA;
  isVisitor = false;
  isAdmin = false;
  private heldBytes = 0;
  private isConnection = false;

  constructor(
    private readonly context: QuotaContext,
    identity: Identity,
    access: Access,
  ) {
    this.user = context.users.enter(identity.user);
    this.apply(identity, access);
  }

  /** Whether this process slows it to its rates. */
  get isRateLimited(): boolean {
    return this.hasRates;
  }

  get hasRates(): boolean {
    return this.quota.framesPerSecond < Infinity || this.quota.bytesPerSecond < Infinity;
  }

  /** For a new token or a reload. What it has already stays, even beyond the new quota. */
  apply(identity: Identity, access: Access): void {
    this.countAmongVisitors(-1);
    this.quota = access.quotaOf(identity);
    this.isVisitor = access.isVisitor(identity);
    this.isAdmin = access.isAdmin(identity);
    this.countAmongVisitors(1);
  }

  /** `mostConnections` is what the broker allows in all. */
  connect(mostConnections: number): void {
    const { visitors } = this.context.users;
    if (this.user.connections >= this.quota.connections) throw new QuotaError('connections', this.quota);
    const most = Math.max(1, Math.floor(mostConnections * VISITORS_SHARE));
    if (this.isVisitor && visitors.connections >= most) {
      const message = `Visitors have all the connections that limits.maxConnections and the limit on open files allow them, ${most}. Try later, or raise those.`;
      throw new StompError('too-many-connections', message);
    }
    this.isConnection = true;
    this.user.connections++;
    if (this.isVisitor) visitors.connections++;
  }

  close(): void {
    this.hold(-this.heldBytes);
    this.countAmongVisitors(-1);
    if (this.isConnection) this.user.connections--;
    this.isConnection = false;
    this.context.users.leave(this.user);
  }

  checkFrame(bytes: number): void {
    if (bytes > this.quota.messageBytes) throw new QuotaError('messageBytes', this.quota);
  }

  checkSubscriptions(more: number): void {
    if (this.user.subscriptions + more > this.quota.subscriptions) throw new QuotaError('subscriptions', this.quota);
  }

  checkSearches(more: number): void {
    if (more > 0 && this.user.searches + more > this.quota.searches) throw new QuotaError('searches', this.quota);
  }

  /** Throws unless it may `hold` this much more. */
  checkMemory(bytes: number): void {
    if (this.user.heldBytes + bytes > this.quota.memoryBytes) throw new QuotaError('memoryBytes', this.quota);
    if (!this.isVisitor) return;
    const { users, memory } = this.context;
    const isAnonymous = this.user.name === undefined;
    const isOverAnonymous = isAnonymous && users.visitors.anonymousBytes + bytes > users.mostAnonymousBytes;
    if (!isOverAnonymous && users.visitors.heldBytes + bytes <= memory.mostVisitorsBytes) return;
    const who = isOverAnonymous ? 'Anonymous clients' : 'Visitors';
    throw new StompError(
      'memory-full',
      `${who} hold all their share of limits.memoryBytes, ${memory.limitBytes}. Try later, or raise it.`,
    );
  }

  /** A negative amount gives back. This counts towards the quota only, and the caller charges `Memory`. */
  hold(bytes: number): void {
    this.heldBytes += bytes;
    this.user.heldBytes += bytes;
    if (this.isVisitor) this.countVisitorsBytes(bytes);
  }

  /** Like the other `reserve` methods, it gives how many milliseconds the connection must wait. */
  reserveFrame(bytes: number): number {
    this.user.frames ??= new Rate();
    const waitMs = this.user.frames.reserve(1, this.quota.framesPerSecond, this.context.clock.uptime());
    if (waitMs > 0) this.logSlowed('framesPerSecond');
    return Math.max(waitMs, this.reserveBytes(bytes));
  }

  reserveBytes(bytes: number): number {
    if (this.quota.bytesPerSecond === Infinity) return 0;
    this.user.bytes ??= new Rate();
    const waitMs = this.user.bytes.reserve(bytes, this.quota.bytesPerSecond, this.context.clock.uptime());
    if (waitMs > 0) this.logSlowed('bytesPerSecond');
    return waitMs;
  }

  reserveWork(kind: keyof typeof MOST_A_SECOND): number {
    return this.reserveBytes(this.quota.bytesPerSecond / MOST_A_SECOND[kind]);
  }

  /** For HTTP, where a request is refused rather than slowed. */
  checkRates(): void {
    const now = this.context.clock.uptime();
    const { user, quota } = this;
    if (quota.framesPerSecond < Infinity && user.frames?.waitMs(now)) throw new QuotaError('framesPerSecond', quota);
    if (quota.bytesPerSecond < Infinity && user.bytes?.waitMs(now)) throw new QuotaError('bytesPerSecond', quota);
  }

  private logSlowed(field: 'framesPerSecond' | 'bytesPerSecond'): void {
    this.context.users.exceeded[field]++;
    const reason = `A user is being slowed to the quota ${field}, which is ${this.quota[field]}. To allow more, raise it in auth.quotas.`;
    this.context.refusals.note(reason, undefined, { user: this.user.name });
  }

  private countAmongVisitors(sign: 1 | -1): void {
    if (!this.isVisitor) return;
    if (this.isConnection) this.context.users.visitors.connections += sign;
    this.countVisitorsBytes(sign * this.heldBytes);
  }

  private countVisitorsBytes(bytes: number): void {
    const { visitors } = this.context.users;
    visitors.heldBytes += bytes;
    if (this.user.name === undefined) visitors.anonymousBytes += bytes;
  }
}

/** Logs a refusal, and counts it if it is for a quota. */
export function logRefusal(
  context: QuotaContext,
  error: StompError,
  reason: string,
  remoteAddress: string,
  details: object,
): void {
  if (error instanceof QuotaError) context.users.exceeded[error.field]++;
  context.refusals.note(reason, remoteAddress, { code: error.code, ...details });
}
