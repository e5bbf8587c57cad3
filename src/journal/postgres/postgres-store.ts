import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { PostgresSettings } from '../../config/settings.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { OperatorError } from '../../runtime/errors.ts';
import type { Log } from '../../runtime/log.ts';
import type { OpenStore, Term } from '../store.ts';
import type { PgConnection } from './connection.ts';
import { termOf } from './contacts.ts';
import { explain, needsOperator } from './errors.ts';
import { Lease } from './lease.ts';
import { LeasedStore } from './leased-store.ts';
import { TableSetup } from './table-setup.ts';
import { checkName, type Tables } from './tables.ts';

const LOOK_EVERY_MS = 100;
const PREPARE_EVERY_MS = 5000;
const RECONNECT_EVERY_MS = 250;
const LEAST_SILENCE_LIMIT_MS = 2000;

/** A store that several brokers may name. Opening it stands by until this one has the lease. */
export function postgresStore(settings: PostgresSettings, log: Log): OpenStore {
  // Once the settings have worked, a refused login is more likely a database being rebuilt than a mistake here.
  let hasWorked = false;
  const setup = new TableSetup(settings.name, log);

  return async (signal, standingBy) => {
    checkName(settings.name);
    const lease = new Lease(settings);
    let tables: Tables | undefined;
    let preparedAt = 0;
    let hasLoggedDurability = false;
    let last: { reason: string; termId: string | undefined } | undefined;

    async function waitBecause(reason: string, ms: number, term?: Term): Promise<void> {
      signal.throwIfAborted();
      if (reason !== last?.reason || term?.id !== last.termId) standingBy(reason, term);
      last = { reason, termId: term?.id };
      await sleep(ms, undefined, { signal });
    }

    /** Resolves with the store if the lease was taken, and after a pause if it was not. */
    async function tryToLead(): Promise<LeasedStore | undefined> {
      try {
        if (!tables || clock.uptime() - preparedAt > PREPARE_EVERY_MS) {
          tables = await setup.prepare(lease.connection);
          preparedAt = clock.uptime();
        }
        if (!hasLoggedDurability) await logDurability(lease.connection, log);
        hasLoggedDurability = true;
        const claim = await lease.claim(tables);
        hasWorked = true;
        if (claim.kind === 'taken') {
          signal.throwIfAborted();
          const options = lease.sessionOptions(Math.max(settings.leaseMs, LEAST_SILENCE_LIMIT_MS));
          const isWorking = (pid: number): Promise<boolean> => lease.isWorking(pid);
          return new LeasedStore(lease, claim.seq, tables, { ...options, isWorking }, log);
        }
        const term = claim.holder === undefined ? undefined : termOf(lease.connection, tables, claim.holder);
        await waitBecause(`the lease is held by ${claim.by}`, LOOK_EVERY_MS, term);
      } catch (error) {
        if (!hasWorked && error instanceof OperatorError) throw error;
        if (!hasWorked && needsOperator(error)) {
          throw new OperatorError(`PostgreSQL cannot be used: ${explain(error)}. Check store.postgres.`);
        }
        tables = undefined;
        // A lost connection may come back to another server. A refusal would repeat the same line at every try.
        if (!(error instanceof pg.DatabaseError)) hasLoggedDurability = false;
        await waitBecause(`PostgreSQL is unavailable: ${explain(error)}`, RECONNECT_EVERY_MS);
      }
      return undefined;
    }

    const hangUp = (): void => lease.connection.close();
    signal.addEventListener('abort', hangUp);
    try {
      signal.throwIfAborted();
      let store: LeasedStore | undefined;
      while (!store) store = await tryToLead();
      return store;
    } catch (error) {
      await lease.release();
      throw signal.aborted ? signal.reason : error;
    } finally {
      signal.removeEventListener('abort', hangUp);
    }
  };
}

interface Durability {
  version: string;
  database: string;
  fsync: boolean;
  synchronousCommit: string;
  synchronousStandbyNames: string;
  replicas: number;
}

const FIND_DURABILITY = `
  SELECT current_setting('server_version') AS version,
         current_database() AS database,
         current_setting('fsync')::boolean AS fsync,
         current_setting('synchronous_commit') AS "synchronousCommit",
         current_setting('synchronous_standby_names') AS "synchronousStandbyNames",
         (SELECT count(*)::int FROM pg_stat_replication) AS replicas`;

/** Logs which failures a confirmed message survives on this server. */
async function logDurability(connection: PgConnection, log: Log): Promise<void> {
  const [found] = (await connection.query<Durability>({ text: FIND_DURABILITY })) as [Durability];
  if (!found.fsync) {
    log.warn(found, 'PostgreSQL runs with fsync off: a power cut can lose confirmed messages');
  } else if (found.synchronousStandbyNames) {
    log.info(
      found,
      "PostgreSQL replicates synchronously: confirmed messages survive the loss of the database's machine",
    );
  } else if (found.replicas > 0) {
    log.warn(found, 'PostgreSQL replicates asynchronously: promoting a replica can lose confirmed messages');
  } else {
    log.info(found, "PostgreSQL has no replica: confirmed messages are as safe as the database's disk");
  }
}
