import pg from 'pg';
import { OperatorError } from '../../runtime/errors.ts';

// SQLSTATE classes: bad login, no such database, no such schema, and no right to (or no such) table or setting.
const SET_UP_WRONGLY = /^(28|3D|3F|42)/;
// Connection lost, deadlock, too many connections, lock time-out, and the server stopping or starting.
const PASSING = /^(08|40|53300|55P03|57)/;
// pg and Node give these no common code: no password for a server that asks for one, and TLS that cannot be agreed.
const CANNOT_LOG_IN = /^SASL:|does not support SSL|certificate/;

/** Refuses a URL that pg would misread, as pieces of its password could then show up as a host or database name. */
export function checkUrl(url: string): void {
  const advice = 'store.postgres must look like postgres://user:password@host:5432/database';
  if (!/^postgres(ql)?:\/\/[^/?#]*([/?][^@]*)?$/.test(url)) {
    throw new OperatorError(`${advice}, with any / ? # or @ inside a part percent-encoded.`);
  }
  try {
    new pg.Client({ connectionString: url });
  } catch (error) {
    throw new OperatorError(`${advice}: ${causeOf(error)}.`);
  }
}

export function needsOperator(error: unknown): boolean {
  return error instanceof pg.DatabaseError ? SET_UP_WRONGLY.test(error.code ?? '') : CANNOT_LOG_IN.test(causeOf(error));
}

export function mayPass(error: unknown): boolean {
  return !(error instanceof pg.DatabaseError) || PASSING.test(error.code ?? '');
}

/** Only this text goes on to logs: a pg error's other fields can hold stored values. */
export function causeOf(error: unknown): string {
  // Node reports a host with several addresses as an AggregateError with no message.
  return error instanceof AggregateError ? causeOf(error.errors[0]) : (error as Error).message;
}
