import type { Connection } from './connection.ts';

// Supabase and Neon run their HTTP APIs' requests under these names. Other PostgREST sites choose their own, which
// are known by their shape: they are given every new table, yet no login has their rights without a SET ROLE.
// A role that bypasses row security, as Supabase's service_role does, is one that the host trusts.
const FIND = `
  SELECT quote_ident(rolname) AS name FROM pg_roles AS candidate
  WHERE rolname <> current_user AND (
    rolname IN ('anon', 'anonymous', 'authenticated')
    OR NOT rolbypassrls AND NOT rolcanlogin
      AND oid IN (SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclobjtype = 'r')
      AND NOT EXISTS (
        SELECT FROM pg_roles AS login
        WHERE login.rolcanlogin AND NOT login.rolsuper AND pg_has_role(login.oid, candidate.oid, 'USAGE')))`;

/** The roles that stand for anyone at all, and so must have no right to a broker's tables. They are quoted for SQL. */
export async function findPublicRoles(connection: Connection): Promise<string[]> {
  const roles = await connection.query<{ name: string }>({ text: FIND });
  return ['PUBLIC', ...roles.map(({ name }) => name)];
}
