import type pg from 'pg';
import { Session, type SessionOptions, type Statement } from './session.ts';

/** Runs statements in turn, on a session that is replaced whenever it has ended. */
export class Connection {
  /** Statements that are running or waiting to. */
  load = 0;
  private session: Session | undefined;
  private last: Promise<unknown> = Promise.resolve();
  private isClosed = false;

  constructor(private readonly options: SessionOptions) {}

  query<Row extends pg.QueryResultRow>(statement: Statement, values?: unknown[]): Promise<Row[]> {
    const rows = this.last.then(() => this.liveSession().query<Row>(statement, values));
    const done = (): number => this.load--;
    this.load++;
    this.last = rows.then(done, done);
    return rows;
  }

  close(): void {
    this.isClosed = true;
    this.session?.end();
  }

  private liveSession(): Session {
    if (this.isClosed) throw new Error('the connection was closed');
    if (!this.session || this.session.isEnded) this.session = new Session(this.options);
    return this.session;
  }
}
