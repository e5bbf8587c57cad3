import type pg from 'pg';
import { Mutex } from '../../runtime/mutex.ts';
import { Session, type SessionOptions, type Statement } from './session.ts';

/** Runs statements in turn, on a session that is replaced whenever it has ended. */
export class Connection {
  /** Statements that are running or waiting to. */
  load = 0;
  private session: Session | undefined;
  private readonly turns = new Mutex();
  private isClosed = false;

  constructor(private readonly options: SessionOptions) {}

  query<Row extends pg.QueryResultRow>(statement: Statement, values?: unknown[]): Promise<Row[]> {
    this.load++;
    return this.turns.run(() => this.liveSession().query<Row>(statement, values)).finally(() => this.load--);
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
