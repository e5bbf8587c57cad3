import type { PostgresSettings } from '../config/settings.ts';
import type { Store } from '../journal/store.ts';
import { OperatorError } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';

/** The path of a data folder, or a database. */
export type StoreLocation = string | PostgresSettings;

export const POSTGRES_NAME = 'The PostgreSQL store';

// A broker that was killed holds its lease until that runs out.
const LEASE_MARGIN_MS = 1000;

/** Holds the lease while `work` runs. */
export async function withPostgres<Result>(
  settings: PostgresSettings,
  log: Log,
  work: (store: Store) => Promise<Result>,
): Promise<Result> {
  const { postgresStore } = await import('../journal/postgres/postgres-store.ts');
  const waiting = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const store = await postgresStore(settings, log)(waiting.signal, (reason) => {
    const cure = 'Check that PostgreSQL runs, and stop every broker that names it';
    const refusal = new OperatorError(`${POSTGRES_NAME} cannot be used: ${reason}. ${cure}.`);
    timer ??= setTimeout(() => waiting.abort(refusal), settings.leaseMs + LEASE_MARGIN_MS);
  }).finally(() => clearTimeout(timer));
  try {
    return await work(store);
  } catch (error) {
    throw store.isHeld() ? error : new OperatorError((error as Error).message);
  } finally {
    await store.close();
  }
}
