import pg from 'pg';
import { OperatorError } from '../../runtime/errors.ts';
import type { Log } from '../../runtime/log.ts';
import type { PgConnection } from './connection.ts';
import { hasCode, SqlState } from './errors.ts';
import {
  createContactTable,
  createTables,
  insertMissingRows,
  revokeAll,
  setReplicaIdentity,
  type Tables,
  tableName,
  tablesOf,
} from './tables.ts';

// A leader's statements queue behind an ALTER TABLE that is waiting for its lock, so that wait is kept short.
const ALTER_WAIT_MS = 100;

interface TableLocation {
  /** The schemas that have the table: the one that was last used, and the one that search_path leads to. */
  known: string | null;
  visible: string | null;
  /** Another, where this role owns such a table. */
  hidden: string | null;
  /** Where a new table would go. */
  current: string | null;
  isPathInUrl: boolean;
}

const LOCATE = `
  SELECT min(nspname::text) FILTER (WHERE nspname = $2) AS known,
         min(nspname::text) FILTER (WHERE pg_table_is_visible(pg_class.oid)) AS visible,
         min(nspname::text) FILTER (WHERE pg_get_userbyid(relowner) = current_user) AS hidden,
         current_schema() AS current,
         (SELECT source = 'client' FROM pg_settings WHERE name = 'search_path') AS "isPathInUrl"
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE relname = $1`;

interface TableState {
  isOwned: boolean;
  hasFullIdentity: boolean;
  /** Quoted for SQL. The owner is not among them. */
  grantees: string[];
}

const INSPECT = `
  SELECT pg_has_role(relowner, 'USAGE') AS "isOwned",
         relreplident = 'f' AS "hasFullIdentity",
         ARRAY(
           SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END
           FROM aclexplode(relacl) WHERE grantee <> relowner
         ) AS grantees
  FROM pg_class WHERE oid = $1::regclass`;

/** Finds or makes a broker's tables, and puts right what they lack. Any number of brokers may do so at once. */
export class TableSetup {
  private schema: string | undefined;
  private readonly askedOfOwner = new Set<string>();

  constructor(
    private readonly name: string,
    private readonly log: Log,
  ) {}

  async prepare(connection: PgConnection): Promise<Tables> {
    const { schema, exists } = await this.locate(connection);
    const tables = tablesOf(schema, this.name);
    const publicRoles = await findPublicRoles(connection);
    const { entries, lease, fence, contact } = tables;
    // Made in one transaction with the REVOKE, so that no one ever sees a table with the database's default grants.
    if (!exists) {
      await this.create(connection, `${createTables(tables)}; ${revokeAll([entries, lease, fence], publicRoles)}`);
    }
    this.schema = schema;
    const hasContact = await this.addContactTable(connection, tables, publicRoles);
    for (const table of [entries, lease, fence, ...(hasContact ? [contact] : [])]) {
      const [state] = (await connection.query<TableState>({ text: INSPECT }, [table])) as [TableState];
      await this.closeToPublic(connection, table, state, publicRoles);
      if (table === lease || table === fence) await this.allowPublication(connection, table, state);
    }
    // A copy of the schema alone, or a TRUNCATE of every table, leaves no row for a broker to take.
    const rows = await connection.query({ text: `SELECT FROM ${lease}, ${fence}` });
    if (rows.length === 0) await this.change(connection, insertMissingRows(tables));
    return tables;
  }

  private async create(connection: PgConnection, statements: string): Promise<void> {
    await this.change(connection, statements).catch((error) => {
      if (!hasCode(error, SqlState.duplicateTable, SqlState.duplicateObject, SqlState.uniqueViolation)) throw error;
    });
  }

  /** Resolves with whether the table is there. A role that may not make it can still lead, with no edges. */
  private async addContactTable(connection: PgConnection, tables: Tables, publicRoles: string[]): Promise<boolean> {
    const text = 'SELECT quote_ident(current_user) AS role WHERE to_regclass($1) IS NULL';
    const [missing] = await connection.query<{ role: string }>({ text }, [tables.contact]);
    if (!missing) return true;
    // The GRANT is for when another role runs this.
    const rights = `${revokeAll([tables.contact], publicRoles)}; GRANT ALL ON ${tables.contact} TO ${missing.role}`;
    const statement = `${createContactTable(tables)}; ${rights}`;
    if (this.askedOfOwner.has(statement)) return false;
    try {
      await this.create(connection, statement);
      return true;
    } catch (error) {
      if (!hasCode(error, SqlState.insufficientPrivilege)) throw error;
      this.askOwner(statement, 'brokers cannot link without a table that this role may not create');
      return false;
    }
  }

