import type { Socket } from 'node:net';
import pg from 'pg';
import { Mutex } from '../../runtime/concurrency.ts';
import { type Database, hangUp } from './database.ts';

/** Runs statements one at a time, on a session that is replaced whenever it has ended. */
export class PgConnection {
  /** Statements that are running or waiting to. */
  load = 0;
  private session: PgSession | undefined;
  private readonly mutex = new Mutex();
  private isClosed = false;

  constructor(private readonly options: PgSessionOptions) {}

  query<Row extends pg.QueryResultRow>(statement: Statement, values?: unknown[]): Promise<Row[]> {
    this.load++;
    return this.mutex.run(() => this.liveSession().query<Row>(statement, values)).finally(() => this.load--);
  }

  /** The address that it last connected from. Undefined for a Unix socket. */
  get localAddress(): string | undefined {
    return this.session?.localAddress;
  }

  close(): void {
    this.isClosed = true;
    this.session?.end();
  }

  private liveSession(): PgSession {
    if (this.isClosed) throw new Error('the connection was closed');
    if (!this.session || this.session.isEnded) this.session = new PgSession(this.options);
    return this.session;
  }
}

export interface PgSessionOptions {
  database: Database;
  /** Shown in pg_stat_activity. The next leader finds this one's sessions by it. */
  applicationName: string;
  /** How long the database may say nothing before the link counts as dead. */
  silenceLimitMs: number;
  /** Asked when `silenceLimitMs` has passed. The wait goes on if the backend is only busy. */
  isWorking?: (pid: number) => Promise<boolean>;
}

export interface Statement {
  /** A statement with a name is planned once for each session. */
  name?: string;
  text: string;
  /** PostgreSQL refuses to run it inside a transaction. */
  needsNoTransaction?: boolean;
}

type Backend = { pid: number };

// Behind a pooler, the backend of a statement outside a transaction is unknown, so `isWorking` cannot be asked.
const UNWATCHED_SILENCE_LIMIT_MS = 600_000;

/**
 * One connection to PostgreSQL. It connects on first use, takes one statement at a time, and ends at its first error.
 *
 * A pooler may lend the backend to others between transactions. So behind one, each statement gets a transaction of
 * its own, the settings last only for that, and nothing is prepared under a name.
 */
export class PgSession {
  localAddress: string | undefined;
  /** Set once it has connected. */
  private client!: pg.Client;
  private readonly ending = new AbortController();
  private pid: number | undefined;
  private isPooled = false;
  private isInSnapshot = false;
  private connected: Promise<unknown> | undefined;
  private interrupt: ((reason: Error) => void) | undefined;

  constructor(private readonly options: PgSessionOptions) {}

  get isEnded(): boolean {
    return this.ending.signal.aborted;
  }

  async query<Row extends pg.QueryResultRow>(statement: Statement, values: unknown[] = []): Promise<Row[]> {
    this.connected ??= this.connect();
    await this.connected;
    const { name, text, needsNoTransaction } = statement;
    if (!this.isPooled) return this.run({ name, text, values });
    if (this.isInSnapshot) return this.run({ text, values });
    if (needsNoTransaction) return this.run({ text, values }, UNWATCHED_SILENCE_LIMIT_MS);
    await this.begin('READ COMMITTED');
    const rows = await this.run<Row>({ text, values });
    await this.run({ text: 'COMMIT' });
    this.pid = undefined;
    return rows;
  }

  /** From now on every statement sees the database as it stands at this moment. */
  async beginSnapshot(): Promise<void> {
    this.connected ??= this.connect();
    await this.connected;
    await this.begin('REPEATABLE READ READ ONLY');
    this.isInSnapshot = true;
  }

  end(reason = new Error('the connection was closed')): void {
    this.ending.abort(reason);
    this.interrupt?.(reason);
    if (this.client) hangUp(this.client);
  }

