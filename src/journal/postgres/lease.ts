import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { PostgresSettings } from '../../config/settings.ts';
import { type Alarm, systemClock as clock } from '../../runtime/clock.ts';
import { PgConnection, PgSession, type PgSessionOptions, type Statement } from './connection.ts';
import { Database } from './database.ts';
import { explain, hasCode, SqlState } from './errors.ts';
import type { Tables } from './tables.ts';

// The holder stops this far into its lease, which leaves room for clocks that run at different rates.
const TRUSTED_SHARE = 0.9;
const RENEWALS_PER_LEASE = 5;
const RETRY_MS = 50;
const LEAST_SILENCE_LIMIT_MS = 1000;

export type Claim = { kind: 'taken'; seq: number } | { kind: 'held'; by: string; holder?: string };

type LeaseStatements = Record<'look' | 'evict' | 'take' | 'renew' | 'release' | 'working', Statement>;

function leaseStatements({ lease, fence }: Tables): LeaseStatements {
  const lapsed = 'expires <= clock_timestamp()';
  const extend = `expires = clock_timestamp() + $2 * interval '1 millisecond'`;
  return {
    look: { name: 'look', text: `SELECT host, holder FROM ${lease} WHERE NOT (${lapsed}) AND holder <> $1` },
    // A broker that froze between a statement's Execute and its Sync keeps its row locks, and neither
    // statement_timeout nor idle_in_transaction_session_timeout runs in that gap. So the last leader's sessions
    // are ended, and that of any standby which is stuck half way through taking the lease.
    evict: {
      text: `
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE (SELECT ${lapsed} FROM ${lease}) AND usename = session_user AND datname = current_database()
          AND pid <> pg_backend_pid()
          AND (application_name = (SELECT holder FROM ${fence})
            OR application_name LIKE 'hoofbeat %' AND xact_start < clock_timestamp() - interval '1 second'
              AND pid IN (SELECT pid FROM pg_locks WHERE relation = $1::regclass AND mode = 'RowExclusiveLock'))`,
    },
    // The lease may be ours already, from a try whose reply was lost. Like any commit, this one waits for the
    // synchronous replica, which then has all earlier commits too: also a write whose own wait was cancelled.
    take: {
      text: `
        WITH taken AS (UPDATE ${lease} SET holder = $1, ${extend}, host = $3 WHERE ${lapsed} OR holder = $1 RETURNING 1)
        UPDATE ${fence} SET holder = $1 FROM taken RETURNING seq`,
    },
    renew: { name: 'renew', text: `UPDATE ${lease} SET ${extend} WHERE holder = $1 RETURNING 1` },
    release: { text: `UPDATE ${lease} SET holder = NULL, host = NULL, expires = '-infinity' WHERE holder = $1` },
    working: {
      text: `
        SELECT FROM pg_stat_activity
        WHERE pid = $2 AND application_name = $1 AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'`,
    },
  };
}

/**
 * One term as leader. The database's clock says when a lease lapses. The holder counts on its own clock from before
 * it asked, so it always stops first.
 */
export class Lease {
  /** New for each term, so nothing sent in an earlier one can pass the fence. */
  readonly holder = `hoofbeat ${randomUUID()}`;
  readonly connection: PgConnection;
  readonly lost: Promise<Error>;
  private readonly database: Database;
  private ending: Error | undefined;
  /** For the tables of the latest claim. */
  private sql!: LeaseStatements;
  private announceLoss!: (reason: Error) => void;
  private mayBeOurs = false;
  private trustedUntil = 0;
  private lastFault: string | undefined;
  private renewal: Alarm | undefined;
  private expiry: Alarm | undefined;

  constructor(private readonly settings: PostgresSettings) {
    this.database = new Database(settings.postgres);
    // Short enough to try a fresh connection before the lease runs out.
    this.connection = new PgConnection(this.sessionOptions(Math.max(settings.leaseMs / 3, LEAST_SILENCE_LIMIT_MS)));
    this.lost = new Promise((resolve) => {
      this.announceLoss = resolve;
    });
  }

