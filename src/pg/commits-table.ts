import { hash } from 'node:crypto';
import type { Pool, PoolClient } from 'pg';
import { ClientError, reasonOf } from '../client/errors.ts';
import { inTransaction } from './database-transaction.ts';

const TABLE = 'hoofbeat_commits';
// From its row's insert on, a transaction waits only for the broker's prepare. The server ends one that waits for longer
// than this, as when its process is frozen or its machine has gone, and it can then be settled.
const LONGEST_WAIT = '15s';
const PROBE_WAIT = '100ms';
const MOST_LISTED = 10_000;
const SQLSTATE = { notNullViolation: '23502', lockNotAvailable: '55P03' };

// The table's place is the same on a physical replica, and differs in a copy that was made by a dump or from a template.
const FIND = `
  SELECT format('%I.%I', nspname, relname) AS name,
    concat_ws(' ', (pg_control_system()).system_identifier, pg_database.oid, pg_class.oid) AS place
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace, pg_database
  WHERE pg_class.oid = to_regclass($1) AND datname = current_database()`;

// Without the lock, two processes that start together can both find no table, and one then fails.
const CREATE = `
  SELECT pg_advisory_xact_lock(hashtext('${TABLE}'));
  CREATE TABLE IF NOT EXISTS ${TABLE} (xid text COLLATE "C" PRIMARY KEY)`;

interface Found {
  name: string;
  place: string;
}

/** The table of the xids whose database transactions have committed, and whose commit at the broker may be yet to come. */
export class CommitsTable {
  /** Begins each xid, so that a resolver can pass over those of other databases. */
  readonly id: string;
  /** With its schema, so that a handler may change `search_path`. */
  readonly name: string;
  private readonly place: string;
  private readonly insert: string;

  /** Finds the table, or makes it. A role that may not make tables can use one that is there. */
  static async open(pool: Pool, name = TABLE): Promise<CommitsTable> {
    const [found] = (await pool.query<Found>(FIND, [name])).rows;
    if (found) return new CommitsTable(pool, found);
    await pool.query(CREATE).catch((cause: unknown) => {
      const message = `The table ${TABLE} is missing, and could not be made: ${reasonOf(cause)}. Make it, or grant CREATE.`;
      throw new ClientError('database-failed', message, { cause });
    });
    return new CommitsTable(pool, (await pool.query<Found>(FIND, [TABLE])).rows[0] as Found);
  }

  private constructor(
    private readonly pool: Pool,
    { name, place }: Found,
  ) {
    this.id = shortHash(place);
    this.name = name;
    this.place = place;
    // The commit is the decision, so it must be durable. A stricter setting than `on`, or `local`, stays as it is.
    this.insert = `
      INSERT INTO ${name} VALUES (nullif(current_setting('hoofbeat.xid', true), ''))
      RETURNING set_config('idle_in_transaction_session_timeout', '${LONGEST_WAIT}', true),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`;
  }

  /**
   * The statements that begin the transaction of an xid, which has only letters, digits and dots. They take no snapshot,
   * so SET TRANSACTION may follow. The setting ends with the transaction, which lets `record` tell that it is the same.
   */
  begin(xid: string): string {
    return `BEGIN; SET LOCAL hoofbeat.xid = '${xid}'`;
  }

  /** Inserts the xid of the open transaction. */
  async record(db: PoolClient): Promise<void> {
    await db.query(this.insert).catch((cause: unknown) => {
      if (sqlStateOf(cause) !== SQLSTATE.notNullViolation) throw cause;
      const message = 'The handler ended the database transaction, so nothing was sent. Leave COMMIT and ROLLBACK out.';
      throw new ClientError('transaction-finished', message, { cause });
    });
  }

  /** Gives the open transaction another xid. If the first turns out to be prepared, it has no row, and is rolled back. */
  async replace(db: PoolClient, xid: string, newXid: string): Promise<void> {
    await db.query(`DELETE FROM ${this.name} WHERE xid = '${xid}'; INSERT INTO ${this.name} VALUES ('${newXid}')`);
  }

  /**
   * Whether the transaction of a prepared xid has committed, or undefined while it is still running. A SELECT could not
   * tell one that is running from one that has failed, and an insert waits for it. It also fails on a replica.
   */
  hasCommitted(xid: string): Promise<boolean | undefined> {
    const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '${PROBE_WAIT}'`;
    return inTransaction(this.pool, begin, async (db) => {
      const isSameTable = (await db.query<Found>(FIND, [this.name])).rows[0]?.place === this.place;
      const probe = `INSERT INTO ${this.name} VALUES ($1) ON CONFLICT DO NOTHING`;
      const hasCommitted = isSameTable ? (await db.query(probe, [xid])).rowCount === 0 : undefined;
      await db.query('ROLLBACK');
      return hasCommitted;
    }).catch((error: unknown) => {
      if (sqlStateOf(error) === SQLSTATE.lockNotAvailable) return undefined;
      throw error;
    });
  }

  async startingWith(start: string): Promise<string[]> {
    const select = `SELECT xid FROM ${this.name} WHERE xid > $1 AND xid < $1 || '~' LIMIT ${MOST_LISTED}`;
    return (await this.pool.query<{ xid: string }>(select, [start])).rows.map(({ xid }) => xid);
  }

  async delete(xids: string[]): Promise<void> {
    await this.pool.query(`DELETE FROM ${this.name} WHERE xid = ANY($1)`, [xids]);
  }
}

export function shortHash(text: string): string {
  return hash('sha256', text).slice(0, 16);
}

function sqlStateOf(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code;
}
