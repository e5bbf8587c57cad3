import { setTimeout as sleep } from 'node:timers/promises';
import type { PostgresSettings } from '../../config/settings.ts';
import { OperatorError } from '../../runtime/errors.ts';
import type { Log } from '../../runtime/log.ts';
import type { OpenStore } from '../store.ts';
import { logDurability } from './durability.ts';
import { causeOf, checkUrl, needsOperator } from './faults.ts';
import { Lease } from './lease.ts';
import { LeasedStore } from './leased-store.ts';
import { ensureTables, tablesOf } from './tables.ts';

const LOOK_EVERY_MS = 100;
const RECONNECT_EVERY_MS = 250;
const LEAST_PATIENCE_MS = 2000;

/** A store that several brokers may name. Opening it stands by until this one has the lease. */
export function postgresStore(settings: PostgresSettings, log: Log): OpenStore {
  // Once the settings have worked, a refused login is more likely a database being rebuilt than a mistake here.
  let hasWorked = false;

  return async (signal, standingBy) => {
    checkUrl(settings.postgres);
    const tables = tablesOf(settings.name);
    const lease = new Lease(settings, tables);
    let isPrepared = false;
    let lastReason: string | undefined;

    async function waitBecause(reason: string, ms: number): Promise<void> {
      signal.throwIfAborted();
      if (reason !== lastReason) standingBy(reason);
      lastReason = reason;
      await sleep(ms, undefined, { signal });
    }

    /** Resolves with the number of the last write if the lease was taken, and after a pause if it was not. */
    async function tryToLead(): Promise<number | undefined> {
      try {
        if (!isPrepared) {
          await ensureTables(lease.connection, tables);
          await logDurability(lease.connection, log);
          isPrepared = true;
        }
        const claim = await lease.claim();
        hasWorked = true;
        if (claim.kind === 'taken') return claim.seq;
        await waitBecause(`the lease is held by ${claim.by}`, LOOK_EVERY_MS);
      } catch (error) {
        if (!hasWorked && needsOperator(error)) {
          throw new OperatorError(`PostgreSQL cannot be used: ${causeOf(error)}. Check store.postgres.`);
        }
        isPrepared = false;
        await waitBecause(`PostgreSQL is unavailable: ${causeOf(error)}`, RECONNECT_EVERY_MS);
      }
      return undefined;
    }

    const hangUp = (): void => lease.connection.close();
    signal.addEventListener('abort', hangUp);
    try {
      signal.throwIfAborted();
      let seq: number | undefined;
      while (seq === undefined) seq = await tryToLead();
      signal.throwIfAborted();
      const options = lease.sessionOptions(Math.max(settings.leaseMs, LEAST_PATIENCE_MS));
      return new LeasedStore(lease, seq, tables, { ...options, isWorking: (pid) => lease.isWorking(pid) }, log);
    } catch (error) {
      await lease.release();
      throw signal.aborted ? signal.reason : error;
    } finally {
      signal.removeEventListener('abort', hangUp);
    }
  };
}
