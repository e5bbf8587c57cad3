import { loadSettings } from '../config/load.ts';
import type { PostgresSettings } from '../config/settings.ts';
import type { Store } from '../journal/store.ts';
import { OperatorError } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { remark } from './terminal.ts';

/** The options of the commands that work on a store while no broker has it. */
export interface StoreOptions {
  config?: string;
  data?: string;
  json?: boolean;
}

export const POSTGRES_NAME = 'The PostgreSQL store';

// A broker that was killed holds its lease until that runs out.
const LEASE_MARGIN_MS = 1000;

const shown = (fields: object, message: string): void => remark(`${message} ${JSON.stringify(fields)}`);
export const TERMINAL_LOG: Log = { debug: () => {}, info: () => {}, warn: shown, error: shown };

/** The folder, or the database, that `serve` would use; but `--data` always means a folder. */
export async function placeOf({ config, data }: StoreOptions): Promise<string | PostgresSettings> {
  if (data && !config) return data;
  const settings = await loadSettings({ file: config, flags: { data }, env: process.env });
  return (data === undefined && settings.store) || settings.data;
}

/** Holds the lease while `work` runs. */
export async function withPostgres<Result>(
  settings: PostgresSettings,
  work: (store: Store) => Promise<Result>,
): Promise<Result> {
  const { postgresStore } = await import('../journal/postgres/postgres-store.ts');
  const waiting = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const store = await postgresStore(settings, TERMINAL_LOG)(waiting.signal, (reason) => {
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
