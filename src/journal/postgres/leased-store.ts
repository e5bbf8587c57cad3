import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { systemClock as clock } from '../../runtime/clock.ts';
import { Mutex } from '../../runtime/concurrency.ts';
import type { Log } from '../../runtime/log.ts';
import type { Announcer, Entry, KeyRange, ReadLimit, Store, Write } from '../store.ts';
import { PgConnection, PgSession, type PgSessionOptions, type Statement } from './connection.ts';
import { announce } from './contacts.ts';
import { causeOf, explain, hasCode, isTransient, SqlState } from './errors.ts';
import type { Lease } from './lease.ts';
import type { Tables } from './tables.ts';

const MIB = 1024 * 1024;
const READERS = 3;
const RETRY_MS = 50;
// pg reads a value as one string of hex, and V8's strings end just short of 512 MiB.
const LARGEST_VALUE_BYTES = 255 * MIB;
const SNAPSHOT_PAGE: ReadLimit = { count: 2000, bytes: 2 * MIB };
// A vacuum reads the whole index, so it waits for a fair share of the table to die. Autovacuum gets what is left.
const LEAST_RECLAIM_BYTES = 16 * MIB;
const LEAST_RECLAIM_SHARE = 0.02;

type Row = { key: Buffer; value: Buffer };

const toBytes = (key: string): Buffer => Buffer.from(key, 'latin1');
const toEntry = ({ key, value }: Row): Entry => [key.toString('latin1'), value];
const toBigints = ({ count, bytes }: ReadLimit): number[] =>
  [count, bytes].map((limit) => Math.min(Math.floor(limit), Number.MAX_SAFE_INTEGER));

/** The entries in PostgreSQL, for as long as one lease lasts. */
export class LeasedStore implements Store {
  readonly lost: Promise<Error>;
  readonly announcer: Announcer;
  private readonly sql: EntryStatements;
  private readonly writer: PgConnection;
  private readonly cleaner: PgConnection;
  private readonly readers: PgConnection[];
  private readonly snapshots = new Set<PgSession>();
  private readonly writing = new Mutex();

  constructor(
    private readonly lease: Lease,
    private seq: number,
    private readonly tables: Tables,
    private readonly options: PgSessionOptions,
    private readonly logger: Log,
  ) {
    this.sql = entryStatements(tables);
    this.writer = new PgConnection(options);
    this.cleaner = new PgConnection(options);
    this.readers = Array.from({ length: READERS }, () => new PgConnection(options));
    this.announcer = {
      localAddress: lease.connection.localAddress ?? '127.0.0.1',
      announce: (host, port) => announce(this.idlestReader, tables, lease.holder, host, port),
    };
    this.lost = lease.lost;
    void this.lost.then(() => this.disconnect());
  }

  private get idlestReader(): PgConnection {
    return this.readers.reduce((idlest, next) => (next.load < idlest.load ? next : idlest));
  }

  async write(writes: readonly Write[]): Promise<void> {
    const keys: string[] = [];
    const values: Buffer[] = [];
    const deleted: string[] = [];
    for (const [key, value] of writes) {
      if (value === undefined) {
        deleted.push(key);
      } else if (value.length > LARGEST_VALUE_BYTES) {
        throw new Error(
          `A value of ${value.length} bytes could not be read back from PostgreSQL, so it is not stored.`,
        );
      } else {
        keys.push(key);
        values.push(value);
      }
    }
    const arrays = [keys, values, deleted].map(byteaArray);
    // The fence takes writes only in the order of their numbers.
    const passed = await this.writing.run(() =>
      this.queryWithRetries(this.writer, this.sql.write, [this.lease.holder, ++this.seq, ...arrays]),
    );
    if (passed.length === 0) {
      throw this.lease.lose(new Error('Another broker has taken over, or PostgreSQL has gone back to an older state.'));
    }
  }

  async read({ from, to }: KeyRange, limit: ReadLimit): Promise<Entry[]> {
    const rows = await this.select<Row>(this.sql.read, [...toBigints(limit), toBytes(from), toBytes(to)]);
    return rows.map(toEntry);
  }

  async get(keys: string[]): Promise<(Buffer | undefined)[]> {
    const rows = await this.select<Row>(this.sql.get, [byteaArray(keys)]);
    const found = new Map(rows.map(toEntry));
    return keys.map((key) => found.get(key));
  }

