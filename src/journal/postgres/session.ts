import type { Socket } from 'node:net';
import pg from 'pg';

export interface SessionOptions {
  url: string;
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
}

// These beat whatever the server, the role or the URL has set. Statistics are never right for a queue's table,
// so the planner is left no choice but the primary key.
const SET_UP = `
  SELECT pg_backend_pid() AS pid, set_config(name, value, false) FROM (VALUES
    ('application_name', $1),
    ('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END),
    ('default_transaction_isolation', 'read committed'),
    ('lock_timeout', $2),
    ('statement_timeout', '0'),
    ('idle_in_transaction_session_timeout', '5min'),
    ('tcp_keepalives_idle', '30'),
    ('bytea_output', 'hex'),
    ('plan_cache_mode', 'force_generic_plan'),
    ('enable_seqscan', 'off'),
    ('enable_bitmapscan', 'off'),
    ('jit', 'off')
  ) AS wanted (name, value)`;

/** One PostgreSQL backend. It connects on first use, takes one statement at a time, and ends at its first error. */
export class Session {
  isEnded = false;
  private readonly client: pg.Client;
  private pid: number | undefined;
  private connected: Promise<unknown> | undefined;
  private interrupt: ((reason: Error) => void) | undefined;

  constructor(private readonly options: SessionOptions) {
    this.client = new pg.Client({ connectionString: options.url });
    this.client.on('error', (error) => this.end(error));
  }

  async query<Row extends pg.QueryResultRow>(statement: Statement, values: unknown[] = []): Promise<Row[]> {
    this.connected ??= this.connect();
    await this.connected;
    return (await this.watch(() => this.client.query<Row>({ ...statement, values }))).rows;
  }

  end(reason = new Error('the connection was closed')): void {
    this.isEnded = true;
    this.interrupt?.(reason);
    // pg says goodbye and then waits for the other side, which on a dead link is for ever.
    void this.client.end();
    this.client.connection.stream.destroy();
  }

  private async connect(): Promise<void> {
    const { applicationName, patienceMs } = this.options;
    await this.watch(() => this.client.connect());
    const { rows } = await this.watch(() => this.client.query(SET_UP, [applicationName, Math.ceil(patienceMs)]));
    this.pid = rows[0].pid;
  }

  /** Times silence, not the whole exchange, so a large value may take as long as it needs on a slow link. */
  private async watch<Result>(exchange: () => Promise<Result>): Promise<Result> {
    if (this.isEnded) throw new Error('the connection was closed');
    const { patienceMs, isWorking } = this.options;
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
