import type { Pool, PoolClient } from 'pg';

// An error also rejects the next query, and `pg` ends the process on one that has no listener.
function ignore(): void {}

/**
 * Runs `work` on a connection of its own, after the statements in `begin`. If it throws, the transaction is rolled back.
 * Aborting `signal` closes the connection, which frees the transaction's locks even while `work` goes on.
 */
export async function inTransaction<Result>(
  pool: Pool,
  begin: string,
  work: (db: PoolClient) => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  const db = await pool.connect();
  let isReleased = false;
  const release = (isBroken: boolean): void => {
    if (isReleased) return;
    isReleased = true;
    signal?.removeEventListener('abort', close);
    db.release(isBroken);
    db.off('error', ignore);
  };
  const close = (): void => release(true);
  db.on('error', ignore);
  signal?.addEventListener('abort', close);
  try {
    signal?.throwIfAborted();
    await db.query(begin);
    return await work(db);
  } catch (error) {
    if (!isReleased) await db.query('ROLLBACK').catch(close);
    throw signal?.aborted ? signal.reason : error;
  } finally {
    release(false);
  }
}