  async *snapshot(): AsyncIterable<Entry[]> {
    this.lease.check();
    // It does not reconnect, since a new session would see the database at a later moment.
    const session = new PgSession(this.options);
    this.snapshots.add(session);
    try {
      await session.beginSnapshot();
      for (let from = ''; ; ) {
        const rows = await session.query<Row>(this.sql.readOn, [...toBigints(SNAPSHOT_PAGE), toBytes(from)]);
        const entries = rows.map(toEntry);
        const last = entries.at(-1);
        if (!last) return;
        from = `${last[0]}\0`;
        yield entries;
      }
    } finally {
      this.snapshots.delete(session);
      session.end();
    }
  }

  async reclaim(_range: KeyRange, deadBytes: number): Promise<boolean> {
    if (deadBytes < LEAST_RECLAIM_BYTES) return false;
    if (deadBytes < (await this.space()).usedBytes * LEAST_RECLAIM_SHARE) return false;
    return this.vacuum();
  }

  async space(): Promise<{ usedBytes: number; freeBytes: number }> {
    const [size] = await this.select<{ bytes: string }>(this.sql.size, [this.tables.entries]);
    return { usedBytes: Number(size?.bytes), freeBytes: Number.POSITIVE_INFINITY };
  }

  isHeld(): boolean {
    return this.lease.isHeld();
  }

  close(): Promise<void> {
    this.disconnect();
    return this.lease.release();
  }

  private async vacuum(): Promise<boolean> {
    try {
      await this.cleaner.query(this.sql.vacuum);
      return true;
    } catch (error) {
      if (this.isHeld()) this.logger.warn({ cause: causeOf(error) }, 'could not vacuum the table in PostgreSQL');
      return false;
    }
  }

  private disconnect(): void {
    for (const connection of [this.writer, this.cleaner, ...this.readers]) connection.close();
    for (const session of this.snapshots) session.end();
  }

  private async select<Found extends pg.QueryResultRow>(statement: Statement, values: unknown[]): Promise<Found[]> {
    const rows = await this.queryWithRetries<Found>(this.idlestReader, statement, values);
    // Rows that arrive after the term may be the next leader's work.
    this.lease.check();
    return rows;
  }

  /**
   * Retries through a broken connection or a restart of the database while the lease lasts. Giving up ends the term.
   */
  private async queryWithRetries<Found extends pg.QueryResultRow>(
    connection: PgConnection,
    statement: Statement,
    values: unknown[],
  ): Promise<Found[]> {
    let giveUpAt: number | undefined;
    for (;;) {
      this.lease.check();
      try {
        return await connection.query<Found>(statement, values);
      } catch (error) {
        this.lease.check();
        const cause = explain(error);
        if (!isTransient(error) || (giveUpAt !== undefined && clock.uptime() > giveUpAt)) {
          throw this.lease.lose(new Error(`PostgreSQL failed: ${cause}.`));
        }
        if (giveUpAt === undefined) this.logger.warn({ cause }, 'a statement failed in PostgreSQL; trying it again');
        // The room of deleted rows can be used again only after a vacuum, and autovacuum may be a minute away.
        if (giveUpAt === undefined && hasCode(error, SqlState.diskFull)) await this.vacuum();
        giveUpAt ??= clock.uptime() + 2 * this.options.silenceLimitMs;
        await sleep(RETRY_MS);
      }
    }
  }
}

type EntryStatements = Record<'write' | 'read' | 'readOn' | 'get' | 'size' | 'vacuum', Statement>;

function entryStatements({ entries, fence }: Tables): EntryStatements {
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

const HEADER_BYTES = 20;
const BYTEA_OID = 17;

/**
 * A `bytea[]` parameter in PostgreSQL's binary form (`array_recv`); strings are Latin-1.
 * pg sends a Buffer as it is, but would spell an array of them out in hex.
 */
function byteaArray(items: readonly (string | Buffer)[]): Buffer {
  const array = Buffer.allocUnsafe(items.reduce((bytes, item) => bytes + 4 + item.length, HEADER_BYTES));
  let at = 0;
  // Dimensions, whether any item is null, the items' type, their count, and the first index.
  for (const field of [1, 0, BYTEA_OID, items.length, 1]) at = array.writeInt32BE(field, at);
  for (const item of items) {
    at = array.writeInt32BE(item.length, at);
    at += typeof item === 'string' ? array.write(item, at, 'latin1') : item.copy(array, at);
  }
  return array;
}
