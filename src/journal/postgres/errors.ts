import pg from 'pg';

// SQLSTATE classes: bad login, no such database, no such schema, and no right to (or no such) table or setting.
const SET_UP_WRONGLY = /^(28|3D|3F|42)/;
// A database that is read-only or a replica, connection lost, deadlock, no disk, memory or connection to spare,
// lock time-out, and the server stopping or starting.
const TRANSIENT = /^(25006|08|40|53|55P03|57)/;
// PgBouncer gives all its errors one SQLSTATE, and does not translate them.
const POOLER_REFUSES = /statement pooling mode|authentication failed|^no such (database|user)|^unsupported startup/;
// pg and Node give these no common code: no password for a server that asks for one, and TLS that cannot be agreed.
const CANNOT_LOG_IN = /^SASL:|does not support SSL|certificate/;
const UNKNOWN_ISSUER = /self.signed certificate|issuer certificate|verify the first certificate|certificate signature/;

export const SqlState = {
  uniqueViolation: '23505',
  readOnly: '25006',
  insufficientPrivilege: '42501',
  duplicateObject: '42710',
  duplicateTable: '42P07',
  diskFull: '53100',
  lockNotAvailable: '55P03',
  invalidAuthorization: '28000',
  protocolViolation: '08P01',
} as const;

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof pg.DatabaseError && codes.includes(error.code ?? '');
}

export function needsOperator(error: unknown): boolean {
  if (hasCode(error, SqlState.protocolViolation)) return POOLER_REFUSES.test(causeOf(error));
  return error instanceof pg.DatabaseError ? SET_UP_WRONGLY.test(error.code ?? '') : CANNOT_LOG_IN.test(causeOf(error));
}

export function isTransient(error: unknown): boolean {
  return !(error instanceof pg.DatabaseError) || TRANSIENT.test(error.code ?? '');
}

/** The cause, with its cure where the server's own words do not suggest one. */
export function explain(error: unknown): string {
  const cause = causeOf(error);
  if (hasCode(error, SqlState.readOnly)) {
    return `${cause} (store.postgres must lead to the primary, and default_transaction_read_only must be off)`;
  }
  if (hasCode(error, SqlState.diskFull)) return `${cause} (make room on the database's disk)`;
  if (cause.includes('statement pooling mode'))
    return `${cause} (set the pooler's pool_mode to session or transaction)`;
  if (cause.includes('does not support SSL')) return `${cause} (turn on the server's ssl, or set sslmode=prefer)`;
  if (cause.includes("does not match certificate's")) {
    return `${cause} (use a host name that the certificate has, or set sslmode=verify-ca with sslrootcert=FILE)`;
  }
  if (UNKNOWN_ISSUER.test(cause)) {
    return `${cause} (name the server's CA in sslrootcert=FILE, or to encrypt with no check, set sslmode=require alone)`;
  }
  return cause;
}

/** Only this text goes on to logs: a pg error's other fields can hold stored values. */
export function causeOf(error: unknown): string {
  // Node reports a host with several addresses as an AggregateError with no message.
  return error instanceof AggregateError ? causeOf(error.errors[0]) : (error as Error).message;
}
