import type { Log } from '../../runtime/log.ts';
import type { Connection } from './connection.ts';

interface Durability {
  version: string;
  database: string;
  fsync: boolean;
  synchronousCommit: string;
  synchronousStandbyNames: string;
  replicas: number;
}

const FIND = `
  SELECT current_setting('server_version') AS version,
         current_database() AS database,
         current_setting('fsync')::boolean AS fsync,
         current_setting('synchronous_commit') AS "synchronousCommit",
         current_setting('synchronous_standby_names') AS "synchronousStandbyNames",
         (SELECT count(*)::int FROM pg_stat_replication) AS replicas`;

/** Says what a receipt is worth on this server. */
export async function logDurability(connection: Connection, log: Log): Promise<void> {
  const [found] = (await connection.query<Durability>({ text: FIND })) as [Durability];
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
