import { setImmediate } from 'node:timers/promises';
import type { Pool, PoolClient } from 'pg';
import type { Client } from '../client/client.ts';
import { ClientError, reasonOf } from '../client/errors.ts';
import type { TransactedSends } from '../client/job.ts';
import type { CommitsTable } from './commits-table.ts';
import { inTransaction } from './database-transaction.ts';
import { Resolver } from './resolver.ts';

/** Each restarts the database's wait, so there is a limit. */
const MOST_PREPARES = 3;

/** The two sides of one transaction. */
export interface Work<Result> {
  change(db: PoolClient): Result | Promise<Result>;
  /** After `change`, the broker's side, or undefined if it has none. */
  messages(): Pick<TransactedSends, 'prepare'> | undefined;
  /** Only a job has one. A job cannot be prepared again, since it is lost with its connection. */
  readonly signal?: AbortSignal;
}

export interface Committed<Result> {
  result: Result;
  /** Resolves once the broker has committed too, or that has been left to the resolver. */
  decided?: Promise<void>;
}

/**
 * Runs transactions over one client and one pool, in five steps: insert the xid, prepare at the broker, commit the
 * database, commit at the broker, and delete the xid. The database's commit is the decision. The xid is inserted before
 * the prepare, so for whatever is prepared, the database can always tell whether it has committed or still may.
 */
export class Coordinator {
  readonly resolver: Resolver;
  private turnEnd: Promise<void> | undefined = undefined;

  constructor(
    private readonly client: Client,
    private readonly pool: Pool,
  ) {
    this.resolver = new Resolver(client, pool);
  }

  async run<Result>({ change, messages, signal }: Work<Result>): Promise<Committed<Result>> {
    const { resolver } = this;
    const table = await resolver.ready();
    let xid = resolver.begin(table);
    let prepared: Committed<Result> | undefined;
    const commitDatabase = async (db: PoolClient): Promise<Committed<Result>> => {
      const done = { result: await change(db) };
      const sends = messages();
      if (sends) {
        await table.record(db);
        for (let tries = 1; !(await whileOpen(db, this.prepare(sends, xid))); tries++) {
          if (signal || tries === MOST_PREPARES)
            throw rolledBack('The connection to the broker ended before the prepare.');
          const lostXid = xid;
          resolver.end(lostXid);
          xid = resolver.begin(table);
          await table.replace(db, lostXid, xid);
        }
        prepared = done;
      }
      await commit(db);
      return done;
    };
    let committed: Committed<Result>;
    try {
      committed = await inTransaction(this.pool, table.begin(xid), commitDatabase, signal).catch((error: unknown) => {
        // A prepare with no receipt may have arrived all the same, and the resolver then rolls it back.
        if (!prepared) throw error;
        return this.findOutcome(table, xid, prepared, error);
      });
    } catch (error) {
      resolver.end(xid);
      throw error;
    }
    if (!prepared) {
      resolver.end(xid);
      return committed;
    }
    await this.endOfTurn();
    committed.decided = this.commitAtBroker(xid).finally(() => resolver.end(xid));
    return committed;
  }

  /**
   * Each of the database's answers comes in a task of its own. The frames that follow those of one turn of the event
   * loop wait for its end, so that they share one write, and one flush at the broker.
   */
  private endOfTurn(): Promise<void> {
    this.turnEnd ??= setImmediate().then(() => {
      this.turnEnd = undefined;
    });
    return this.turnEnd;
  }

  /** Resolves to false if the connection ended, and the broker does not have it. */
  private async prepare(sends: Pick<TransactedSends, 'prepare'>, xid: string): Promise<boolean> {
    const unconfirmed = (cause: unknown): never => {
      throw rolledBack('The broker did not confirm the prepare.', { cause });
    };
    await this.endOfTurn();
    try {
      await sends.prepare(xid);
      return true;
    } catch (error) {
      const { code } = error as ClientError;
      if (code === 'timeout') unconfirmed(error);
      if (code !== 'transaction-unconfirmed') throw error;
    }
    // Perhaps only the receipt was lost. The broker lists only what is on its disk.
    const { transactions } = await this.client.prepared().catch(unconfirmed);
    return transactions.some((one) => one.xid === xid);
  }

  /** For a COMMIT that failed, or whose answer was lost. Gives `committed` if it went through, and otherwise throws. */
  private async findOutcome<Result>(
    table: CommitsTable,
    xid: string,
    committed: Committed<Result>,
    cause: unknown,
  ): Promise<Committed<Result>> {
    const outcome = await this.resolver.resolve(table, xid, reasonOf(cause)).catch(() => undefined);
    if (outcome === 'committed') return committed;
    if (outcome === 'rolled-back') throw cause;
    const message = `The database did not confirm its commit: ${reasonOf(cause)}. The rows and the messages of ${xid} will both apply, or neither.`;
    throw new ClientError('in-doubt', message, { cause });
  }

  private async commitAtBroker(xid: string): Promise<void> {
    try {
      await this.resolver.commit(xid, true);
    } catch (cause) {
      const message = `The broker did not confirm the commit of ${xid}, which will be settled later: ${reasonOf(cause)}`;
      this.client.reportError(new ClientError('commit-delayed', message, { cause }));
    }
  }
}

/**
 * Gives up when the database ends the transaction, as that does after a long wait. Otherwise a broker that is away
 * would keep the caller, and a place in the pool, for all of `sendTimeout`.
 */
function whileOpen<Result>(db: PoolClient, work: Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    const ended = (cause: Error): void =>
      reject(
        rolledBack(`The database ended the transaction while it waited for the broker: ${reasonOf(cause)}.`, { cause }),
      );
    db.once('error', ended);
    work.then(resolve, reject).finally(() => db.off('error', ended));
  });
}

function rolledBack(why: string, options?: { cause: unknown }): ClientError {
  return new ClientError('rolled-back', `${why} Neither the rows nor the messages are committed.`, options);
}

async function commit(db: PoolClient): Promise<void> {
  // PostgreSQL answers the COMMIT of a transaction in which a statement has failed with ROLLBACK, and no error.
  if ((await db.query('COMMIT')).command === 'COMMIT') return;
  const message =
    'A statement failed, so the database rolled back. Let its error out of the handler, or use a SAVEPOINT.';
  throw new ClientError('database-failed', message);
}
