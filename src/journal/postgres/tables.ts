import pg from 'pg';
import { OperatorError } from '../../runtime/errors.ts';
import type { Connection } from './connection.ts';

/** One broker's tables, quoted for SQL. */
export interface Tables {
  entries: string;
  /** One row: who leads, and until when. */
  lease: string;
  /** One row, which every write updates. It is apart from the lease so that a long write holds up no renewal. */
  fence: string;
}

// PostgreSQL cuts identifiers to 63 bytes, which would give two long names the same tables.
const LONGEST_NAME_BYTES = 63 - 'hoofbeat__entries'.length;

// What CREATE TABLE fails with once a rival's has committed: unique_violation, duplicate_table, duplicate_object.
const MADE_BY_ANOTHER = ['23505', '42P07', '42710'];

export function tablesOf(name: string): Tables {
  if (Buffer.byteLength(name) > LONGEST_NAME_BYTES) {
    throw new OperatorError(
      `store.name is part of table names, so it can be at most ${LONGEST_NAME_BYTES} bytes long.`,
    );
  }
  const table = (kind: string): string => pg.escapeIdentifier(`hoofbeat_${name}_${kind}`);
  return { entries: table('entries'), lease: table('lease'), fence: table('fence') };
}

export async function ensureTables(connection: Connection, tables: Tables): Promise<void> {
  const missing = await connection.query({ text: 'SELECT WHERE to_regclass($1) IS NULL' }, [tables.lease]);
  if (missing.length === 0) return;
  try {
    await connection.query({ text: creation(tables) });
  } catch (error) {
    if (!(error instanceof pg.DatabaseError && MADE_BY_ANOTHER.includes(error.code ?? ''))) throw error;
  }
}

// Statements sent as one text are one transaction. Values are not compressed, which costs more than it saves, and
// stay in their row if they fit a page. Rows die young, so autovacuum is told to come early and not to dawdle.
function creation({ entries, lease, fence }: Tables): string {
  return `
    CREATE TABLE ${lease} (holder text, host text, expires timestamptz NOT NULL);
    INSERT INTO ${lease} (expires) VALUES ('-infinity');
    CREATE TABLE ${fence} (holder text, seq bigint NOT NULL);
    INSERT INTO ${fence} (seq) VALUES (0);
    CREATE TABLE ${entries} (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (
      toast_tuple_target = 8160,
      autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05,
      autovacuum_vacuum_cost_delay = 0, toast.autovacuum_vacuum_cost_delay = 0
    );
    ALTER TABLE ${entries} ALTER value SET STORAGE EXTERNAL`;
}