  private async locate(connection: PgConnection): Promise<{ schema: string; exists: boolean }> {
    const lease = tableName(this.name, 'lease');
    const [found] = (await connection.query<TableLocation>({ text: LOCATE }, [lease, this.schema])) as [TableLocation];
    const schema = found.known ?? found.visible;
    if (schema !== null) return { schema, exists: true };
    // New tables would hide every stored message, and let a second broker lead.
    if (found.hidden !== null && !found.isPathInUrl) {
      throw new OperatorError(
        `The table ${lease} is in the schema "${found.hidden}", which is not on this role's search_path. ` +
          'Put that schema on the search_path, or choose another store.name to start with an empty store.',
      );
    }
    if (found.current === null) {
      throw new OperatorError(
        "No schema on this role's search_path exists and may be used, so there is nowhere to make tables. " +
          'Name one with ALTER ROLE … SET search_path, and grant the role USAGE and CREATE on it.',
      );
    }
    return { schema: found.current, exists: false };
  }

  private async closeToPublic(
    connection: PgConnection,
    table: string,
    { isOwned, grantees }: TableState,
    publicRoles: string[],
  ): Promise<void> {
    const roles = grantees.filter((role) => publicRoles.includes(role));
    if (roles.length === 0) return;
    const statement = revokeAll([table], roles);
    if (!isOwned) return this.askOwner(statement, 'public roles have rights to a table');
    await this.change(connection, statement);
    this.log.warn({ table, roles }, 'took away the rights that public roles had to a table in PostgreSQL');
  }

  private async allowPublication(connection: PgConnection, table: string, state: TableState): Promise<void> {
    if (state.hasFullIdentity) return;
    const statement = setReplicaIdentity(table);
    if (!state.isOwned) return this.askOwner(statement, 'a publication of all tables would stop the broker');
    // pg_dump holds a lock for as long as it runs, which must not keep a broker from leading. A later try will do it.
    await this.change(connection, `SET LOCAL lock_timeout = ${ALTER_WAIT_MS}; ${statement}`).catch((error) => {
      if (!hasCode(error, SqlState.lockNotAvailable)) throw error;
    });
  }

  private askOwner(statement: string, danger: string): void {
    if (this.askedOfOwner.has(statement)) return;
    this.askedOfOwner.add(statement);
    this.log.warn({ statement }, `${danger}: have the table's owner run this statement in PostgreSQL`);
  }

  /**
   * Statements sent as one text are one transaction. Brokers take turns, since two REVOKEs at once make one fail.
   * Behind a pooler the COMMIT is sent apart, and the time-out frees the locks of a broker that freezes before it.
   */
  private async change(connection: PgConnection, statements: string): Promise<void> {
    await connection.query({
      text: `
        SET LOCAL idle_in_transaction_session_timeout = '1s';
        SELECT pg_advisory_xact_lock(hashtext('hoofbeat'), hashtext(${pg.escapeLiteral(this.name)}));
        ${statements}`,
    });
  }
}

// Supabase and Neon run their HTTP APIs' requests under these names. Other PostgREST sites choose their own, which
// are known by their shape: they are given every new table, yet no login has their rights without a SET ROLE.
// A role that bypasses row security, as Supabase's service_role does, is one that the host trusts.
const FIND_PUBLIC_ROLES = `
  SELECT quote_ident(rolname) AS name FROM pg_roles AS candidate
  WHERE rolname <> current_user AND (
    rolname IN ('anon', 'anonymous', 'authenticated')
    OR NOT rolbypassrls AND NOT rolcanlogin
      AND oid IN (SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclobjtype = 'r')
      AND NOT EXISTS (
        SELECT FROM pg_roles AS login
        WHERE login.rolcanlogin AND NOT login.rolsuper AND pg_has_role(login.oid, candidate.oid, 'USAGE')))`;

/** The roles that stand for anyone at all, and so must have no right to a broker's tables. They are quoted for SQL. */
async function findPublicRoles(connection: PgConnection): Promise<string[]> {
  const roles = await connection.query<{ name: string }>({ text: FIND_PUBLIC_ROLES });
  return ['PUBLIC', ...roles.map(({ name }) => name)];
}
