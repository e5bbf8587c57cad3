import { randomBytes } from 'node:crypto';
import type { Pool } from 'pg';
import type { Client } from '../client/client.ts';
import { ClientError, reasonOf } from '../client/errors.ts';
import type { DecisionOutcome } from '../client/transaction.ts';
import { CommitsTable, shortHash } from './commits-table.ts';

const SWEEP_EVERY_MS = 1000;
const DELETE_WITHIN_MS = 100;
const LEFT_BEHIND = 'Its database transaction did not commit';

/**
 * Brings the broker in line with the database. It does so for this process's own transactions as they end, and each
 * second for those that any process has left. All that it does may be done twice, and by several processes at once.
 *
 * An xid is the table's id, the broker's name for its user, and a unique part. Only rows with this user's name are
 * deleted here, since another user's or another broker's transactions may be prepared without this client seeing them.
 */
export class Resolver {
  private table: CommitsTable | undefined = undefined;
  private owner = '';
  private readonly instance = randomBytes(10).toString('hex');
  private count = 0;
  /** The xids that this process is working on. */
  private readonly running = new Set<string>();
  /** Those that the last sweep found. One that is still there at the next has probably been left. */
  private lastFound = new Set<string>();
  /** Committed on both sides, and still in the table. */
  private finished: string[] = [];
  private starting: Promise<void> | undefined = undefined;
  private deleteTimer: NodeJS.Timeout | undefined = undefined;
  private isFailing = false;

  constructor(
    private readonly client: Client,
    private readonly pool: Pool,
  ) {}

  /** The first call finds the table and begins the sweeps. If that fails, the next tries again. */
  async ready(): Promise<CommitsTable> {
    this.starting ??= this.start();
    await this.starting;
    return this.table as CommitsTable;
  }

  async settleNow(): Promise<void> {
    await this.ready();
    await this.sweep(true);
  }

  /** Gives a new xid, which sweeps pass over until `end`. */
  begin(table: CommitsTable): string {
    const xid = `${this.ownPrefix(table)}${this.instance}.${this.count++}`;
    this.running.add(xid);
    return xid;
  }

  end(xid: string): void {
    this.running.delete(xid);
    // With nothing more to gather, the rows go at once, so that a process which is about to stop leaves none.
    if (this.running.size === 0) setImmediate(() => this.running.size === 0 && this.deleteFinished());
  }

  /** Decides as the database did. Gives undefined if its transaction is still running. */
  async resolve(table: CommitsTable, xid: string, reason: string): Promise<DecisionOutcome | undefined> {
    const hasCommitted = await table.hasCommitted(xid);
    if (hasCommitted === undefined) return undefined;
    // The row is also missing once another process has finished the commit, and the broker then says so.
    if (!hasCommitted) return this.client.decide(xid, 'rollback', { reason });
    await this.commit(xid, false);
    return 'committed';
  }

  /** For an xid whose row is committed. `isRecent` says that the broker cannot yet have forgotten it. */
  async commit(xid: string, isRecent: boolean): Promise<void> {
    const outcome = await this.client.decide(xid, 'commit');
    if (outcome === 'rolled-back' || (outcome === 'unknown' && isRecent)) {
      const message = `The database committed ${xid}, and at the broker it is ${outcome}, as after an admin's decision or a restore. Its messages may be missing, and its job may run again.`;
      this.client.reportError(new ClientError('outcome-mismatch', message));
    }
    this.finished.push(xid);
    this.deleteTimer ??= setTimeout(() => this.deleteFinished(), DELETE_WITHIN_MS).unref();
  }

  private get isStopped(): boolean {
    return this.client.status === 'closed' || this.pool.ending;
  }

  private ownPrefix(table: CommitsTable): string {
    return `${table.id}.${this.owner}.`;
  }

  private async start(): Promise<void> {
    try {
      await this.refresh();
      this.sweepIn(0, true);
    } catch (error) {
      this.starting = undefined;
      throw error;
    }
  }

  /** The table and the broker's store may each have been replaced since the last call. */
  private async refresh(): Promise<{ table: CommitsTable; prepared: string[] }> {
    const { owner, transactions } = await this.client.prepared();
    const table = await CommitsTable.open(this.pool, this.table?.name);
    this.table = table;
    this.owner = shortHash(owner);
    return { table, prepared: transactions.map(({ xid }) => xid).filter((xid) => xid.startsWith(`${table.id}.`)) };
  }

  private sweepIn(ms: number, settlesAll: boolean): void {
    const sweep = async (): Promise<void> => {
      if (this.isStopped) return;
      if (this.client.status === 'connected') await this.reporting(this.sweep(settlesAll));
      this.sweepIn(SWEEP_EVERY_MS, false);
    };
    setTimeout(sweep, ms).unref();
  }

  /** To settle a transaction that a live process is about to finish does no harm, and is only wasted work. */
  private async sweep(settlesAll: boolean): Promise<void> {
    const { table, prepared } = await this.refresh();
    const earlier = this.lastFound;
    const found = new Set([...prepared, ...(await table.startingWith(this.ownPrefix(table)))]);
    this.lastFound = found;
    for (const xid of found) {
      if ((settlesAll || earlier.has(xid)) && !this.running.has(xid)) await this.resolve(table, xid, LEFT_BEHIND);
    }
    await this.deleteFinished();
    this.isFailing = false;
  }

  /** Rows that it fails to delete are found again by a sweep. */
  private async deleteFinished(): Promise<void> {
    const xids = this.finished.splice(0);
    clearTimeout(this.deleteTimer);
    this.deleteTimer = undefined;
    if (xids.length > 0 && this.table) await this.reporting(this.table.delete(xids));
  }

  /** Reports only the first failure of an outage. */
  private async reporting(work: Promise<void>): Promise<void> {
    await work.catch((cause: unknown) => {
      if (this.isFailing || this.isStopped) return;
      this.isFailing = true;
      const message = `Transactions that were left cannot be settled now, and it is tried each second: ${reasonOf(cause)}`;
      this.client.reportError(new ClientError('settle-failed', message, { cause }));
    });
  }
}