  sessionOptions(silenceLimitMs: number): PgSessionOptions {
    return { database: this.database, applicationName: this.holder, silenceLimitMs };
  }

  /** Takes the lease if it is free, and from then on renews it. */
  async claim(tables: Tables): Promise<Claim> {
    this.sql = leaseStatements(tables);
    const [rival] = await this.connection.query<{ host: string; holder: string }>(this.sql.look, [this.holder]);
    if (rival) return { kind: 'held', by: rival.host, holder: rival.holder };
    // Some hosts withhold pg_terminate_backend. Without it, a takeover waits only if a frozen leader holds a lock.
    await this.connection.query(this.sql.evict, [tables.lease]).catch((error) => {
      if (!hasCode(error, SqlState.insufficientPrivilege)) throw error;
    });
    this.mayBeOurs = true;
    const askedAt = clock.uptime();
    const values = [this.holder, this.settings.leaseMs, `${hostname()}, pid ${process.pid}`];
    const [fence] = await this.connection.query<{ seq: string }>(this.sql.take, values);
    if (!fence) return { kind: 'held', by: 'another broker' };
    if (clock.uptime() - askedAt > this.settings.leaseMs / 2) throw new Error('it took over half a lease to grant one');
    this.trustFrom(askedAt);
    return { kind: 'taken', seq: Number(fence.seq) };
  }

  isHeld(): boolean {
    return this.ending === undefined && clock.uptime() < this.trustedUntil;
  }

  /** Whether one of this term's backends is at work on a statement, as the database sees it. */
  async isWorking(pid: number): Promise<boolean> {
    const working = await this.connection.query(this.sql.working, [this.holder, pid]).catch(() => []);
    return working.length > 0;
  }

  /** Throws the reason if the term is over. */
  check(): void {
    if (!this.isHeld()) throw this.lapse();
  }

  /** Ends the term, and returns the first reason that it was given. */
  lose(reason: Error): Error {
    if (!this.ending) this.announceLoss(reason);
    return this.end(reason);
  }

  /** Lets a standby take over at once. If the database cannot be told, the lease lapses by itself. */
  async release(): Promise<void> {
    this.end(new Error('The PostgreSQL store is closed.'));
    if (!this.mayBeOurs) return;
    this.mayBeOurs = false;
    const session = new PgSession(this.sessionOptions(LEAST_SILENCE_LIMIT_MS));
    await session.query(this.sql.release, [this.holder]).catch(() => {});
    session.end();
  }

  private end(reason: Error): Error {
    this.ending ??= reason;
    this.renewal?.cancel();
    this.expiry?.cancel();
    this.connection.close();
    return this.ending;
  }

  private lapse(): Error {
    const cause = this.lastFault ?? 'this process, the link or the database stalled';
    return this.lose(new Error(`The lease in PostgreSQL was not renewed in time: ${cause}.`));
  }

  private trustFrom(askedAt: number): void {
    const { leaseMs } = this.settings;
    this.lastFault = undefined;
    this.trustedUntil = askedAt + leaseMs * TRUSTED_SHARE;
    this.expiry?.cancel();
    this.expiry = clock.after(this.trustedUntil - clock.uptime(), () => this.lapse());
    this.renewal = clock.after(askedAt + leaseMs / RENEWALS_PER_LEASE - clock.uptime(), () => this.renew());
  }

  private async renew(): Promise<void> {
    const askedAt = clock.uptime();
    try {
      const renewed = await this.connection.query(this.sql.renew, [this.holder, this.settings.leaseMs]);
      // A late answer must not renew the lease, since the broker has sent nothing to clients since `trustedUntil`.
      this.check();
      if (renewed.length === 0) this.lose(new Error('Another broker has taken the lease in PostgreSQL.'));
      else this.trustFrom(askedAt);
    } catch (error) {
      this.lastFault = explain(error);
      if (!this.ending) this.renewal = clock.after(RETRY_MS, () => this.renew());
    }
  }
}
