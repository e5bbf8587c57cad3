import pg from 'pg';

/**
 * A query that applies Hoofbeat's settings, and gives the backend's `pid` in each row. They beat whatever the server,
 * the role or the URL has set. `isLocal` is an SQL condition: if it is true, they end with the transaction.
 *
 * default_transaction_read_only is left alone. It is how a database is frozen before a move, and a write made after
 * that would be confirmed and then left behind.
 */
export function applySettings(applicationName: string, lockTimeoutMs: number, isLocal: string): string {
  // Statistics are never right for a queue's table, so the planner is left no choice but the primary key.
  // The last line skips settings that are newer than the server.
  return `
    SELECT pg_backend_pid() AS pid, set_config(name, value, ${isLocal}) FROM (VALUES
      ('application_name', ${pg.escapeLiteral(applicationName)}),
      ('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END),
      ('client_min_messages', 'warning'),
      ('default_transaction_isolation', 'read committed'),
      ('lock_timeout', '${Math.ceil(lockTimeoutMs)}'),
      ('statement_timeout', '0'),
      ('transaction_timeout', '0'),
      ('idle_session_timeout', '0'),
      ('idle_in_transaction_session_timeout', '5min'),
      ('tcp_keepalives_idle', '30'),
      ('bytea_output', 'hex'),
      ('plan_cache_mode', 'force_generic_plan'),
      ('enable_indexscan', 'on'),
      ('enable_seqscan', 'off'),
      ('enable_bitmapscan', 'off'),
      ('jit', 'off')
    ) AS wanted (name, value)
    WHERE current_setting(name, true) IS NOT NULL`;
}
