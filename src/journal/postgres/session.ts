import type { Socket } from 'node:net';
import type pg from 'pg';
import { type Database, hangUp } from './database.ts';
import { applySettings } from './session-settings.ts';

export interface SessionOptions {
  database: Database;
  /** Shown in pg_stat_activity. The next leader finds this one's sessions by it. */
  applicationName: string;
  /** How long the database may say nothing before the link counts as dead. */
  patienceMs: number;
  /** Asked when patience runs out. It is renewed if the backend is merely busy. */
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

// Behind a pooler, a statement outside a transaction has no known backend that could be asked after.
const UNWATCHED_PATIENCE_MS = 600_000;

/**
 * One connection to PostgreSQL. It connects on first use, takes one statement at a time, and ends at its first error.
 *
 * A pooler may lend the backend to others between transactions. So behind one, each statement gets a transaction of
 * its own, the settings last only for that, and nothing is prepared under a name.
 */
export class Session {
  /** Set once it has connected. */
  private client!: pg.Client;
  private readonly ending = new AbortController();
  private pid: number | undefined;
  private isPooled = false;
  private isInSnapshot = false;
  private connected: Promise<unknown> | undefined;
  private interrupt: ((reason: Error) => void) | undefined;

  constructor(private readonly options: SessionOptions) {}

  get isEnded(): boolean {
    return this.ending.signal.aborted;
  }

  async query<Row extends pg.QueryResultRow>(statement: Statement, values: unknown[] = []): Promise<Row[]> {
    this.connected ??= this.connect();
    await this.connected;
    const { name, text, needsNoTransaction } = statement;
    if (!this.isPooled) return this.run({ name, text, values });
    if (this.isInSnapshot) return this.run({ text, values });
    if (needsNoTransaction) return this.run({ text, values }, UNWATCHED_PATIENCE_MS);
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
      this.client = await this.options.database.connect(this.options.patienceMs, this.ending.signal);
      this.ending.signal.throwIfAborted();
    } catch (error) {
      this.end();
      throw error;
    }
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
    return applySettings(this.options.applicationName, this.options.patienceMs, isLocal);
  }

  private async run<Row extends pg.QueryResultRow>(query: pg.QueryConfig, patienceMs?: number): Promise<Row[]> {
    return (await this.watch(() => this.client.query<Row>(query), patienceMs)).rows;
  }

  /** Times silence, not the whole exchange, so a large value may take as long as it needs on a slow link. */
  private async watch<Result>(exchange: () => Promise<Result>, patienceMs = this.options.patienceMs): Promise<Result> {
    if (this.isEnded) throw new Error('the connection was closed');
    const { isWorking } = this.options;
    const socket = this.client.connection.stream as Socket;
    let isAnswered = false;
    const onSilence = async (): Promise<void> => {
      const isBusy = this.pid !== undefined && (await isWorking?.(this.pid));
      if (isAnswered) return;
      if (isBusy) socket.setTimeout(patienceMs, onSilence);
      else this.end(new Error(`no answer in ${Math.round(patienceMs)} ms`));
    };
    socket.setTimeout(patienceMs, onSilence);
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
