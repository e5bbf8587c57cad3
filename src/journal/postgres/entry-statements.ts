import type { Statement } from './session.ts';
import type { Tables } from './tables.ts';

export type EntryStatements = Record<'write' | 'read' | 'readOn' | 'get' | 'size' | 'vacuum', Statement>;

export function entryStatements({ entries, fence }: Tables): EntryStatements {
  // octet_length reads a value's header alone, so values beyond the byte limit are never fetched.
  const page = (range: string): string => `
    SELECT key, value FROM (
      SELECT key, value, sum(octet_length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) AS total
      FROM (SELECT key, value FROM ${entries} WHERE ${range} ORDER BY key LIMIT $1) AS counted
    ) AS summed WHERE total - octet_length(value) <= $2 ORDER BY key`;

  return {
    // One statement, so one transaction and one round trip. The fence's row lock orders it against a takeover.
    // Write n passes when seq is n - 1 or n: if its reply is lost it is simply sent again, which changes nothing
    // and waits for replicas anew, while a stray copy that arrives after write n + 1 is refused.
    write: {
      name: 'write',
      text: `
        WITH passed AS (
          UPDATE ${fence} SET seq = $2 WHERE holder = $1 AND seq IN ($2::bigint - 1, $2) RETURNING 1
        ), put AS (
          INSERT INTO ${entries} SELECT unnest($3::bytea[]), unnest($4::bytea[]) WHERE EXISTS (SELECT FROM passed)
          ON CONFLICT (key) DO UPDATE SET value = excluded.value
        ), deleted AS (
          DELETE FROM ${entries} WHERE key = ANY ($5::bytea[]) AND EXISTS (SELECT FROM passed)
        )
        SELECT FROM passed`,
    },
    read: { name: 'read', text: page('key >= $3 AND key < $4') },
    readOn: { name: 'readOn', text: page('key >= $3') },
    get: { name: 'get', text: `SELECT key, value FROM ${entries} WHERE key = ANY ($1::bytea[])` },
    size: { text: 'SELECT pg_total_relation_size($1) AS bytes' },
    vacuum: { text: `VACUUM ${entries}, ${fence}`, needsNoTransaction: true },
  };
}
