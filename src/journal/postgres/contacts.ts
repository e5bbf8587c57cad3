// The table in which a leader says how to reach it. Rows go by the lease's holder, so a leader that writes none, as
// 0.1.0 does, is never taken for the one before it.
import type { Contact, Term } from '../store.ts';
import type { PgConnection } from './connection.ts';
import { explain } from './errors.ts';
import type { Tables } from './tables.ts';

// The database makes the keys, since a statement's parameters may go to its log.
const NEW_KEY = 'gen_random_uuid()::text || gen_random_uuid()';

/**
 * pg_dump copies this table, so each call replaces the key. The next one is made a call ahead, so that the leader has it
 * before any other broker can find it.
 */
export async function announce(
  connection: PgConnection,
  { contact, lease }: Tables,
  holder: string,
  host: string,
  port: number,
): Promise<string[]> {
  const text = `
    WITH found AS (
      UPDATE ${contact} SET key = next_key, next_key = ${NEW_KEY} WHERE holder = $1 RETURNING key, next_key
    ), added AS (
      INSERT INTO ${contact} SELECT holder, $2, $3, ${NEW_KEY}, ${NEW_KEY}
      FROM ${lease} WHERE holder = $1 AND NOT EXISTS (SELECT FROM found) RETURNING key, next_key
    ), deleted AS (
      DELETE FROM ${contact} WHERE holder <> $1 AND EXISTS (SELECT FROM added)
    )
    SELECT ARRAY[key, next_key] AS keys FROM (TABLE found UNION ALL TABLE added) AS announced`;
  const [row] = await connection.query<{ keys: string[] }>({ text }, [holder, host, port]).catch(failed);
  if (!row) throw new Error('another broker has taken the lease');
  return row.keys;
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
