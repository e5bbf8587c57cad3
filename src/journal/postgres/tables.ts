import pg from 'pg';
import { OperatorError } from '../../runtime/errors.ts';

/** One broker's tables, with their schema, quoted for SQL. */
export interface Tables {
  entries: string;
  /** One row: who leads, and until when. */
  lease: string;
  /** One row, which every write updates. It is apart from the lease so that a long write holds up no renewal. */
  fence: string;
  /** How to reach the leader. A store that 0.1.0 made has no such table at first. */
  contact: string;
}

// PostgreSQL cuts identifiers to 63 bytes, which would give two long names the same tables.
const LONGEST_NAME_BYTES = 63 - 'hoofbeat__entries'.length;

export function checkName(name: string): void {
  if (Buffer.byteLength(name) > LONGEST_NAME_BYTES) {
    throw new OperatorError(
      `store.name is part of table names, so it can be at most ${LONGEST_NAME_BYTES} bytes long.`,
    );
  }
}

export const tableName = (name: string, kind: keyof Tables): string => `hoofbeat_${name}_${kind}`;

export function tablesOf(schema: string, name: string): Tables {
  const table = (kind: keyof Tables): string => [schema, tableName(name, kind)].map(pg.escapeIdentifier).join('.');
  return { entries: table('entries'), lease: table('lease'), fence: table('fence'), contact: table('contact') };
}

// Values are not compressed, which costs more than it saves, and stay in their row if they fit a page. Most rows are
// soon deleted, so autovacuum is set to start early and to run without pauses.
export function createTables(tables: Tables): string {
  const { entries, lease, fence } = tables;
  return `
    CREATE TABLE ${lease} (holder text, host text, expires timestamptz NOT NULL);
    CREATE TABLE ${fence} (holder text, seq bigint NOT NULL);
    CREATE TABLE ${entries} (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (
      toast_tuple_target = 8160,
      autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05,
      autovacuum_vacuum_cost_delay = 0, toast.autovacuum_vacuum_cost_delay = 0
    );
    ALTER TABLE ${entries} ALTER value SET STORAGE EXTERNAL;
    ${setReplicaIdentity(lease)};
    ${setReplicaIdentity(fence)};
    ${insertMissingRows(tables)}`;
}

// Unlogged, so that the keys reach no replica, base backup or publication.
export const createContactTable = ({ contact }: Tables): string =>
  `CREATE UNLOGGED TABLE ${contact} (holder text PRIMARY KEY, host text NOT NULL, port integer NOT NULL, key text NOT NULL, next_key text NOT NULL)`;

/** PostgreSQL refuses to update a table that is in a publication, unless it has a primary key or this. */
export const setReplicaIdentity = (table: string): string => `ALTER TABLE ${table} REPLICA IDENTITY FULL`;

export const insertMissingRows = ({ lease, fence }: Tables): string => `
  INSERT INTO ${lease} (expires) SELECT '-infinity' WHERE NOT EXISTS (SELECT FROM ${lease});
  INSERT INTO ${fence} (seq) SELECT 0 WHERE NOT EXISTS (SELECT FROM ${fence})`;

export const revokeAll = (tables: string[], roles: string[]): string =>
  `REVOKE ALL ON ${tables.join(', ')} FROM ${roles.join(', ')} CASCADE`;