  private async connect(): Promise<void> {
    try {
      this.client = await this.options.database.connect(this.options.silenceLimitMs, this.ending.signal);
      this.ending.signal.throwIfAborted();
    } catch (error) {
      this.end();
      throw error;
    }
    this.localAddress = (this.client.connection.stream as Socket).localAddress;
    this.client.on('error', (error) => this.end(error));
    // A commit whose wait for the replica is cancelled succeeds, with a warning. Its text is translated and its
    // SQLSTATE is that of harmless warnings too, so it is known by the function that raises it (syncrep.c).
    this.client.on('notice', ({ routine }) => {
      if (routine === 'SyncRepWaitForLSN') this.end(new Error('the wait for the synchronous replica was cancelled'));
    });
    // At login PostgreSQL gives its backend's pid, for cancelling statements. A pooler has to make one up.
    const { processID } = this.client as pg.Client & { processID: number | null };
    const [{ pid }] = (await this.run({ text: this.settings(`pg_backend_pid() <> ${processID ?? 0}`) })) as [Backend];
    this.isPooled = pid !== processID;
    if (!this.isPooled) this.pid = pid;
  }

  private async begin(isolation: string): Promise<void> {
    const text = `BEGIN ISOLATION LEVEL ${isolation}; ${this.settings('true')}`;
    // pg answers a text of several statements with a result for each.
    const results = (await this.watch(() => this.client.query(text))) as unknown as pg.QueryResult<Backend>[];
    this.pid = results[1]?.rows[0]?.pid;
  }

  private settings(isLocal: string): string {
    return applySettings(this.options.applicationName, this.options.silenceLimitMs, isLocal);
  }

  private async run<Row extends pg.QueryResultRow>(query: pg.QueryConfig, silenceLimitMs?: number): Promise<Row[]> {
    return (await this.watch(() => this.client.query<Row>(query), silenceLimitMs)).rows;
  }

  /**
   * Limits the time without any bytes, not the whole exchange, so a large value may take as long as it needs on a slow
   * link.
   */
  private async watch<Result>(
    exchange: () => Promise<Result>,
    silenceLimitMs = this.options.silenceLimitMs,
  ): Promise<Result> {
    if (this.isEnded) throw new Error('the connection was closed');
    const { isWorking } = this.options;
    const socket = this.client.connection.stream as Socket;
    let isAnswered = false;
    const onSilence = async (): Promise<void> => {
      const isBusy = this.pid !== undefined && (await isWorking?.(this.pid));
      if (isAnswered) return;
      if (isBusy) socket.setTimeout(silenceLimitMs, onSilence);
      else this.end(new Error(`no answer in ${Math.round(silenceLimitMs)} ms`));
    };
    socket.setTimeout(silenceLimitMs, onSilence);
    try {
      return await new Promise((resolve, reject) => {
        this.interrupt = reject;
        exchange().then(resolve, reject);
      });
    } catch (error) {
      this.end();
      throw error;
    } finally {
      isAnswered = true;
      socket.setTimeout(0, onSilence);
    }
  }
}

/**
 * A query that applies Hoofbeat's settings, and gives the backend's `pid` in each row. They beat whatever the server,
 * the role or the URL has set. `isLocal` is an SQL condition: if it is true, they end with the transaction.
 *
 * default_transaction_read_only is left alone. It is how a database is frozen before a move, and a write made after
 * that would be confirmed and then left behind.
 */
function applySettings(applicationName: string, lockTimeoutMs: number, isLocal: string): string {
  // Statistics are never right for a queue's table, so the planner is left no choice but the primary key.
  // The last line skips settings that are newer than the server.
  return `
    SELECT pg_backend_pid() AS pid, set_config(name, value, ${isLocal}) FROM (VALUES
      ('application_name', ${pg.escapeLiteral(applicationName)}),
      ('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END),
      ('client_min_messages', 'warning'),
      ('default_transaction_isolation', 'read committed'),
      ('lock_timeout', '${Math.ceil(lockTimeoutMs)}'),
      ('statement_timeout', '0'),
      ('transaction_timeout', '0'),
      ('idle_session_timeout', '0'),
      ('idle_in_transaction_session_timeout', '5min'),
      ('tcp_keepalives_idle', '30'),
      ('bytea_output', 'hex'),
      ('plan_cache_mode', 'force_generic_plan'),
      ('enable_indexscan', 'on'),
      ('enable_seqscan', 'off'),
      ('enable_bitmapscan', 'off'),
      ('jit', 'off')
    ) AS wanted (name, value)
    WHERE current_setting(name, true) IS NOT NULL`;
}
