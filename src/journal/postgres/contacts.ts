// The table in which a leader says how to reach it. Rows go by the lease's holder, so a leader that writes none, as
// 0.1.0 does, is never taken for the one before it.
import type { Contact, Term } from '../store.ts';
import type { PgConnection } from './connection.ts';
import { explain } from './errors.ts';
import type { Tables } from './tables.ts';

/** Resolves with the key. The database makes it, since a statement's parameters may go to the database's log. */
export async function announce(
  connection: PgConnection,
  { contact, lease }: Tables,
  holder: string,
  host: string,
  port: number,
): Promise<string> {
  const text = `
    WITH found AS (
      SELECT key FROM ${contact} WHERE holder = $1
    ), added AS (
      INSERT INTO ${contact} SELECT holder, $2, $3, gen_random_uuid()::text || gen_random_uuid()
      FROM ${lease} WHERE holder = $1 AND NOT EXISTS (SELECT FROM found) RETURNING key
    ), deleted AS (
      DELETE FROM ${contact} WHERE holder <> $1 AND EXISTS (SELECT FROM added)
    )
    SELECT key FROM found UNION ALL SELECT key FROM added`;
  const [row] = await connection.query<{ key: string }>({ text }, [holder, host, port]).catch(failed);
  if (!row) throw new Error('another broker has taken the lease');
  return row.key;
}

export function termOf(connection: PgConnection, { contact }: Tables, holder: string): Term {
  const text = `SELECT host, port, key FROM ${contact} WHERE holder = $1`;
  return {
    id: holder,
    async findContact(): Promise<Contact> {
      const [found] = await connection.query<Contact>({ text }, [holder]).catch(failed);
      if (!found) throw new Error('it has given no address, because it is still starting or is version 0.1.0');
      return found;
    },
  };
}

function failed(error: unknown): never {
  throw new Error(`PostgreSQL failed: ${explain(error)}`);
}
