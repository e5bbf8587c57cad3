// hoofbeat/pg: rows in the user's PostgreSQL and messages in the broker, committed together.
import type { Pool, PoolClient } from 'pg';
import { check, FUNCTION, type Rule } from '../client/checks.ts';
import type { Client } from '../client/client.ts';
import { ClientError } from '../client/errors.ts';
import type { Job as ClientJob, TransactedSends } from '../client/job.ts';
import type { Worker, WorkOptions } from '../client/worker.ts';
import { Coordinator } from './coordinator.ts';
import { jobHandler } from './job-handler.ts';

/** What it sends takes effect if the database's transaction commits. */
export type Sends = Omit<TransactedSends, 'prepare'>;
export type Job = Omit<ClientJob, 'prepare'>;

const CLIENT: Rule = {
  wanted: 'what connect() of hoofbeat/client resolves to',
  fits: (value) => FUNCTION.fits((value as Client | undefined)?.decide),
};
// A pg.Client has `connect` too, but only one connection, which the resolver could not share with a transaction.
const POOL: Rule = { wanted: 'a pg.Pool', fits: (value) => (value as Pool | undefined)?.totalCount !== undefined };

const coordinators = new WeakMap<Client, WeakMap<Pool, Coordinator>>();

/**
 * Runs `handler` in a database transaction, and commits that together with what it gave to `tx`. Resolves to its result.
 * If it rejects, nothing has been committed, unless the error's code is `in-doubt`.
 */
export async function transaction<Result>(
  client: Client,
  pool: Pool,
  handler: (db: PoolClient, tx: Sends) => Result | Promise<Result>,
): Promise<Result> {
  check('The handler', handler, FUNCTION);
  const coordinator = coordinatorOf(client, pool);
  const messages = client.begin();
  let hasSends = false;
  let isOver = false;
  const noted =
    <Given extends unknown[]>(send: (...given: Given) => void) =>
    (...given: Given): void => {
      if (isOver) throw new ClientError('transaction-finished', 'The transaction is over. Send before it returns.');
      send(...given);
      hasSends = true;
    };
  const tx = { send: noted(messages.send), schedule: noted(messages.schedule), unschedule: noted(messages.unschedule) };
  const { result, decided } = await coordinator.run({
    async change(db) {
      try {
        return await handler(db, tx);
      } finally {
        isOver = true;
      }
    },
    messages: () => (hasSends ? messages : undefined),
  });
  await decided;
  return result;
}

/** As `client.work`, with each job in a database transaction that commits together with the job's ACK and its sends. */
export async function work(
  client: Client,
  pool: Pool,
  queue: string,
  handler: (job: Job, db: PoolClient) => unknown,
  options?: WorkOptions,
): Promise<Worker> {
  check('The handler', handler, FUNCTION);
  const coordinator = coordinatorOf(client, pool);
  await coordinator.resolver.ready();
  return client.work(queue, jobHandler(client, coordinator, handler, options?.timeout), options);
}

/**
 * Settles what dead processes have left, and goes on doing so until the client is closed. `work` and the first
 * `transaction` begin that too, so this is for a process that may call neither for a while.
 */
export async function settle(client: Client, pool: Pool): Promise<void> {
  await coordinatorOf(client, pool).resolver.settleNow();
}

function coordinatorOf(client: Client, pool: Pool): Coordinator {
  check('The client', client, CLIENT);
  check('The pool', pool, POOL);
  const byPool = coordinators.get(client) ?? new WeakMap<Pool, Coordinator>();
  const coordinator = byPool.get(pool) ?? new Coordinator(client, pool);
  coordinators.set(client, byPool.set(pool, coordinator));
  return coordinator;
}
